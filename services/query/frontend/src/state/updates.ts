// Keeps the live page current: polls the areas, and follows the stream of changed events.

import { computed, effect } from "@preact/signals";
import { streamEvents } from "../api/client";
import type { EventMessage } from "../api/messages";
import type { RequestError } from "../api/source";
import { activityResource } from "./activity";
import { alertIfNew, isNotificationEnabled, isSoundEnabled } from "./alerts";
import { areaResource, areas, basemapResource } from "./areas";
import { detailResource, relatedResource } from "./detail";
import { listedItems, listResource, timelineResource } from "./list";
import { type Resource, sleep } from "./resource";
import { seenResource } from "./seen";
import { streamError } from "./status";
import { view } from "./view";

const POLL_INTERVAL_MS = 2000;
const RECONNECT_DELAY_MS = 1000;
/** Refreshed whenever an event changes. */
const changeResources: Resource<unknown>[] = [listResource];
/** Refreshed whenever a tick closes, and after a reconnection. */
const tickResources: Resource<unknown>[] = [
  listResource,
  timelineResource,
  activityResource,
  detailResource,
  relatedResource,
];

/** A browser allows a site six connections, so a hidden tab keeps one only in order to alert. */
const isSuspended = () => document.hidden && !isSoundEnabled.value && !isNotificationEnabled.value;

async function pollAreas() {
  for (;;) {
    await sleep(POLL_INTERVAL_MS);
    if (isSuspended()) continue;
    areaResource.refresh();
    for (const resource of [...tickResources, basemapResource, seenResource]) {
      const { error } = resource.state.value;
      if (error && error.status !== 400 && error.status !== 404) resource.refresh();
    }
  }
}

function applyChange(event: EventMessage) {
  for (const resource of changeResources) resource.refresh();
  if (!listedItems.value.some((item) => item.id === event.id)) timelineResource.refresh();
  const openId = view.value.event;
  if (event.id === openId) detailResource.refresh();
  if (openId && event.parent_id === openId) relatedResource.refresh();
}

async function followChanges() {
  type Change = { event?: EventMessage; cursor: string };
  let controller = new AbortController();
  let [startCursor, cursor] = ["", ""];
  document.addEventListener("visibilitychange", () => isSuspended() && controller.abort());
  for (; ; await sleep(RECONNECT_DELAY_MS)) {
    if (isSuspended()) continue;
    controller = new AbortController();
    let isConnected = false;
    try {
      const options = { parameters: { cursor }, signal: controller.signal };
      for await (const change of streamEvents<Change>("changes", options)) {
        if (!isConnected) for (const resource of tickResources) resource.refresh();
        isConnected = true;
        streamError.value = undefined;
        cursor = change.cursor;
        startCursor ||= cursor;
        if (!change.event) continue;
        alertIfNew(change.event, startCursor);
        applyChange(change.event);
      }
    } catch (error) {
      // A proxy may close a working stream; only a failure to connect is displayed.
      if ((error as RequestError).status === 400)
        startCursor = cursor = ""; // the store was replaced
      else if (!isConnected && !controller.signal.aborted)
        streamError.value = error as RequestError;
    }
  }
}

export function startUpdates(panels: Record<"onTick" | "onChange", Resource<unknown>[]>) {
  tickResources.push(...panels.onTick, ...panels.onChange);
  changeResources.push(...panels.onChange);
  const ticks = computed(() =>
    areas.value.map((area) => [area.complete_time, area.classified_time, area.state]).join(),
  );
  effect(() => {
    if (!ticks.value) return;

    for (const resource of tickResources) if (resource.state.peek().data) resource.refresh();
  });
  pollAreas();
  followChanges();
}
