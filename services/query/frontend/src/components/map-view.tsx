// The map's container, with its buttons, legend and credits.

import { useEffect, useRef } from "preact/hooks";
import { source } from "#source";
import { parseTime } from "../format";
import * as mapState from "../map/map-state";
import { displayedMaps } from "../state/activity";
import { basemapResource, getAreaFormatter, selectedAreas } from "../state/areas";
import { detail } from "../state/detail";
import { hasListLoaded } from "../state/list";
import { ExternalLink } from "./controls";

const MAX_MAP_DELAY_MS = 1000;
const OSM_CREDIT = "© OpenStreetMap contributors";

/** Resolves after the list has been painted, since starting WebGL blocks the main thread. */
function waitForList() {
  return new Promise((resolve) => {
    setTimeout(resolve, MAX_MAP_DELAY_MS);
    const unsubscribe = hasListLoaded.subscribe((hasLoaded) => {
      if (!hasLoaded) return;
      requestAnimationFrame(() => setTimeout(resolve, 30));
      setTimeout(() => unsubscribe());
    });
  });
}

async function startMap(container: HTMLElement) {
  try {
    await waitForList();
    (await import("../map/create-map")).createMap(container);
  } catch (error) {
    console.warn(error);
    mapState.mapError.value = "The map cannot start. It needs WebGL 2; the list works without it.";
  }
}

function OpenFreeMapSwitch() {
  const settings = basemapResource.state.value.data;
  if (!source.isLive || !settings || settings.tiles || settings.pmtiles || settings.style)
    return null;
  if (selectedAreas.value.every((area) => settings.street_areas.includes(area.name))) return null;
  const isEnabled = mapState.isOpenFreeMapEnabled;
  return (
    <p id="street-offer">
      <button
        type="button"
        class="link"
        onClick={() => {
          isEnabled.value = !isEnabled.value;
        }}
      >
        {isEnabled.value ? "Stop using OpenFreeMap" : "Show streets"}
      </button>
      {!isEnabled.value && <span>OpenFreeMap then sees your IP address and where you look.</span>}
    </p>
  );
}

function Legend() {
  const hour = displayedMaps.value.find((map) => map.cells.length);
  const endTime = parseTime(hour?.end_time);
  if (!hour || !endTime) return null;
  return (
    <p id="legend">
      <span class="swatch activity" /> Users in the hour to{" "}
      {getAreaFormatter(hour.area).formatClock(endTime)} <span class="swatch unusual" /> Unusually
      many
    </p>
  );
}

function Credits() {
  const settings = basemapResource.state.value.data;
  const credits = [...mapState.mapCredits.value];
  // Place names are OpenStreetMap data under any other background too.
  const hasOtherBackground = settings?.tiles || settings?.pmtiles || settings?.style;
  const showsPlaceNames = settings?.street_areas.length || detail.value?.item.event?.place_name;
  const isCredited = credits.some((credit) => credit.includes("OpenStreetMap"));
  if (showsPlaceNames && !isCredited && (hasOtherBackground || !settings?.street_areas.length)) {
    credits.push(OSM_CREDIT);
  }
  return (
    <p id="credits">
      {[...credits, ...(settings?.notices ?? [])].map((credit) =>
        credit.includes("OpenStreetMap") ? (
          <ExternalLink key={credit} href="https://www.openstreetmap.org/copyright">
            {credit}
          </ExternalLink>
        ) : (
          <span key={credit}>{credit}</span>
        ),
      )}
    </p>
  );
}

function MapButtons() {
  const controls = mapState.mapControls.value;
  if (!controls) return null;
  return (
    <div id="map-buttons">
      <button type="button" aria-label="Zoom in" onClick={() => controls.zoomBy(1)}>
        +
      </button>
      <button type="button" aria-label="Zoom out" onClick={() => controls.zoomBy(-1)}>
        −
      </button>
      <button type="button" aria-label="Show the whole area" onClick={controls.showHome}>
        ⌂
      </button>
    </div>
  );
}

function MapError() {
  const message = mapState.mapError.value;
  return message ? <p class="error">{message}</p> : null;
}

export function MapView() {
  const container = useRef<HTMLDivElement>(null);
  useEffect(() => {
    if (container.current) startMap(container.current);
  }, []);
  return (
    <div id="map-frame">
      <div id="map" ref={container} />
      <div id="map-notes">
        <Legend />
        <OpenFreeMapSwitch />
        <MapError />
      </div>
      <MapButtons />
      <Credits />
    </div>
  );
}
