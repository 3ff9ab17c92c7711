// Whether the selected areas are being watched, so that a failure never appears as a quiet hour.

import { computed, effect, signal } from "@preact/signals";
import { source } from "#source";
import { type AreaStatus, getEnumName } from "../api/messages";
import type { RequestError } from "../api/source";
import { formatCount, getWallTime, MINUTE, parseTime } from "../format";
import { activityMaps } from "./activity";
import { areaResource, areas, getAreaFormatter, selectedAreas } from "./areas";
import { view, viewTime } from "./view";

export interface Status {
  level: (typeof LEVELS)[number];
  label: string;
  notice?: string;
}

const LEVELS = ["neutral", "ok", "warning", "error"] as const;
const STALL_SECONDS = 30;
const REPLAY_CHECK_SECONDS = 3.5; // only a second poll can tell a replay from a stall

const PAST_STATUSES: Record<string, Status> = {
  no_data: { level: "warning", label: "No data", notice: "Nothing was collected at this time." },
  warming_up: {
    level: "warning",
    label: "Warming up",
    notice: "At this time there was too little history to find events.",
  },
  partial_outage: {
    level: "warning",
    label: "Partial outage",
    notice: "At this time posts were missing from a source or from a part of the map.",
  },
  outage: { level: "error", label: "Outage", notice: "At this time no posts were arriving." },
};

/** Set while the stream of changes cannot be opened. */
export const streamError = signal<RequestError | undefined>();

/** For each area, its last processed tick and the page's uptime in seconds when that advanced. */
const progress = new Map<string, { completeTime?: number; advanceUptime: number }>();
const getUptime = () => performance.now() / 1000;

/** The last tick that has passed through every stage. Until one has, the start of the data. */
const getProcessedTime = (area: AreaStatus) => parseTime(area.classified_time ?? area.first_time);

effect(() => {
  for (const area of areas.value) {
    const [name, completeTime] = [area.name, getProcessedTime(area)];
    const previous = progress.get(name);
    if (previous && previous.completeTime === completeTime) continue;
    progress.set(name, { completeTime, advanceUptime: previous ? getUptime() : -Infinity });
  }
});

function getErrorStatus({ status, message }: RequestError): Status {
  if (status === 401 || status === 403) {
    return { level: "error", label: "No access", notice: `Access was refused: ${message}.` };
  }
  const cause = status === 503 ? "the service cannot reach its database" : message;
  const notice = `The page may be out of date: ${cause}. Retrying.`;
  return { level: "error", label: status === 503 ? "Database down" : "Connection lost", notice };
}

/** Uses the collector's record of its sources, which is minutes ahead of the last closed tick. */
function getSourceStatus(area: AreaStatus): Status | undefined {
  const silent = area.sources.filter((areaSource) => areaSource.silent);
  if (!silent.length) return undefined;
  const lastTime = Math.max(...silent.map((entry) => parseTime(entry.last_batch_time) ?? 0));
  const since = `since ${getAreaFormatter(area.name).formatDateTime(lastTime)}`;
  if (silent.length === area.sources.length) {
    const notice = `No posts have arrived ${since}. Events are being missed.`;
    return { level: "error", label: "Outage", notice };
  }
  const names = silent.map((entry) => entry.name).join(", ");
  const notice = `No posts have arrived from ${names} ${since}. Events may be missed.`;
  return { level: "warning", label: "Partial outage", notice };
}

function getDetectionStatus(area: AreaStatus): Status | undefined {
  const state = getEnumName(area.state);
  const hasSources = area.sources.length > 0;
  if (state === "warming_up" || (state === "no_data" && hasSources)) {
    const history = formatCount(area.history_hours, "hour");
    const notice = `Learning what is usual here, from ${history} so far. No events can be found yet.`;
    return { level: "warning", label: "Warming up", notice };
  }
  if (state === "no_data") {
    return { level: "warning", label: "No data", notice: "No posts have been counted here." };
  }
  if (state === "watching") return undefined;
  if (hasSources) {
    const notice = "Posts are arriving, but fewer than usual were counted in the last hour.";
    return { level: "warning", label: "Watching, with gaps", notice };
  }
  return state === "outage"
    ? { level: "error", label: "Outage", notice: "No posts are arriving. Events may be missed." }
    : { level: "warning", label: "Partial outage", notice: "Some of the usual posts are missing." };
}

function getLiveStatus(area: AreaStatus): Status {
  const sourceStatus = getSourceStatus(area);
  if (sourceStatus?.level === "error") return sourceStatus;
  const status = sourceStatus ?? getDetectionStatus(area);
  const completeTime = getProcessedTime(area);
  const maxLag = (3 * area.tick_minutes + 5) * MINUTE;
  if (!completeTime || getWallTime() - completeTime <= maxLag) {
    return status ?? { level: "ok", label: "Watching" };
  }
  if (getUptime() - (progress.get(area.name)?.advanceUptime ?? -Infinity) < STALL_SECONDS) {
    return status ?? { level: "ok", label: "Replaying" };
  }
  if (getUptime() < REPLAY_CHECK_SECONDS) return { level: "neutral", label: "Checking" };
  const time = getAreaFormatter(area.name).formatDateTime(completeTime);
  const cause = area.sources.length ? " Posts are arriving, but are not being processed." : "";
  const notice = `Nothing is known after ${time}.${cause}`;
  return { level: "warning", label: "Not up to date", notice };
}

function getAreaStatus(area: AreaStatus): Status {
  if (source.isLive && viewTime.value === undefined) return getLiveStatus(area);
  const pastState = activityMaps.value?.find((map) => map.area === area.name)?.state;
  const state = viewTime.value === undefined ? area.state : (pastState ?? "");
  const label = source.isLive ? "Past view" : "Report";
  return PAST_STATUSES[getEnumName(state)] ?? { level: "neutral", label };
}

/** The worst status of the selected areas. */
export const status = computed<Status>(() => {
  const { data, error = streamError.value } = areaResource.state.value;
  if (error) return getErrorStatus(error);
  if (!data) return { level: "neutral", label: "Loading" };
  const statuses = selectedAreas.value.map((area, _, all) => {
    const areaStatus = getAreaStatus(area);
    const prefix = all.length > 1 ? `${area.name}: ` : "";
    return { ...areaStatus, notice: areaStatus.notice && prefix + areaStatus.notice };
  });
  const [worst] = statuses.sort((a, b) => LEVELS.indexOf(b.level) - LEVELS.indexOf(a.level));
  if (worst) return { ...worst, notice: statuses.flatMap((entry) => entry.notice ?? []).join(" ") };
  const names = data.map((area) => area.name).join(", ");
  const notice = `There is no area "${view.value.area}". The areas are: ${names}.`;
  return { level: "error", label: "Unknown area", notice };
});
