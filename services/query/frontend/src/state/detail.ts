// The open event or collection, with its posts and the events that it refers to.

import { computed, effect, signal } from "@preact/signals";
import { source } from "#source";
import type { ItemResponse } from "../api/messages";
import { parseTime } from "../format";
import { selectedAreaKey } from "./areas";
import { convertCollection, convertEvent, type Item, rewindItem } from "./items";
import { LISTED_STATES, PAGE_SIZE, REPORTED_STATES } from "./list";
import { createResource } from "./resource";
import { markOpened } from "./seen";
import { panelKey, updateView, view, viewTime } from "./view";

const MAX_CHILDREN = 1000;
const MAX_LINKED_EVENTS = 20;
const postLimit = signal(PAGE_SIZE);

effect(() => {
  panelKey.value;
  postLimit.value = PAGE_SIZE;
});

export const detailResource = createResource(
  () => {
    const { event, collection } = view.value;
    const type = collection ? ("collection" as const) : ("event" as const);
    return collection || event ? { type, id: collection || event } : undefined;
  },
  ({ type, id }) => source.getItem(type, id, postLimit.peek()),
);

export function extendPosts() {
  postLimit.value += 5 * PAGE_SIZE;
  detailResource.refresh();
}

const convertResponse = ({ event, collection }: ItemResponse) =>
  event ? convertEvent(event) : collection && convertCollection(collection);

/** In a past view, it has only the posts and the hours up to that time. */
export const detail = computed(() => {
  const response = detailResource.state.value.data;
  const item = response && convertResponse(response);
  if (!item) return undefined;
  const isPast = (time: string) => (parseTime(time) ?? 0) <= (viewTime.value ?? Infinity);
  return {
    item: rewindItem(item, viewTime.value),
    posts: response.posts.filter((post) => isPast(post.post_time)),
    counts: response.counts?.filter((count) => isPast(count.end_time)) ?? [],
    topicCounts: response.topic_counts?.filter((count) => isPast(count.end_time)) ?? [],
    cellBoxes: response.cell_boxes ?? [],
    hasMorePosts: Boolean(response.next_page_token),
  };
});

export const relatedResource = createResource(
  () => {
    const { event, collection } = detail.value?.item ?? {};
    if (!event) return collection && { parentId: "", ids: collection.event_ids };
    return { parentId: event.id, ids: [event.merged_into, event.parent_id].filter(Boolean) };
  },
  async ({ parentId, ids }) => {
    const [children, linked] = await Promise.all([
      parentId
        ? source.listEvents(
            { parent_id: parentId, state: REPORTED_STATES, past_revisions: "true" },
            MAX_CHILDREN,
          )
        : undefined,
      Promise.allSettled(
        ids.slice(0, MAX_LINKED_EVENTS).map((id) => source.getItem("event", id, 1)),
      ),
    ]);
    return {
      children: children?.messages.map(convertEvent) ?? [],
      linked: linked.flatMap((result): Item | [] =>
        result.status === "fulfilled" ? (convertResponse(result.value) ?? []) : [],
      ),
    };
  },
);

export const childItems = computed(() =>
  (relatedResource.state.value.data?.children ?? [])
    .map((child) => rewindItem(child, viewTime.value))
    .filter((child) => LISTED_STATES.split(",").includes(child.state))
    .map((child) => ({ ...child, isNested: true })),
);

// A link to an event names no area, so the event selects it.
effect(() => {
  const item = detail.value?.item;
  if (!item) return;
  markOpened(item);
  const names = selectedAreaKey.value;
  if (names && !names.split(",").includes(item.area)) updateView({ area: item.area, map: "" });
});
