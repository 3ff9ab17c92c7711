// The panel that creates or edits one rule, and tries it on the last week.

import { useSignal } from "@preact/signals";
import { useEffect, useMemo } from "preact/hooks";
import {
  createRule,
  getRule,
  previewRule,
  type Rule,
  type RulePreview,
  replaceRule,
} from "../../api/rules";
import { formatCount, formatNumber, parseTime } from "../../format";
import { fenceVertices } from "../../map/map-state";
import { areas, getAreaFormatter, selectedAreaKey, selectedAreaName } from "../../state/areas";
import { createResource } from "../../state/resource";
import { openPanel, view } from "../../state/view";
import { ErrorMessage, type Options, Section, Select, useAction } from "../controls";
import { Panel } from "../panel";
import { describeRule } from "./description";
import { FenceEditor } from "./fence-editor";
import { Field, type FieldProps, LimitFields, TriggerFields } from "./rule-fields";
import { NEW_RULE, newSecret, RULE_LIST } from "./rule-list";

const URL_FORMATS = {
  "Slack, Teams, Discord": "the channel's webhook URL",
  "E-mail": "mailtos://USER:PASSWORD@HOST?from=ADDRESS&to=ADDRESS",
  Telegram: "tgram://BOT_TOKEN/CHAT_ID",
  ntfy: "ntfys://HOST/TOPIC",
  "Your own program": "any https:// URL",
};
const OUTCOME_NOTES: Record<string, string> = {
  quiet: "held by the quiet hours",
  rate_limited: "held by the rate limit",
};

const storedRuleResource = createResource(
  () => (["", RULE_LIST, NEW_RULE].includes(view.value.rule) ? undefined : view.value.rule),
  getRule,
);

function ReceiverField({ rule, onChange }: FieldProps) {
  return (
    <>
      <input
        aria-label="Receiver URL"
        placeholder="https://hooks.slack.com/services/…"
        autocomplete="off"
        spellcheck={false}
        required
        defaultValue={rule.url}
        onInput={(event) => onChange({ url: event.currentTarget.value.trim(), format: undefined })}
      />
      <details class="facts">
        <summary>What to enter for each channel</summary>
        {Object.entries(URL_FORMATS).map(([channel, format]) => (
          <p key={channel}>
            <b>{channel}:</b> {format}
          </p>
        ))}
      </details>
    </>
  );
}

function Preview({ preview: { alerts, counts, ...period } }: { preview: RulePreview }) {
  const getCount = (outcome: string) => Number(counts[outcome as keyof typeof counts] ?? 0);
  const total = Object.keys(counts).reduce((sum, outcome) => sum + getCount(outcome), 0);
  const [start = 0, end = 0] = [period.start_time, period.end_time].map(parseTime);
  const heldCounts = Object.entries(OUTCOME_NOTES).flatMap(([outcome, note]) =>
    getCount(outcome) ? `${formatNumber(getCount(outcome))} ${note}` : [],
  );
  useEffect(() => {
    document.querySelector("#rule > .buttons")?.scrollIntoView({ block: "start" });
  }, [alerts]);
  return (
    <Section title={`It would have sent ${formatCount(getCount("delivered"), "alert")}`}>
      <p class="facts">
        {[getAreaFormatter().formatInterval(start, end), ...heldCounts].join("; ")}.
        {alerts.length < total && ` The latest ${alerts.length} are listed.`}
      </p>
      <ol class="history" id="preview">
        {alerts.map((alert) => (
          <li key={JSON.stringify(alert)}>
            <p dir="auto">{alert.title}</p>
            <span class="facts">
              {getAreaFormatter(alert.area).formatDateTime(parseTime(alert.alert_time) ?? 0)} ·{" "}
              {formatCount(alert.users, "user")}
              {alert.outcome in OUTCOME_NOTES && ` · ${OUTCOME_NOTES[alert.outcome]}`}
            </span>
          </li>
        ))}
      </ol>
    </Section>
  );
}

function RuleForm({ initialRule }: { initialRule: Rule }) {
  const draft = useSignal(initialRule);
  const preview = useSignal<{ rule: Rule; result: RulePreview } | undefined>();
  const { isBusy, error, runAction } = useAction();
  // `crypto.randomUUID` needs HTTPS.
  const requestId = useMemo(() => crypto.getRandomValues(new Uint32Array(3)).join("-"), []);
  const rule = draft.value;
  const isDisabled = isBusy.value || Boolean(fenceVertices.value);
  const onChange = (changes: Partial<Rule>) => {
    draft.value = { ...draft.peek(), ...changes };
  };
  const areaOptions: Options = [
    ...areas.value.map(({ name }) => [name, name] as const),
    ["", "All areas"],
  ];

  async function saveRule() {
    if (rule.id) {
      await replaceRule(rule);
    } else {
      const { subscription, secret } = await createRule(rule, requestId);
      newSecret.value = subscription.format === "ALERT_FORMAT_JSON" ? secret : "";
    }
    openPanel({ rule: RULE_LIST }, true);
  }
  async function loadPreview() {
    preview.value = { rule, result: await previewRule(rule) };
  }

  return (
    <form
      id="rule"
      onSubmit={(event) => {
        event.preventDefault();
        runAction(saveRule);
      }}
    >
      <Field label="Name">
        <input
          required
          defaultValue={rule.display_name}
          onInput={(event) => onChange({ display_name: event.currentTarget.value })}
        />
      </Field>
      <Section title="Where">
        {areas.value.length > 1 && (
          <Select
            label="Area of the rule"
            value={rule.area}
            options={areaOptions}
            onChange={(area) => onChange({ area })}
          />
        )}
        <FenceEditor rule={rule} onChange={onChange} />
      </Section>
      <Section title="When">
        <TriggerFields rule={rule} onChange={onChange} />
      </Section>
      <Section title="Send to">
        <ReceiverField rule={rule} onChange={onChange} />
        <LimitFields rule={rule} onChange={onChange} />
      </Section>
      <p class="callout">{describeRule(rule)}</p>
      <ErrorMessage error={error.value} />
      <div class="buttons">
        <button type="submit" class="primary" disabled={isDisabled}>
          Save
        </button>
        <button type="button" disabled={isDisabled} onClick={() => runAction(loadPreview)}>
          Try on last week
        </button>
        <button type="button" onClick={() => openPanel({ rule: RULE_LIST }, true)}>
          Cancel
        </button>
      </div>
      {preview.value?.rule === rule && <Preview preview={preview.value.result} />}
    </form>
  );
}

export function RuleEditorPanel() {
  const { data, error } = storedRuleResource.state.value;
  const isNew = view.value.rule === NEW_RULE;
  const emptyRule = { display_name: "", area: selectedAreaName.value, url: "", words: [] };
  const rule = isNew ? emptyRule : data;
  return (
    <Panel title={isNew ? "New rule" : "Edit the rule"}>
      <ErrorMessage error={error} prefix="Cannot load: " />
      {rule && selectedAreaKey.value && <RuleForm initialRule={rule} />}
    </Panel>
  );
}
