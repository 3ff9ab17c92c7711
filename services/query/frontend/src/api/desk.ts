// Calls for triage, the digest, a cell's posts and explanations, and downloads.

import { requestJson, sendRequest } from "./client";
import type { EventMessage, Post } from "./messages";
import type { Parameters } from "./source";

export interface TriageAction {
  event_id: string;
  action_time: string;
  user: string;
  status: string;
  owner?: string;
  note: string;
}

export interface TriageChange {
  /** "new", "acknowledged", "confirmed" or "dismissed". */
  status?: string;
  owner?: string;
  note?: string;
}

export interface Digest {
  start_time: string;
  end_time: string;
  sections: { status: string; events: EventMessage[]; total_count: number }[];
  notes: TriageAction[];
  text: string;
}

export interface Explanation {
  summary: string;
  radius_metres: number;
  start_time: string;
  end_time: string;
  details: string[];
  set_aside: { description: string; post_count: number }[];
  setting?: { name: string; value: number; current_value: number };
  events: EventMessage[];
}

const getEventPath = (id: string) => `events/${encodeURIComponent(id)}`;

export const triageEvent = (id: string, { status, ...change }: TriageChange, user: string) =>
  requestJson(`${getEventPath(id)}/triage`, {
    method: "POST",
    scope: "triage",
    body: { ...change, user, status: status && `TRIAGE_STATUS_${status.toUpperCase()}` },
  });

export const getHistory = (id: string) =>
  requestJson<{ history: TriageAction[] }>(`${getEventPath(id)}/history`);

export const getSeenCursor = (user: string) =>
  requestJson<{ cursor: string; seen_time?: string }>("seen", { parameters: { user } });

/** Without `cursor`, every event that has been reported counts as seen. */
export const setSeenCursor = (user: string, cursor?: string) =>
  requestJson<{ cursor: string }>("seen", { method: "PUT", body: { user, cursor } });

export const getDigest = (parameters: Parameters) => requestJson<Digest>("digest", { parameters });

export const getCellPosts = (parameters: Parameters) =>
  requestJson<{ posts: Post[]; total_count: number }>("posts", { parameters });

export const getExplanation = (parameters: Parameters) =>
  requestJson<Explanation>("explanation", { parameters });

export async function downloadEvents(parameters: Parameters) {
  const response = await sendRequest("export", {
    parameters,
    signal: AbortSignal.timeout(300_000),
  });
  const [, name] =
    /filename="?([^";]+)/.exec(response.headers.get("Content-Disposition") ?? "") ?? [];
  const link = document.createElement("a");
  link.href = URL.createObjectURL(await response.blob());
  link.download = name ?? `events.${parameters.format}`;
  link.click();
  setTimeout(URL.revokeObjectURL, 60_000, link.href);
}
