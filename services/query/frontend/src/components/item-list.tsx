// Rows of events and collections.

import { capitalize, formatCount } from "../format";
import { getAreaFormatter, selectedAreas } from "../state/areas";
import { getItemSelection, type Item } from "../state/items";
import { isUnseen } from "../state/seen";
import { view } from "../state/view";
import { PanelLink } from "./controls";

const WIDE_MODEL = "wide";
const STATE_LABELS: Record<string, string> = {
  open: "Going on",
  retracted: "Retracted",
  merged: "Merged",
  rejected: "Rejected candidate",
  dissolved: "Dissolved",
  unreported: "Not yet reported",
};

export function Badges({ item }: { item: Item }) {
  const stateLabel = STATE_LABELS[item.state];
  return (
    <>
      {!item.isNested && <span class="kind">{item.heading}</span>}
      {item.event?.evidence?.model === WIDE_MODEL && <span class="badge">Wide event</span>}
      {isUnseen(item) && <span class="badge new">New</span>}
      {stateLabel && <span class={`badge ${item.state}`}>{stateLabel}</span>}
      {item.status !== "new" && (
        <span class={`badge ${item.status}`}>{capitalize(item.status)}</span>
      )}
      {item.owner && <span class="badge">{item.owner}</span>}
      {item.event?.recurring && <span class="badge">Recurring</span>}
      {item.event?.parent_id && !item.isNested && <span class="badge">Part of a wide event</span>}
    </>
  );
}

function ItemRow({ item, isTopLevel }: { item: Item; isTopLevel: boolean }) {
  const severity = item.event?.severity;
  const titleHasPlace = item.title.toLowerCase().includes(item.place.toLowerCase());
  const facts = [
    selectedAreas.value.length > 1 && item.area,
    !titleHasPlace && item.place,
    getAreaFormatter(item.area).formatAge(item.startTime),
    formatCount(item.users, "user") + (item.hasLaterFigures ? " in the end" : ""),
  ];
  if (item.event?.triage?.note_count) facts.push(formatCount(item.event.triage.note_count, "note"));
  const isCurrent = item.id === (item.event ? view.value.event : view.value.collection);
  return (
    <li data-category={item.category} data-nested={item.isNested}>
      <PanelLink selection={getItemSelection(item)} replace={isTopLevel} isCurrent={isCurrent}>
        <span class="badges">
          <Badges item={item} />
        </span>
        <strong dir="auto">{item.title}</strong>
        <span class="facts">{facts.filter(Boolean).join(" · ")}</span>
        {severity ? (
          <span class="severity" title="Severity, from 1 to 100" data-high={severity >= 50}>
            <span class="visually-hidden">Severity </span>
            {severity}
          </span>
        ) : null}
      </PanelLink>
    </li>
  );
}

/** Only the main list has an `id`. */
export function ItemList({ items, id }: { items: Item[]; id?: string }) {
  return (
    <ol class="items" id={id}>
      {items.map((item) => (
        <ItemRow key={item.id} item={item} isTopLevel={Boolean(id)} />
      ))}
    </ol>
  );
}
