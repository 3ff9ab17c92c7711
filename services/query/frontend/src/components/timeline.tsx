// The time control, over a histogram of all the events that match the filters.

import { useSignal, useSignalEffect } from "@preact/signals";
import { source } from "#source";
import { formatRfc3339, HOUR, MINUTE, parseTime } from "../format";
import { getAreaFormatter, selectedAreas, zoneNote } from "../state/areas";
import { timelineResource } from "../state/list";
import { updateView, viewTime } from "../state/view";

const BAR_COUNT = 160;
const STEP_SECONDS = 5 * MINUTE;
const REPLAY_STEP_SECONDS = HOUR / 2;
const REPLAY_INTERVAL_MS = 700;

function getTimeRange() {
  const getTimes = (field: "first_time" | "complete_time") =>
    selectedAreas.value.flatMap((area) => parseTime(area[field]) ?? []);
  // Events are stored for longer than the hourly activity.
  const firstEventTime = parseTime(timelineResource.state.value.data?.[0]?.start_time) ?? Infinity;
  const first = Math.min(firstEventTime, ...getTimes("first_time"));
  const start = Math.floor(first / STEP_SECONDS) * STEP_SECONDS;
  return { start, end: Math.max(...getTimes("complete_time")) };
}

function Histogram({ start, end }: { start: number; end: number }) {
  const bars = new Map<number, { events: number; incidents: number }>();
  for (const interval of timelineResource.state.value.data ?? []) {
    const fraction = ((parseTime(interval.start_time) ?? 0) - start) / (end - start);
    const index = Math.min(Math.floor(fraction * BAR_COUNT), BAR_COUNT - 1);
    const { events = 0, incidents = 0 } = bars.get(index) ?? {};
    bars.set(index, {
      events: events + interval.event_count,
      incidents: incidents + interval.incident_count,
    });
  }
  const maxCount = Math.max(2, ...[...bars.values()].map((bar) => bar.events));
  return (
    <svg viewBox={`0 0 ${BAR_COUNT} 1`} preserveAspectRatio="none" aria-hidden="true">
      {[...bars].map(([index, { events, incidents }]) => {
        const height = Math.sqrt(events / maxCount);
        const incidentHeight = (height * incidents) / events;
        return (
          <g key={index} data-count={events}>
            <rect x={index} width={0.7} y={1 - height} height={height} />
            <rect class="incident" x={index} width={0.7} y={1 - height} height={incidentHeight} />
          </g>
        );
      })}
    </svg>
  );
}

export function Timeline() {
  const isReplaying = useSignal(false);
  function setTime(time: number) {
    const isPresent = time >= getTimeRange().end;
    updateView({ time: isPresent ? "" : formatRfc3339(time) });
    if (isPresent) isReplaying.value = false;
  }
  useSignalEffect(() => {
    if (!isReplaying.value) return;
    const advanceTime = () => setTime((viewTime.peek() ?? Infinity) + REPLAY_STEP_SECONDS);
    const timer = setInterval(advanceTime, REPLAY_INTERVAL_MS);
    return () => clearInterval(timer);
  });
  const { start, end } = getTimeRange();
  if (!(start < end)) return null;
  const time = viewTime.value ?? end;
  const timeText = getAreaFormatter().formatDateTime(time) + zoneNote.value;
  function toggleReplay() {
    if (viewTime.value === undefined) setTime(Math.max(start, end - 24 * HOUR));
    isReplaying.value = !isReplaying.value;
  }
  return (
    <div id="timeline">
      <button
        type="button"
        class="icon"
        aria-label={isReplaying.value ? "Pause" : "Replay"}
        onClick={toggleReplay}
      >
        <svg viewBox="0 0 12 12" aria-hidden="true">
          <path d={isReplaying.value ? "M2 1h3v10H2zM7 1h3v10H7z" : "M2 1l9 5-9 5z"} />
        </svg>
      </button>
      <div class="track">
        <Histogram start={start} end={end} />
        <input
          type="range"
          aria-label="Time"
          aria-valuetext={timeText}
          min={start}
          max={Math.ceil(end / STEP_SECONDS) * STEP_SECONDS}
          step={STEP_SECONDS}
          value={time}
          onInput={(event) => setTime(event.currentTarget.valueAsNumber)}
        />
      </div>
      <time>{timeText}</time>
      <button type="button" disabled={viewTime.value === undefined} onClick={() => setTime(end)}>
        {source.isLive ? "Live" : "End"}
      </button>
    </div>
  );
}
