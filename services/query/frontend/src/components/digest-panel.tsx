// The hand-over digest: the last hours' events by triage status, and the notes on them.

import { getDigest } from "../api/desk";
import { getEnumName } from "../api/messages";
import { formatNumber, parseTime } from "../format";
import { getAreaFormatter, selectedAreaKey, selectedAreaName, zoneNote } from "../state/areas";
import { convertEvent } from "../state/items";
import { createResource } from "../state/resource";
import { view } from "../state/view";
import { CopyButton, ErrorMessage, type Options, PanelLink, Section } from "./controls";
import { ViewSelect } from "./filters";
import { ItemList } from "./item-list";
import { Panel } from "./panel";
import { ActionRow } from "./triage";

export const DEFAULT_DIGEST_HOURS = "8";
const PERIOD_OPTIONS: Options = ["4", "8", "12", "24", "72"].map((hours) => [
  hours,
  `Last ${hours} hours`,
]);
const SECTION_TITLES: Record<string, string> = {
  new: "Not yet triaged",
  acknowledged: "Acknowledged",
  confirmed: "Confirmed",
  dismissed: "Dismissed",
};

export const digestResource = createResource(() => {
  const hours = view.value.digest;
  return hours && selectedAreaKey.value ? { area: selectedAreaName.value, hours } : undefined;
}, getDigest);

export function DigestPanel() {
  const { data: digest, error } = digestResource.state.value;
  const sections = digest?.sections.filter((section) => section.total_count) ?? [];
  const events = sections.flatMap((section) => section.events.map(convertEvent));
  const [start = 0, end = 0] = [digest?.start_time, digest?.end_time].map(parseTime);
  return (
    <Panel
      title="Hand-over"
      coversMap
      actions={digest && <CopyButton label="Copy as text" getText={() => digest.text} />}
    >
      <div class="buttons">
        <ViewSelect name="digest" label="Hand-over period" options={PERIOD_OPTIONS} />
        {digest && (
          <span class="facts">
            {getAreaFormatter().formatInterval(start, end) + zoneNote.value}
          </span>
        )}
      </div>
      <ErrorMessage error={error} prefix="Cannot load: " />
      {digest && !sections.length && <p class="placeholder">No events in this period.</p>}
      {sections.map(({ status, events: shown, total_count: total }) => {
        const title = SECTION_TITLES[getEnumName(status)] ?? SECTION_TITLES.new;
        const count = `${shown.length < total ? `${shown.length} of ` : ""}${formatNumber(total)}`;
        return (
          <Section key={status} title={`${title}: ${count}`}>
            <ItemList items={shown.map(convertEvent)} />
          </Section>
        );
      })}
      {digest && digest.notes.length > 0 && (
        <Section title="Notes">
          <ol class="history">
            {digest.notes.map((note) => (
              <li key={JSON.stringify(note)}>
                <ActionRow action={note} />
                <PanelLink selection={{ event: note.event_id }}>
                  {events.find((event) => event.id === note.event_id)?.title ?? "Open the event"}
                </PanelLink>
              </li>
            ))}
          </ol>
        </Section>
      )}
    </Panel>
  );
}
