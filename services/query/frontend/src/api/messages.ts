// The JSON form of the messages in protos/hubbub/v1, limited to the fields that the page reads.

import type { FeatureCollection } from "geojson";

export interface Point {
  lat: number;
  lon: number;
}

export interface Box {
  south: number;
  west: number;
  north: number;
  east: number;
}

export interface RevisionSummary {
  update_time?: string;
  state: string;
  title: string;
  category: string;
  kind: string;
  users: number;
  expected_users: number;
  severity: number;
  probability: number;
}

export interface EventMessage extends Point, RevisionSummary {
  id: string;
  area: string;
  merged_into: string;
  start_time: string;
  end_time: string;
  detect_time?: string;
  keywords: string[];
  venue: string;
  evidence?: { reasons: string[]; reasons_against: string[]; model: string };
  backfill: boolean;
  recurring: boolean;
  parent_id: string;
  footprint: Point[];
  place_name: string;
  triage?: { status: string; owner: string; note_count: number };
  report_cursor: string;
  past_revisions: RevisionSummary[];
  post_count: number;
}

export interface CollectionMessage extends Partial<Point> {
  id: string;
  area: string;
  dissolved: boolean;
  start_time: string;
  end_time: string;
  title: string;
  terms: string[];
  types: string[];
  places: string[];
  users: number;
  event_ids: string[];
  post_count: number;
}

export interface Post extends Partial<Point> {
  id: string;
  source: string;
  post_time: string;
  precision_metres: number;
  venue: string;
  title: string;
  text: string;
  url: string;
  image: string;
  located_from_text: boolean;
}

export interface HourCount {
  start_time: string;
  end_time: string;
  state: string;
  users?: number;
  expected_users?: number;
  low_users?: number;
  high_users?: number;
}

export interface ItemResponse {
  event?: EventMessage;
  collection?: CollectionMessage;
  posts: Post[];
  counts?: HourCount[];
  topic_counts?: HourCount[];
  cell_boxes?: Box[];
  next_page_token: string;
}

export interface CellCounts {
  box: Box;
  place_name?: string;
  counts: HourCount[];
}

export interface CellActivity {
  cell: string;
  box: Box;
  users: number;
  expected_users?: number;
  surprise?: number;
}

export interface ActivityMap {
  start_time?: string;
  end_time?: string;
  state: string;
  cells: CellActivity[];
}

export interface AreaStatus {
  name: string;
  timezone: string;
  box?: Box;
  state: string;
  complete_time?: string;
  classified_time?: string;
  first_time?: string;
  history_hours: number;
  tick_minutes: number;
  sources: { name: string; last_batch_time: string; silent: boolean }[];
}

export interface TimelineInterval {
  start_time: string;
  event_count: number;
  incident_count: number;
}

export interface BasemapSettings {
  tiles?: string | null;
  style?: string | null;
  pmtiles?: boolean;
  credit?: string;
  street_areas: string[];
  notices?: string[];
}

export type Streets = FeatureCollection & { attribution: string };

/** "EVENT_STATE_OPEN" becomes "open". */
export const getEnumName = (value: string) =>
  value.replace(/^(\w+?_STAT(E|US)|CATEGORY)_/, "").toLowerCase();
