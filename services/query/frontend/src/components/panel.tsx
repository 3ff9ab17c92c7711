// The frame of the side panel.

import type { ComponentChildren } from "preact";
import { useLayoutEffect, useRef } from "preact/hooks";
import { closePanel } from "../state/view";

interface PanelProps {
  title: string;
  heading?: ComponentChildren;
  actions?: ComponentChildren;
  category?: string;
  /** Whether it may cover the map on a phone. */
  coversMap?: boolean;
  children?: ComponentChildren;
}

/** Takes the focus when it opens. */
export function Panel({ title, heading, actions, category, coversMap, children }: PanelProps) {
  const titleElement = useRef<HTMLHeadingElement>(null);
  useLayoutEffect(() => titleElement.current?.focus({ preventScroll: true }), []);
  return (
    <aside id="panel" aria-labelledby="title" data-category={category} data-covers-map={coversMap}>
      <header>
        <div class="badges">{heading}</div>
        {actions}
        <button type="button" class="icon" aria-label="Close" onClick={closePanel}>
          ✕
        </button>
      </header>
      <div class="scroll">
        <h2 id="title" ref={titleElement} tabIndex={-1} dir="auto">
          {title}
        </h2>
        {children}
      </div>
    </aside>
  );
}
