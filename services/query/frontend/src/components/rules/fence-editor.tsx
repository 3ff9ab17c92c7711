// Draws a rule's fence on the map.

import { useSignal } from "@preact/signals";
import type { GeoJSON, Position } from "geojson";
import { useEffect } from "preact/hooks";
import type { Point } from "../../api/messages";
import type { Rule } from "../../api/rules";
import { getBounds, getBoxRing, getCircleRing } from "../../map/bounds";
import { fenceRings, fenceVertices, mapControls } from "../../map/map-state";

const MIN_VERTEX_COUNT = 3;

function listRings(shape?: GeoJSON): Position[][] {
  switch (shape?.type) {
    case "FeatureCollection":
      return shape.features.flatMap(listRings);
    case "Feature":
      return listRings(shape.geometry);
    case "GeometryCollection":
      return shape.geometries.flatMap(listRings);
    case "MultiPolygon":
      return shape.coordinates.flat();
    default:
      return shape?.type === "Polygon" ? shape.coordinates : [];
  }
}

function parseFence({ circle, polygon }: Rule): Point[][] {
  if (circle) return [getCircleRing(circle, circle.radius_metres)];
  const rings = polygon ? listRings(JSON.parse(polygon)) : [];
  return rings.map((ring) => ring.map(([lon = 0, lat = 0]) => ({ lat, lon })));
}

export function FenceEditor(props: { rule: Rule; onChange(changes: Partial<Rule>): void }) {
  const { rule, onChange } = props;
  const hasFence = Boolean(rule.circle || rule.polygon);
  const vertices = fenceVertices.value;
  const isFramed = useSignal(!hasFence);
  const controls = mapControls.value;

  useEffect(() => {
    fenceRings.value = parseFence(rule);
    const bounds = getBounds(fenceRings.value.flat());
    if (controls && bounds && !isFramed.peek()) {
      isFramed.value = true;
      controls.showBox(bounds);
    }
  }, [rule.circle, rule.polygon, controls]);
  useEffect(
    () => () => {
      fenceRings.value = [];
      fenceVertices.value = undefined;
    },
    [],
  );

  function setFence(ring: Point[]) {
    const coordinates = [[...ring, ...ring.slice(0, 1)].map(({ lat, lon }) => [lon, lat])];
    const polygon = ring.length ? JSON.stringify({ type: "Polygon", coordinates }) : undefined;
    fenceVertices.value = undefined;
    onChange({ circle: undefined, polygon });
  }
  const setVertices = (points?: Point[]) => () => {
    fenceVertices.value = points;
  };

  return vertices ? (
    <div class="callout">
      <p>Click the map at each corner of the fence.</p>
      <div class="buttons">
        <button
          type="button"
          class="primary"
          disabled={vertices.length < MIN_VERTEX_COUNT}
          onClick={() => setFence(vertices)}
        >
          Finish
        </button>
        <button
          type="button"
          disabled={!vertices.length}
          onClick={setVertices(vertices.slice(0, -1))}
        >
          Undo
        </button>
        <button type="button" onClick={setVertices()}>
          Stop drawing
        </button>
      </div>
    </div>
  ) : (
    <div class="buttons">
      <button type="button" disabled={!controls} onClick={setVertices([])}>
        {hasFence ? "Redraw the fence" : "Draw a fence"}
      </button>
      <button
        type="button"
        disabled={!controls}
        onClick={() => controls && setFence(getBoxRing(controls.getViewport()))}
      >
        Use the map's view
      </button>
      {hasFence && (
        <button type="button" onClick={() => setFence([])}>
          Remove
        </button>
      )}
    </div>
  );
}
