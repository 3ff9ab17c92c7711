// The list of events or collections that the view selects, and its counts over time.

import { computed, effect, signal } from "@preact/signals";
import { source } from "#source";
import type { Parameters } from "../api/source";
import { formatRfc3339, HOUR } from "../format";
import { currentTime, selectedAreaKey, selectedAreaName } from "./areas";
import { convertCollection, convertEvent, type Item, nestChildren, rewindItem } from "./items";
import { createResource } from "./resource";
import { seenCursor } from "./seen";
import { view, viewTime } from "./view";

export const PAGE_SIZE = 100;
export const LISTED_STATES = "open,ended";
export const REPORTED_STATES = "open,ended,retracted,merged";

/** The viewport as SOUTH,WEST,NORTH,EAST. The map does not update it while a panel is open. */
export const viewportBox = signal("");
const listLimit = signal(PAGE_SIZE);
export const isCollectionList = computed(() => source.isLive && view.value.list === "collections");

/** The view's filter, without its time bounds. Undefined until it can be evaluated. */
const timelessFilter = computed<Parameters | undefined>(() => {
  const { words, within, type, place, ...filter } = view.value;
  if (!selectedAreaKey.value) return undefined;
  const common = {
    area: selectedAreaName.value,
    words: words.trim(),
    bbox: within && viewportBox.value,
  };
  if (isCollectionList.value) return { ...common, type: type.trim(), place: place.trim() };
  return {
    ...common,
    category: filter.category,
    state: filter.state,
    recurring: filter.recurring,
    min_probability: filter.probability,
    min_severity: filter.severity,
    triage: filter.status,
    owner: filter.owner.trim(),
    reported_after: filter.unseen && seenCursor.value,
  };
});

/** Returns the list's query parameters. A period ends at the displayed time. */
export function getListFilter(): Parameters {
  const { hours, time, order } = view.peek();
  return {
    ...timelessFilter.peek(),
    start_time: hours && formatRfc3339(Math.floor(currentTime.peek() - +hours * HOUR)),
    end_time: time,
    order: isCollectionList.peek() ? "" : order,
  };
}

async function loadItems() {
  const [filter, limit, time] = [getListFilter(), listLimit.peek(), viewTime.peek()];
  if (isCollectionList.peek()) {
    const { messages, hasMore } = await source.listCollections(filter, limit);
    return { items: messages.map(convertCollection), hasMore };
  }
  // The stored state is the latest one, so the states of a past view are selected here.
  const states = String(filter.state || LISTED_STATES).split(",");
  if (time !== undefined && filter.state !== "rejected") filter.state = REPORTED_STATES;
  if (time !== undefined) filter.past_revisions = "true";
  const { messages, hasMore } = await source.listEvents(filter, limit);
  const items = messages.map((event) => rewindItem(convertEvent(event), time));
  return { items: nestChildren(items.filter((item) => states.includes(item.state))), hasMore };
}

const listRequest = computed(() => {
  const { hours, time, order } = view.value;
  const filter = timelessFilter.value;
  return filter && JSON.stringify([isCollectionList.value, filter, hours, time, order]);
});

export const listResource = createResource(() => listRequest.value, loadItems);

effect(() => {
  listRequest.value;
  listLimit.value = PAGE_SIZE;
});

/** Slower requests wait for it, so that they do not delay the first list. */
export const hasListLoaded = signal(false);

effect(() => {
  const { data, error } = listResource.state.value;
  if (data || error) hasListLoaded.value = true;
});

export function extendList() {
  listLimit.value += PAGE_SIZE;
  listResource.refresh();
}

const NO_ITEMS: Item[] = [];

export const listedItems = computed(() => listResource.state.value.data?.items ?? NO_ITEMS);

export const timelineResource = createResource(
  () => (isCollectionList.value || !hasListLoaded.value ? undefined : timelessFilter.value),
  (filter) => source.countEvents(filter),
);
