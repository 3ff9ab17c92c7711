// The panel of one cell: its counts against the forecast, why nothing was reported, and its posts.

import { computed, effect, useSignal } from "@preact/signals";
import { source } from "#source";
import { type Explanation, getCellPosts, getExplanation } from "../api/desk";
import type { Box } from "../api/messages";
import {
  formatCount,
  formatDistance,
  formatNumber,
  formatRfc3339,
  HOUR,
  parseTime,
} from "../format";
import { METRES_PER_DEGREE } from "../map/bounds";
import { cellBox } from "../map/map-state";
import { currentTime, getAreaFormatter } from "../state/areas";
import { convertEvent } from "../state/items";
import { createResource } from "../state/resource";
import { view, viewTime } from "../state/view";
import { ErrorMessage, Section, useAction } from "./controls";
import { CountChart } from "./count-chart";
import { ItemList } from "./item-list";
import { Figures } from "./item-panel";
import { Panel } from "./panel";
import { PostList } from "./posts";

const [MIN_RADIUS_METRES, MAX_RADIUS_METRES] = [50, 5000];

function getCellRequest() {
  const [area = "", ...point] = view.value.cell.split(",");
  return area ? { area, point: point.join(), end_time: view.value.time } : undefined;
}

export const cellCountResource = createResource(getCellRequest, (request) =>
  source.getCellCounts(request),
);
export const cellPostResource = createResource(
  () => (source.isLive ? getCellRequest() : undefined),
  getCellPosts,
);

const pastCounts = computed(() =>
  (cellCountResource.state.value.data?.counts ?? []).filter(
    (count) => (parseTime(count.end_time) ?? 0) <= (viewTime.value ?? Infinity),
  ),
);

effect(() => {
  cellBox.value = cellCountResource.state.value.data?.box;
});

/** Covers the cell, in the hour up to the displayed time. */
function requestExplanation(area: string, { south, west, north, east }: Box) {
  const lat = (south + north) / 2;
  const diagonal = Math.hypot(north - south, (east - west) * Math.cos((lat * Math.PI) / 180));
  const radius = Math.ceil((diagonal * METRES_PER_DEGREE) / 2);
  return getExplanation({
    area,
    point: `${lat},${(west + east) / 2}`,
    at_time: formatRfc3339(currentTime.peek() - HOUR / 2),
    window_minutes: 30,
    radius_metres: Math.min(Math.max(radius, MIN_RADIUS_METRES), MAX_RADIUS_METRES),
  });
}

function ExplanationView({ area, box }: { area: string; box: Box }) {
  const explanation = useSignal<Explanation | undefined>();
  const { isBusy, error, runAction } = useAction();
  const loadExplanation = () =>
    runAction(async () => {
      explanation.value = await requestExplanation(area, box);
    });
  if (!explanation.value) {
    return (
      <section>
        <button type="button" disabled={isBusy.value} onClick={loadExplanation}>
          Why was nothing reported in this hour?
        </button>
        <ErrorMessage error={error.value} prefix="Cannot load: " />
      </section>
    );
  }
  const { summary, details, set_aside: setAside, setting, events } = explanation.value;
  const { radius_metres: radius, start_time: start, end_time: end } = explanation.value;
  const interval = getAreaFormatter(area).formatInterval(
    parseTime(start) ?? 0,
    parseTime(end) ?? 0,
  );
  const lines = [
    `This covers ${formatDistance(radius)} around the cell's centre, ${interval}.`,
    ...details,
    ...setAside.map((row) => `${formatCount(row.post_count, "post")}: ${row.description}`),
    ...(setting
      ? [
          `With ${setting.name} = ${setting.value}, not ${setting.current_value}, it would be reported.`,
        ]
      : []),
  ];
  return (
    <Section title="The decision">
      <p id="explanation">{summary}</p>
      <ul class="facts">
        {lines.map((line) => (
          <li key={line}>{line}</li>
        ))}
      </ul>
      {events.length > 0 && <ItemList items={events.map(convertEvent)} />}
    </Section>
  );
}

function CellPosts({ area }: { area: string }) {
  const { data, error } = cellPostResource.state.value;
  if (!data) return <ErrorMessage error={error} prefix="Cannot load the posts: " />;
  const { posts, total_count: total } = data;
  const prefix = posts.length < total ? `Latest ${posts.length} of ` : "";
  return (
    <Section title={`${prefix}${formatCount(total, "post")} in 24 hours`}>
      <PostList posts={posts} area={area} />
    </Section>
  );
}

export function CellPanel() {
  const { data, error } = cellCountResource.state.value;
  const { area = "", point = "" } = getCellRequest() ?? {};
  const latest = pastCounts.value.at(-1);
  const endTime = parseTime(latest?.end_time);
  return (
    <Panel
      title={`Around ${data?.place_name || point.replace(",", ", ")}`}
      heading={<span class="kind">Cell</span>}
    >
      <ErrorMessage error={error} />
      {data && !latest && <p class="facts">No counts are stored for these 24 hours.</p>}
      {latest && endTime && (
        <>
          <div id="summary">
            <p class="facts">The hour to {getAreaFormatter(area).formatDateTime(endTime)}</p>
            <Figures
              values={{
                Users: latest.users === undefined ? "Unknown" : formatNumber(latest.users),
                Expected:
                  latest.expected_users !== undefined && formatNumber(latest.expected_users),
                "Usually at most":
                  latest.high_users !== undefined && formatNumber(latest.high_users),
              }}
            />
          </div>
          <Section title="Against the forecast">
            <CountChart counts={pastCounts.value} area={area} />
          </Section>
        </>
      )}
      {data && source.isLive && (
        <ExplanationView key={view.value.time} area={area} box={data.box} />
      )}
      {data && <CellPosts area={area} />}
    </Panel>
  );
}
