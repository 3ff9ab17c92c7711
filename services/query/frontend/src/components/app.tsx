// The page's layout.

import { useSignalEffect } from "@preact/signals";
import { type ComponentChildren, render } from "preact";
import { useLayoutEffect } from "preact/hooks";
import { isSignInCancelled } from "../api/client";
import { tokenPrompt } from "../api/tokens";
import { handleShortcut } from "../shortcuts";
import { announcement } from "../state/alerts";
import {
  areaResource,
  areas,
  formatZone,
  selectedAreaKey,
  selectedAreas,
  zoneNote,
} from "../state/areas";
import { listedItems } from "../state/list";
import { isUnseen } from "../state/seen";
import { status } from "../state/status";
import { ALL_AREAS, closePanel, panelKey, updateView, view } from "../state/view";
import { CellPanel } from "./cell-panel";
import { type Options, Select } from "./controls";
import { isSettingsOpen, SettingsDialog, TokenDialog } from "./dialogs";
import { Feed } from "./feed";
import { ItemPanel } from "./item-panel";
import { MapView } from "./map-view";
import { Timeline } from "./timeline";

function selectArea(area: string) {
  if (panelKey.peek()) closePanel();
  updateView({ area, time: "", map: "" });
}

function AreaSelector() {
  const options: Options = areas.value.map(({ name }) => [name, name]);
  const [area] = selectedAreas.value;
  const zone = zoneNote.value ? "Each area's time" : area && formatZone(area.timezone);
  return (
    <div id="area">
      {options.length > 1 || (options.length > 0 && !area) ? (
        <Select
          label="Area"
          value={view.value.area || selectedAreaKey.value}
          options={[...options, [ALL_AREAS, "All areas"]]}
          onChange={selectArea}
        />
      ) : (
        area?.name !== "default" && <b>{area?.name}</b>
      )}
      {zone && <span class="facts">{zone}</span>}
    </div>
  );
}

function Header({ children }: { children?: ComponentChildren }) {
  const { level, label, notice } = status.value;
  return (
    <>
      <header id="header">
        <h1>Hubbub</h1>
        <AreaSelector />
        <span id="status" role="status" data-level={level}>
          {label}
        </span>
        <nav>
          {children}
          <button
            type="button"
            aria-keyshortcuts="?"
            onClick={() => {
              isSettingsOpen.value = true;
            }}
          >
            Settings
          </button>
        </nav>
      </header>
      <p id="notice" role="status" data-level={level}>
        {notice}
        {isSignInCancelled.value && (
          <button
            type="button"
            onClick={() => {
              isSignInCancelled.value = false;
              areaResource.refresh();
            }}
          >
            Sign in
          </button>
        )}
      </p>
    </>
  );
}

/** Returns the focus to the list when the panel closes. */
function useFocusRestoration(key: string) {
  useLayoutEffect(() => {
    const fragment = `#${new URLSearchParams(key)}`;
    return () => {
      if (!key || panelKey.peek()) return;
      const links = document.querySelectorAll<HTMLAnchorElement>("#feed a");
      const link = [...links].find((candidate) => candidate.hash === fragment);
      requestAnimationFrame(() => (link ?? document.getElementById("list"))?.focus());
    };
  }, [key]);
}

interface AppProps {
  /** Further buttons of the header. */
  navigation?: ComponentChildren;
  /** The panels other than that of an event, a collection or a cell. */
  children?: ComponentChildren;
}

export function App({ navigation, children }: AppProps) {
  const key = panelKey.value;
  useFocusRestoration(key);
  useSignalEffect(() => {
    const unseenCount = listedItems.value.filter(isUnseen).length;
    const problem = status.value.level === "error" ? `${status.value.label} · ` : "";
    document.title = `${unseenCount ? `(${unseenCount}) ` : ""}${problem}Hubbub`;
  });
  const focusList = () => document.querySelector<HTMLElement>(key ? "#title" : "#list")?.focus();
  return (
    <>
      <button type="button" id="skip" onClick={focusList}>
        Skip to the events
      </button>
      <Header>{navigation}</Header>
      <main data-has-panel={Boolean(key)}>
        <div id="map-column">
          <MapView />
          <Timeline />
        </div>
        <Feed />
        {/^(event|collection)=/.test(key) ? (
          <ItemPanel key={key} />
        ) : view.value.cell ? (
          <CellPanel key={key} />
        ) : (
          children
        )}
      </main>
      <p id="announcement" class="visually-hidden" aria-live="polite">
        {announcement}
      </p>
      {isSettingsOpen.value && <SettingsDialog />}
      {tokenPrompt.value && <TokenDialog prompt={tokenPrompt.value} />}
    </>
  );
}

export function renderApp(props: AppProps) {
  addEventListener("keydown", handleShortcut);
  render(<App {...props} />, document.getElementById("root") as HTMLElement);
}
