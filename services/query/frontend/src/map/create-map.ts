// Creates the MapLibre map, and keeps its style and its data in step with the page's state.

import { computed, effect, signal } from "@preact/signals";
import type { Feature } from "geojson";
import {
  type GeoJSONSource,
  Map as MapLibreMap,
  type MapMouseEvent,
  ScaleControl,
  setTrustedTypesPolicy,
  setWorkerUrl,
} from "maplibre-gl";
import { source } from "#source";
import type { Box, Streets } from "../api/messages";
import { decodeEntities } from "../format";
import { displayedMaps } from "../state/activity";
import { basemapResource, currentTime, selectedAreaKey, selectedAreas } from "../state/areas";
import { childItems, detail } from "../state/detail";
import { getItemSelection } from "../state/items";
import { listedItems } from "../state/list";
import { createResource } from "../state/resource";
import { openPanel, view, viewTime } from "../state/view";
import {
  createConfiguredStyle,
  createGazetteerStyle,
  STREETS_SOURCE,
  snapViewport,
} from "./basemap";
import { getBoxRing, hasLocation, isInBox } from "./bounds";
import { connectCamera, getViewport } from "./camera";
import * as mapState from "./map-state";
import * as overlays from "./overlays";
import { palette } from "./palette";

const CLICK_TOLERANCE_PIXELS = 8;
const MAX_STREETS_ZOOM = 17;

declare const trustedTypes:
  | { createPolicy<Policy>(name: string, rules: Policy): Policy }
  | undefined;

/** Counts the styles that have loaded. Each new style has empty sources. */
const styleVersion = signal(0);

export function createMap(container: HTMLElement) {
  configureWorker();
  const map = new MapLibreMap({
    container,
    attributionControl: false, // it writes markup; the page displays the credits as text
    dragRotate: false,
    touchPitch: false,
    fadeDuration: 0,
    maxZoom: 19,
    locale: { "Map.Title": "Map. Arrow keys pan; plus and minus zoom" },
  });
  map.touchZoomRotate.disableRotation();
  map.keyboard.disableRotation();
  map.addControl(new ScaleControl(), "bottom-left");
  map.on("style.load", () => styleVersion.value++);
  map.on("error", ({ error }) => {
    mapState.mapError.value = `A part of the map cannot be loaded: ${error.message}`;
  });
  map.on("movestart", () => {
    mapState.mapError.value = "";
  });
  map.on("dataloading", () => container.setAttribute("aria-busy", "true"));
  map.on("move", () => container.setAttribute("aria-busy", "true"));
  map.on("idle", () => container.setAttribute("aria-busy", "false"));
  connectCamera(map);
  connectBackground(map);
  connectOverlays(map);
  connectPointer(map);
}

/** The policy permits one script URL, and no markup. */
function configureWorker() {
  const workerUrl = source.getWorkerUrl();
  setWorkerUrl(workerUrl);
  if (typeof trustedTypes === "undefined") return;
  const rules = {
    createHTML: () => "",
    createScriptURL(url: string) {
      const isWorker = url === workerUrl || (!source.isLive && url.startsWith("blob:"));
      if (!isWorker) throw new TypeError(`script URL ${url} is not the map's worker`);
      return url;
    },
  };
  setTrustedTypesPolicy(trustedTypes.createPolicy("hubbub-map", rules));
}

function bindSource(map: MapLibreMap, name: string, getFeatures: () => Feature[]) {
  effect(() => {
    if (!styleVersion.value) return;
    const data = overlays.createCollection(getFeatures());
    map.getSource<GeoJSONSource>(name)?.setData(data);
  });
}

function connectBackground(map: MapLibreMap) {
  const settings = computed(() => basemapResource.state.value.data);
  const streetAreas = computed(() =>
    selectedAreaKey.value.split(",").filter((name) => settings.value?.street_areas.includes(name)),
  );
  const background = computed(() => {
    const { tiles, pmtiles, style } = settings.value ?? {};
    if (tiles || pmtiles || style) return "configured";
    const lacksStreets = settings.value && streetAreas.value.join() !== selectedAreaKey.value;
    const isEnabled = source.isLive && mapState.isOpenFreeMapEnabled.value;
    return lacksStreets && isEnabled ? "openfreemap" : "gazetteer";
  });

  async function applyStyle(name: typeof background.value) {
    const configured = settings.peek();
    const style =
      name === "configured" && configured
        ? await createConfiguredStyle(configured)
        : name === "openfreemap" && mapState.OPENFREEMAP_STYLE;
    // Fetched here, so that the current style and its events remain if the request fails.
    const specification = typeof style === "string" ? await fetchStyle(style) : style;
    if (name !== background.peek()) return;
    map.setStyle(overlays.addOverlays(specification || createGazetteerStyle()), { diff: false });
  }
  effect(() => {
    applyStyle(background.value).catch((error) => {
      mapState.mapError.value = `The street map cannot be loaded: ${error.message}`;
    });
  });

  const viewport = signal<{ box: Box; zoom: number } | undefined>();
  const updateViewport = () => {
    const zoom = Math.min(Math.max(Math.floor(map.getZoom()), 0), MAX_STREETS_ZOOM);
    viewport.value = { box: snapViewport(getViewport(map), zoom), zoom };
  };
  map.on("moveend", updateViewport);
  updateViewport();
  const streetResource = createResource(
    () => {
      if (background.value !== "gazetteer" || !viewport.value) return undefined;
      return { names: streetAreas.value, ...(source.isLive ? viewport.value : WHOLE_WORLD) };
    },
    ({ names, box, zoom }) => Promise.all(names.map((name) => source.getStreets(name, box, zoom))),
  );
  const streets = signal<Streets[]>([]); // retains the last streets while the next ones load
  effect(() => {
    const { data, error } = streetResource.state.value;
    if (data) streets.value = data;
    if (error) mapState.mapError.value = `The streets cannot be loaded: ${error.message}`;
  });
  bindSource(map, STREETS_SOURCE, () => streets.value.flatMap((area) => area.features));

  const updateCredits = () => {
    const credits =
      background.value === "gazetteer"
        ? streets.value.map((area) => area.attribution)
        : settings.value?.credit
          ? [settings.value.credit]
          : getSourceCredits(map);
    const distinct = [...new Set(credits)];
    if (distinct.join() !== mapState.mapCredits.peek().join()) mapState.mapCredits.value = distinct;
  };
  effect(updateCredits);
  map.on("sourcedata", (event) => event.sourceDataType === "metadata" && updateCredits());
}

