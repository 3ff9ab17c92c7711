// Events and collections in the one form that the list and the map display.

import {
  type CollectionMessage,
  type EventMessage,
  getEnumName,
  type Point,
} from "../api/messages";
import { decodeEntities, formatIdentifier, formatVenue, parseTime } from "../format";

export interface Item extends Partial<Point> {
  id: string;
  area: string;
  title: string;
  /** The event's kind or category, or the collection's types. */
  heading: string;
  category: string;
  state: string;
  /** Of triage: "new", "acknowledged", "confirmed" or "dismissed". */
  status: string;
  owner: string;
  place: string;
  keywords: string[];
  users: number;
  postCount: number;
  startTime: number;
  endTime: number;
  /** When it was first listed. */
  reportTime: number;
  /** Set in a past view if it changed afterwards. */
  hasLaterRevision?: boolean;
  /** Set if no revision of that time is stored, so that its title and figures are the latest. */
  hasLaterFigures?: boolean;
  /** Set if it is listed under its wide event. */
  isNested?: boolean;
  event?: EventMessage;
  collection?: CollectionMessage;
}

const convertCommonFields = (message: EventMessage | CollectionMessage) => ({
  id: message.id,
  area: message.area,
  lat: message.lat,
  lon: message.lon,
  users: message.users,
  postCount: message.post_count,
  startTime: parseTime(message.start_time) ?? 0,
  endTime: parseTime(message.end_time) ?? 0,
});

export function convertEvent(event: EventMessage): Item {
  const category = getEnumName(event.category).replace("unspecified", "other");
  const common = convertCommonFields(event);
  return {
    ...common,
    title: decodeEntities(event.title) || "Untitled event",
    heading: formatIdentifier(event.kind || (category === "other" ? "event" : category)),
    category,
    state: getEnumName(event.state),
    status: getEnumName(event.triage?.status ?? "new").replace("unspecified", "new"),
    owner: event.triage?.owner ?? "",
    place: event.place_name || formatVenue(event.venue),
    keywords: event.keywords,
    reportTime: parseTime(event.detect_time) ?? common.startTime,
    event,
  };
}

export function convertCollection(collection: CollectionMessage): Item {
  const common = convertCommonFields(collection);
  return {
    ...common,
    title: decodeEntities(collection.title) || "Untitled collection",
    heading: collection.types.map(formatIdentifier).join(", ") || "Collection",
    category: "other",
    state: collection.dissolved ? "dissolved" : "ended",
    status: "new",
    owner: "",
    place: collection.places.join(", "),
    keywords: collection.terms,
    reportTime: common.startTime,
    collection,
  };
}

/** Returns `item` as it was at `time`. An undefined `time` is the present. */
export function rewindItem(item: Item, time?: number): Item {
  const { event } = item;
  if (time === undefined || !event || item.state === "rejected") return item;
  if (time >= (parseTime(event.update_time) ?? item.endTime) && time >= item.endTime) return item;
  const past = event.past_revisions.findLast(
    (entry) => (parseTime(entry.update_time) ?? 0) <= time,
  );
  if (past) {
    // Only the latest revision's evidence and keywords are stored.
    const evidence = event.evidence && { ...event.evidence, reasons: [], reasons_against: [] };
    const overrides = { title: past.title || event.title, evidence, keywords: [] };
    const rewound = convertEvent({ ...event, ...past, ...overrides });
    return { ...rewound, hasLaterRevision: true };
  }
  const isActive = item.state === "open" || time < item.endTime;
  const state = time < item.reportTime ? "unreported" : isActive ? "open" : "ended";
  return { ...item, state, hasLaterRevision: true, hasLaterFigures: true };
}

/** Lists each wide event before its children, at the position of the first of them. */
export function nestChildren(items: Item[]) {
  const ids = new Set(items.map((item) => item.id));
  const groups = new Map<string, Item[]>();
  for (const item of items) {
    const parentId = item.event?.parent_id ?? "";
    const key = ids.has(parentId) ? parentId : item.id;
    const group = groups.get(key) ?? [];
    groups.set(key, key === item.id ? [item, ...group] : [...group, { ...item, isNested: true }]);
  }
  return [...groups.values()].flat();
}

export const getItemSelection = ({ id, event }: Item) =>
  event ? { event: id } : { collection: id };
