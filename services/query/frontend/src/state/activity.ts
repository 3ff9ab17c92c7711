// The users in each cell, for the hour that the view displays.

import { computed } from "@preact/signals";
import { source } from "#source";
import { HOUR, parseTime } from "../format";
import { selectedAreaKey } from "./areas";
import { detail } from "./detail";
import { hasListLoaded } from "./list";
import { createResource } from "./resource";
import { viewTime } from "./view";

export const activityResource = createResource(
  () =>
    selectedAreaKey.value && hasListLoaded.value
      ? { names: selectedAreaKey.value, time: viewTime.value }
      : undefined,
  // A stored hour counts up to its end, so a past view displays the last hour that had ended.
  ({ names, time }) =>
    Promise.all(
      names.split(",").map(async (area) => ({
        area,
        ...(await source.getActivity(area, time && time - HOUR)),
      })),
    ),
);

export const activityMaps = computed(() => activityResource.state.value.data);

/** None while an item of an earlier time is open, since they would appear to be its cells. */
export const displayedMaps = computed(() => {
  const item = detail.value?.item;
  const endTime = !item || item.state === "open" ? Infinity : item.endTime;
  return activityMaps.value?.filter((map) => (parseTime(map.start_time) ?? 0) <= endTime) ?? [];
});