const WHOLE_WORLD = { box: { south: -90, west: -180, north: 90, east: 180 }, zoom: 0 };

async function fetchStyle(url: string) {
  const response = await fetch(url);
  if (!response.ok) throw new Error(`its style returned status ${response.status}`);
  return response.json();
}

function getSourceCredits(map: MapLibreMap) {
  return Object.keys(map.getStyle()?.sources ?? {})
    .flatMap((name) => map.getSource(name)?.attribution || [])
    .map((markup) => decodeEntities(markup.replace(/<[^>]*>/g, "").replaceAll("&copy;", "©")));
}

/** The listed items, the open item and its children. */
const mappedItems = computed(() => {
  const openItems = detail.value ? [detail.value.item, ...childItems.value] : [];
  const openIds = new Set(openItems.map((item) => item.id));
  const items = [...listedItems.value.filter((item) => !openIds.has(item.id)), ...openItems];
  return { items, openIds };
});

function connectOverlays(map: MapLibreMap) {
  const bindOverlay = (name: overlays.OverlaySource, getFeatures: () => Feature[]) =>
    bindSource(map, name, getFeatures);
  const getDetailColor = () => overlays.getCategoryColor(detail.value?.item.category ?? "");

  bindOverlay("cells", () =>
    displayedMaps.value.flatMap(({ cells }) => overlays.createCellFeatures(cells)),
  );
  bindOverlay("items", () => {
    const { items, openIds } = mappedItems.value;
    const time = source.isLive ? currentTime.value : (viewTime.value ?? -Infinity);
    return overlays.createItemFeatures(items, time, openIds);
  });
  bindOverlay("outlines", () => {
    const footprint = detail.value?.item.event?.footprint;
    const boxes = mapState.cellBox.value ? [mapState.cellBox.value] : detail.value?.cellBoxes;
    const rings = footprint?.length ? [footprint] : (boxes ?? []).map(getBoxRing);
    return rings.map((ring) => overlays.createShape(ring, { color: getDetailColor() }));
  });
  bindOverlay("posts", () =>
    (detail.value?.posts ?? [])
      .filter(hasLocation)
      .map((post) =>
        overlays.createShape([post], { color: getDetailColor(), isHollow: post.located_from_text }),
      ),
  );
  bindOverlay("fence", () => {
    const vertices = mapState.fenceVertices.value;
    const shapes = vertices?.length
      ? [vertices, ...vertices.map((vertex) => [vertex])]
      : mapState.fenceRings.value;
    return shapes.map((points) => overlays.createShape(points, { color: palette.accent }));
  });
}

function connectPointer(map: MapLibreMap) {
  function findItem({ point: { x, y } }: MapMouseEvent) {
    if (!map.getLayer("items")) return undefined;
    const queryId = (radius: number) =>
      map.queryRenderedFeatures(
        [
          [x - radius, y - radius],
          [x + radius, y + radius],
        ],
        { layers: ["items"] },
      )[0]?.properties.id;
    const id = queryId(0) ?? queryId(CLICK_TOLERANCE_PIXELS);
    return mappedItems.value.items.find((item) => item.id === id);
  }

  map.on("mousemove", (event) => {
    const item = findItem(event);
    const canvas = map.getCanvas();
    canvas.style.cursor = mapState.fenceVertices.value ? "crosshair" : item ? "pointer" : "";
    canvas.title = item?.title ?? "";
  });

  map.on("click", (event) => {
    const { lat, lng } = event.lngLat.wrap();
    const point = { lat: +lat.toFixed(5), lon: +lng.toFixed(5) };
    if (mapState.fenceVertices.value) {
      mapState.fenceVertices.value = [...mapState.fenceVertices.value, point];
    } else if (!view.value.rule) {
      const item = findItem(event);
      const areas = selectedAreas.value;
      const area = areas.find(({ box }) => areas.length === 1 || (box && isInBox(box, point)));
      if (item) openPanel(getItemSelection(item), true);
      else if (area) openPanel({ cell: `${area.name},${point.lat},${point.lon}` }, true);
    }
  });

  effect(() => {
    if (mapState.fenceVertices.value) map.doubleClickZoom.disable();
    else map.doubleClickZoom.enable();
  });
}
