// The areas and their statuses, and the map's background settings.

import { computed } from "@preact/signals";
import { source } from "#source";
import { getTimeFormatter, getWallTime, parseTime } from "../format";
import { createResource } from "./resource";
import { ALL_AREAS, view, viewTime } from "./view";

export const areaResource = createResource(
  () => true,
  () => source.listAreas(),
);
export const areas = computed(() => areaResource.state.value.data ?? []);

export const basemapResource = createResource(
  () => areas.value.length > 0 || undefined,
  () => source.getBasemap(),
);

/** Empty until the areas have loaded, and if the view names an unknown area. */
export const selectedAreas = computed(() => {
  const name = view.value.area || areas.value[0]?.name;
  return areas.value.filter((area) => name === ALL_AREAS || area.name === name);
});

/** The selected names, as a string so that a poll with no change triggers no effect. */
export const selectedAreaKey = computed(() => selectedAreas.value.map(({ name }) => name).join());

/** The API's `area` parameter, which is empty for all areas. */
export const selectedAreaName = computed(() =>
  view.value.area === ALL_AREAS ? "" : selectedAreaKey.value,
);

/** The time that is displayed: the view's, or else the last closed tick. */
export const currentTime = computed(() => {
  const times = selectedAreas.value.flatMap((area) => parseTime(area.complete_time) ?? []);
  return (
    viewTime.value ?? (times.length ? Math.max(...times) : Math.floor(getWallTime() / 60) * 60)
  );
});

/** "America/New_York" becomes "New York time". */
export const formatZone = (name: string) => `${name.split("/").at(-1)?.replaceAll("_", " ")} time`;

/** Follows a time that belongs to no one area, if the selected areas' time zones differ. */
export const zoneNote = computed(() => {
  const [first = "", other] = new Set(selectedAreas.value.map((area) => area.timezone));
  return other ? `, ${formatZone(first)}` : "";
});

/** Defaults to the first selected area. */
export function getAreaFormatter(name?: string) {
  const area = areas.value.find((candidate) => candidate.name === name) ?? selectedAreas.value[0];
  return getTimeFormatter(area?.timezone);
}
