// Calls for alert rules, which the API names subscriptions.

import { requestJson } from "./client";
import type { Point } from "./messages";

export interface Rule {
  id?: string;
  display_name: string;
  area: string;
  paused?: boolean;
  url: string;
  format?: string;
  circle?: Point & { radius_metres: number };
  /** GeoJSON that contains polygons. */
  polygon?: string;
  words: string[];
  categories?: string[];
  kinds?: string[];
  recurring?: boolean;
  min_severity?: number;
  min_users?: number;
  min_probability?: number;
  include_rejected?: boolean;
  follow_up?: boolean;
  watch?: { min_users: number; window: string };
  alert_on_doubling?: boolean;
  quiet_hours?: { start: string; end: string; override_severity?: number };
  rate_limit?: { max_alerts: number; period: string };
  mute_outages?: boolean;
  pause_reason?: string;
  deliveries?: { pending: number; delivered: number; last_error: string };
}

export interface RulePreview {
  alerts: (Point & {
    alert_time: string;
    outcome: string;
    area: string;
    title: string;
    users: number;
  })[];
  counts: Partial<Record<"delivered" | "quiet" | "rate_limited", number>>;
  start_time: string;
  end_time: string;
}

const callAdmin = <Body>(method: string, path: string, body?: unknown) =>
  requestJson<Body>(`subscriptions${path}`, { method, body, scope: "admin" });
const getRulePath = (id = "") => `/${encodeURIComponent(id)}`;

export async function listRules() {
  type Page = { subscriptions: Rule[]; next_page_token: string };
  const rules: Rule[] = [];
  let pageToken = "";
  do {
    const parameters = { page_size: 1000, page_token: pageToken };
    const page = await requestJson<Page>("subscriptions", { parameters, scope: "admin" });
    rules.push(...page.subscriptions);
    pageToken = page.next_page_token;
  } while (pageToken);
  return rules;
}

export const getRule = async (id: string) =>
  (await callAdmin<{ subscription: Rule }>("GET", getRulePath(id))).subscription;

/** A retry with the same `requestId` creates no second rule. */
export const createRule = (subscription: Rule, requestId: string) =>
  callAdmin<{ subscription: Rule; secret: string }>("POST", "", {
    subscription,
    request_id: requestId,
  });

export const replaceRule = (subscription: Rule) =>
  callAdmin("PATCH", getRulePath(subscription.id), { subscription, update_mask: "*" });

export const setRulePaused = ({ id }: Rule, paused: boolean) =>
  callAdmin("PATCH", getRulePath(id), { subscription: { paused }, update_mask: "paused" });

export const deleteRule = ({ id }: Rule) => callAdmin("DELETE", getRulePath(id));

export const testRule = ({ id }: Rule) =>
  callAdmin<{ delivered: boolean; error: string }>("POST", `${getRulePath(id)}/test`, {});

export const previewRule = (subscription: Rule) =>
  callAdmin<RulePreview>("POST", "/preview", { subscription });
