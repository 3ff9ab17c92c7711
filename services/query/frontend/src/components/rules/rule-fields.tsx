// The groups of fields in a rule's form.

import type { ComponentChildren } from "preact";
import { getEnumName } from "../../api/messages";
import type { Rule } from "../../api/rules";
import { MINUTE } from "../../format";
import { CategoryChips, Checkbox, type Options, Select } from "../controls";
import { SEVERITY_OPTIONS } from "../filters";
import { parseMinutes } from "./description";

export interface FieldProps {
  rule: Rule;
  onChange(changes: Partial<Rule>): void;
}

const TRIGGER_OPTIONS: Options = [
  ["event", "An event is reported"],
  ["watch", "Posts say certain words"],
];
const NEAR_MISS_PROBABILITY = 0.1;
const SENSITIVITY_OPTIONS: Options = [
  ["0.9", "Only the surest"],
  ["0", "Every event"],
  [String(NEAR_MISS_PROBABILITY), "Near misses too"],
];
/** The service refuses a watch rule that sets any of these. */
const NO_EVENT_CONDITIONS: Partial<Rule> = {
  categories: [],
  kinds: [],
  recurring: undefined,
  min_severity: 0,
  min_users: 0,
  min_probability: 0,
  include_rejected: false,
  follow_up: false,
};

export function Field({ label, children }: { label: string; children: ComponentChildren }) {
  return (
    // biome-ignore lint/a11y/noLabelWithoutControl: the control is in `children`
    <label class="field">
      <span>{label}</span>
      {children}
    </label>
  );
}

interface NumberFieldProps {
  label: string;
  value: number;
  max?: number;
  onChange(value: number): void;
}

function NumberField({ label, value, max, onChange }: NumberFieldProps) {
  return (
    <Field label={label}>
      <input
        type="number"
        min={1}
        max={max}
        required
        defaultValue={value}
        onInput={(event) => onChange(event.currentTarget.valueAsNumber || 0)}
      />
    </Field>
  );
}

const formatDuration = (minutes: number) => `${minutes * MINUTE}s`;

function EventConditions({ rule, onChange }: FieldProps) {
  return (
    <>
      <CategoryChips
        selected={(rule.categories ?? []).map(getEnumName)}
        onChange={(names) =>
          onChange({ categories: names.map((name) => `CATEGORY_${name.toUpperCase()}`) })
        }
      />
      <div class="field-grid">
        <Select
          label="Sensitivity"
          value={String(rule.min_probability ?? 0)}
          options={SENSITIVITY_OPTIONS}
          onChange={(value) =>
            onChange({
              min_probability: +value,
              include_rejected: +value === NEAR_MISS_PROBABILITY,
            })
          }
        />
        <Select
          label="Minimum severity of the rule"
          value={String(rule.min_severity || "")}
          options={SEVERITY_OPTIONS}
          onChange={(value) => onChange({ min_severity: +value })}
        />
      </div>
      <Checkbox
        checked={rule.recurring === false}
        onChange={(checked) => onChange({ recurring: checked ? false : undefined })}
      >
        Skip a location's usual crowds
      </Checkbox>
    </>
  );
}

export function TriggerFields({ rule, onChange }: FieldProps) {
  const { watch } = rule;
  const setTrigger = (trigger: string) =>
    onChange(
      trigger === "watch"
        ? { ...NO_EVENT_CONDITIONS, watch: { min_users: 3, window: formatDuration(30) } }
        : { watch: undefined },
    );
  return (
    <>
      <Select
        label="Trigger"
        value={watch ? "watch" : "event"}
        options={TRIGGER_OPTIONS}
        onChange={setTrigger}
      />
      <Field label={`Any of these words${watch ? "" : " (optional)"}`}>
        <input
          placeholder="fire, gas leak"
          defaultValue={rule.words.join(", ")}
          onInput={({ currentTarget: { value } }) =>
            onChange({ words: value.split(/[,，]/).flatMap((word) => word.trim() || []) })
          }
        />
      </Field>
      {watch ? (
        <div class="field-grid">
          <NumberField
            label="Minimum users"
            value={watch.min_users}
            onChange={(count) => onChange({ watch: { ...watch, min_users: count } })}
          />
          <NumberField
            label="Within minutes"
            value={parseMinutes(watch.window)}
            max={360}
            onChange={(minutes) =>
              onChange({ watch: { ...watch, window: formatDuration(minutes) } })
            }
          />
        </div>
      ) : (
        <EventConditions rule={rule} onChange={onChange} />
      )}
    </>
  );
}

export function LimitFields({ rule, onChange }: FieldProps) {
  const { quiet_hours: quietHours, rate_limit: rateLimit } = rule;
  return (
    <>
      <Checkbox
        checked={Boolean(rule.alert_on_doubling)}
        onChange={(checked) => onChange({ alert_on_doubling: checked })}
      >
        Alert again when it doubles
      </Checkbox>
      {!rule.watch && (
        <Checkbox
          checked={Boolean(rule.follow_up)}
          onChange={(checked) => onChange({ follow_up: checked })}
        >
          Say when it ends or is retracted
        </Checkbox>
      )}
      <Checkbox
        checked={!rule.mute_outages}
        onChange={(checked) => onChange({ mute_outages: !checked })}
      >
        Say when the area goes silent, and when it is back
      </Checkbox>
      <Checkbox
        checked={Boolean(quietHours)}
        onChange={(checked) =>
          onChange({ quiet_hours: checked ? { start: "22:00", end: "07:00" } : undefined })
        }
      >
        Quiet hours, in the area's time
      </Checkbox>
      {quietHours && (
        <div class="field-grid">
          {(["start", "end"] as const).map((bound) => (
            <Field key={bound} label={bound === "start" ? "From" : "Until"}>
              <input
                type="time"
                required
                defaultValue={quietHours[bound]}
                onInput={({ currentTarget: { value } }) =>
                  onChange({ quiet_hours: { ...quietHours, [bound]: value } })
                }
              />
            </Field>
          ))}
        </div>
      )}
      <Checkbox
        checked={Boolean(rateLimit)}
        onChange={(checked) =>
          onChange({
            rate_limit: checked ? { max_alerts: 5, period: formatDuration(60) } : undefined,
          })
        }
      >
        Limit the rate
      </Checkbox>
      {rateLimit && (
        <div class="field-grid">
          <NumberField
            label="Maximum alerts"
            value={rateLimit.max_alerts}
            onChange={(count) => onChange({ rate_limit: { ...rateLimit, max_alerts: count } })}
          />
          <NumberField
            label="In minutes"
            value={parseMinutes(rateLimit.period)}
            onChange={(minutes) =>
              onChange({ rate_limit: { ...rateLimit, period: formatDuration(minutes) } })
            }
          />
        </div>
      )}
    </>
  );
}
