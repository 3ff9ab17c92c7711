// Moves the map: to the area, to the open item, and to the position in the URL.

import { computed, effect, untracked } from "@preact/signals";
import type { Map as MapLibreMap } from "maplibre-gl";
import type { Box, Point } from "../api/messages";
import { formatBox } from "../api/source";
import { selectedAreaKey, selectedAreas } from "../state/areas";
import { detail } from "../state/detail";
import { listResource, viewportBox } from "../state/list";
import { panelKey, updateView, view } from "../state/view";
import { getBounds, getBoxRing, hasLocation } from "./bounds";
import { mapControls } from "./map-state";

const MAX_FIT_ZOOM = 15.4;
const OUTLIER_FRACTION = 0.05;
const MOVE_DURATION_MS = 600;

export function getViewport(map: MapLibreMap): Box {
  const bounds = map.getBounds();
  const spansWorld = bounds.getEast() - bounds.getWest() >= 360;
  return {
    south: Math.max(bounds.getSouth(), -90),
    west: spansWorld ? -180 : bounds.getSouthWest().wrap().lng,
    north: Math.min(bounds.getNorth(), 90),
    east: spansWorld ? 180 : bounds.getNorthEast().wrap().lng,
  };
}

function formatPosition(map: MapLibreMap) {
  const { lat, lng } = map.getCenter().wrap();
  return `${+map.getZoom().toFixed(2)}/${+lat.toFixed(5)}/${+lng.toFixed(5)}`;
}

/** Returns whether `position` is a valid ZOOM/LAT/LON. */
function jumpToPosition(map: MapLibreMap, position: string) {
  const [zoom = NaN, lat = NaN, lon = NaN] = position.split("/").map(Number);
  const isValid = Number.isFinite(zoom + lon) && Math.abs(lat) <= 90;
  if (isValid) map.jumpTo({ zoom, center: [lon, lat] });
  return isValid;
}

function fitBox(map: MapLibreMap, box: Box, paddingFraction: number, duration = 0) {
  const { clientWidth, clientHeight } = map.getContainer();
  const east = box.east < box.west ? box.east + 360 : box.east;
  const padding = Math.min(clientWidth, clientHeight) * paddingFraction;
  map.resize();
  map.fitBounds([box.west, box.south, east, box.north], {
    padding,
    duration,
    maxZoom: MAX_FIT_ZOOM,
  });
}

/** The selected areas' boxes; without any, the listed items. */
function getHomeBox() {
  const boxes = selectedAreas.value.flatMap((area) => area.box ?? []);
  if (boxes.length) return boxes.length === 1 ? boxes[0] : getBounds(boxes.flatMap(getBoxRing));
  const items = listResource.state.value.data?.items ?? [];
  return getBounds(items.filter(hasLocation), OUTLIER_FRACTION);
}

/** Distant areas are points on the edges of their common box. */
const getHomePadding = () => (selectedAreas.peek().length > 1 ? 0.25 : 0.03);

function getDetailBox() {
  if (!detail.value) return undefined;
  const { item, posts, cellBoxes } = detail.value;
  const postBox = getBounds(posts.filter(hasLocation), OUTLIER_FRACTION);
  const points: Point[] = [
    ...(item.event?.footprint ?? []),
    ...(postBox ? getBoxRing(postBox) : []),
  ];
  if (!points.length) points.push(...cellBoxes.flatMap(getBoxRing));
  return getBounds(hasLocation(item) ? [item, ...points] : points);
}

export function connectCamera(map: MapLibreMap) {
  const position = computed(() => view.value.map);
  let writtenPosition = "";
  let framedAreaKey = "";
  /** A URL with both an item and a position is displayed at that position. */
  let framedPanelKey = position.peek() && panelKey.peek();
  let positionBeforePanel = "";

  map.on("moveend", () => {
    if (!framedAreaKey) return;
    writtenPosition = formatPosition(map);
    updateView({ map: writtenPosition });
    if (!panelKey.peek()) viewportBox.value = formatBox(getViewport(map));
  });

  effect(() => {
    const [areaKey, target] = [selectedAreaKey.value, position.value];
    if (!areaKey || (areaKey === framedAreaKey && target === writtenPosition)) return;
    const homeBox = getHomeBox();
    if (!target && !homeBox) return;
    untracked(() => {
      if (areaKey !== framedAreaKey) positionBeforePanel = "";
      framedAreaKey = areaKey;
      if (jumpToPosition(map, target) || !homeBox) return;
      fitBox(map, homeBox, getHomePadding());
      framedPanelKey = "";
    });
  });

  effect(() => {
    const [key, box] = [panelKey.value, getDetailBox()];
    position.value; // the area may have been framed after the item
    if (!framedAreaKey || key === framedPanelKey || (key && !box)) return;
    framedPanelKey = key;
    untracked(() => {
      if (box) {
        positionBeforePanel ||= formatPosition(map);
        return fitBox(map, box, 0.2, MOVE_DURATION_MS);
      }
      map.resize();
      jumpToPosition(map, positionBeforePanel);
      positionBeforePanel = "";
    });
  });

  mapControls.value = {
    zoomBy: (levels) => map.zoomTo(map.getZoom() + levels),
    showBox: (box) => fitBox(map, box, 0.15, MOVE_DURATION_MS),
    getViewport: () => getViewport(map),
    showHome() {
      const box = getHomeBox();
      if (box) fitBox(map, box, getHomePadding(), MOVE_DURATION_MS);
    },
  };
}
