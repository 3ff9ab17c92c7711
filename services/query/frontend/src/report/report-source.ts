// The JSON that is embedded in a report, as a data source.

import {
  type AreaStatus,
  type Box,
  type EventMessage,
  getEnumName,
  type ItemResponse,
  type Streets,
} from "../api/messages";
import { type DataSource, type Parameters, RequestError } from "../api/source";
import { DAY, HOUR, parseTime } from "../format";
import { isInBox } from "../map/bounds";
import { parseQuery } from "../search/query";

/** An hour's cells as columns. `boxes` indexes the report's table of all cells. */
interface ReportHour {
  start_time: string;
  end_time: string;
  state: string;
  /** Whether its least active cells are omitted. */
  is_truncated: boolean;
  boxes: number[];
  users: number[];
  expected_users: (number | null)[];
  surprise: number[];
}

type ReportEntry = ItemResponse & { event: EventMessage; document: string };

interface ReportData {
  area: AreaStatus;
  /** Latest first. */
  events: ReportEntry[];
  hours: ReportHour[];
  boxes: Box[];
  cell_ids: string[];
  streets?: Streets;
  worker: string;
}

const report: ReportData = JSON.parse(document.getElementById("data")?.textContent ?? "");

const getTime = (text?: string) => parseTime(text) ?? NaN;

/** Mirrors `build_field_conditions` of the query service. */
function selectEvents(filter: Parameters) {
  const getText = (name: string) => String(filter[name] ?? "");
  const isAnyOf = (names: string, value: string) =>
    !names || names.split(",").includes(getEnumName(value));
  const [south = -90, west = -180, north = 90, east = 180] = filter.bbox
    ? getText("bbox").split(",").map(Number)
    : [];
  const matchesWords = filter.words ? parseQuery(getText("words")) : () => true;
  const matchesFilter = (event: EventMessage) =>
    isAnyOf(getText("state") || "open,ended", event.state) &&
    isAnyOf(getText("category"), event.category) &&
    isAnyOf(getText("recurring"), String(event.recurring)) &&
    (!filter.parent_id || filter.parent_id === event.parent_id) &&
    event.probability >= +getText("min_probability") &&
    event.severity >= +getText("min_severity") &&
    (!filter.start_time || getTime(event.end_time) >= getTime(getText("start_time"))) &&
    (!filter.end_time || getTime(event.start_time) < getTime(getText("end_time"))) &&
    isInBox({ south, west, north, east }, event);
  return report.events
    .filter((entry) => matchesFilter(entry.event) && matchesWords(entry.document))
    .map((entry) => entry.event);
}

export const source: DataSource = {
  isLive: false,
  listAreas: async () => [report.area],

  async listEvents(filter, limit) {
    const events = selectEvents(filter);
    if (filter.order === "severity") events.sort((a, b) => b.severity - a.severity);
    return { messages: events.slice(0, limit), hasMore: events.length > limit };
  },

  listCollections: async () => ({ messages: [], hasMore: false }),

  countEvents: async (filter) =>
    selectEvents(filter)
      .reverse()
      .map(({ start_time, category }) => ({
        start_time,
        event_count: 1,
        incident_count: +(getEnumName(category) === "incident"),
      })),

  async getItem(type, id) {
    const entry = report.events.find(({ event }) => type === "event" && event.id === id);
    if (!entry) throw new RequestError(`${type} '${id}' not found in this report`, 404);
    return entry;
  },

  async getActivity(_, time) {
    const hour = report.hours.findLast((entry) => getTime(entry.start_time) <= (time ?? Infinity));
    if (!hour) return { state: "no_data", cells: [] };
    if (time && time > getTime(hour.start_time) + HOUR) return { state: "outage", cells: [] };
    const cells = hour.boxes.map((boxIndex, index) => ({
      cell: report.cell_ids[boxIndex] as string,
      box: report.boxes[boxIndex] as Box,
      users: hour.users[index] ?? 0,
      expected_users: hour.expected_users[index] ?? undefined,
      surprise: hour.surprise[index],
    }));
    return { ...hour, cells };
  },

  async getCellCounts({ point, end_time: endTime }) {
    const [lat = NaN, lon = NaN] = String(point).split(",").map(Number);
    const boxIndex = report.boxes.findIndex((box) => isInBox(box, { lat, lon }));
    const box = report.boxes[boxIndex];
    if (!box) throw new RequestError("the report has no counts for this location", 404);
    const end = getTime(String(endTime || report.area.complete_time));
    const counts = report.hours
      .filter((hour) => getTime(hour.end_time) > end - DAY && getTime(hour.start_time) < end)
      .map((hour) => {
        const index = hour.boxes.indexOf(boxIndex);
        const isKnown = hour.state !== "outage" && (index >= 0 || !hour.is_truncated);
        const users = isKnown ? (hour.users[index] ?? 0) : undefined;
        return { ...hour, users, expected_users: hour.expected_users[index] ?? undefined };
      });
    return { box, counts };
  },

  getBasemap: async () => ({ street_areas: report.streets ? [report.area.name] : [] }),
  getStreets: async () => report.streets as Streets,

  // MapLibre starts a classic worker for the suffix ".cjs". A file: page allows no other kind.
  getWorkerUrl: () =>
    `${URL.createObjectURL(new Blob([report.worker], { type: "text/javascript" }))}#.cjs`,
};
