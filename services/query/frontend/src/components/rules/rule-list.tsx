// The panel that lists the rules.

import { signal, useSignal } from "@preact/signals";
import { deleteRule, listRules, type Rule, setRulePaused, testRule } from "../../api/rules";
import { formatCount } from "../../format";
import { createResource } from "../../state/resource";
import { openPanel, view } from "../../state/view";
import { CopyButton, ErrorMessage, useAction } from "../controls";
import { Panel } from "../panel";
import { describeRule, getChannelName } from "./description";

/** Values of `view.rule` that are not a rule's id. */
export const [RULE_LIST, NEW_RULE] = ["all", "new"];
const PAGE_SIZE = 50;

/** The signing secret of the webhook that was just created. The service reveals it only once. */
export const newSecret = signal("");

const ruleResource = createResource(() => view.value.rule === RULE_LIST || undefined, listRules);

function RuleRow({ rule }: { rule: Rule }) {
  const { isBusy, error, runAction } = useAction();
  const testResult = useSignal("");
  const name = rule.display_name || "Unnamed rule";
  const { delivered = 0, pending = 0, last_error: lastError } = rule.deliveries ?? {};
  const changeRule = (action: () => Promise<unknown>) =>
    runAction(() => action().then(ruleResource.refresh));
  const sendTest = () =>
    runAction(async () => {
      testResult.value = "";
      const result = await testRule(rule);
      if (!result.delivered) throw new Error(`the test was not delivered: ${result.error}`);
      testResult.value = "The test was delivered.";
    });
  return (
    <li>
      <span class="badges">
        <span class="kind">{getChannelName(rule)}</span>
        {rule.paused && <span class="badge open">Paused</span>}
      </span>
      <strong dir="auto">{name}</strong>
      <p>{describeRule(rule)}</p>
      <p class="facts">
        {rule.url} · {formatCount(+delivered, "alert")} delivered
        {+pending > 0 && `, ${pending} waiting`}
      </p>
      {(rule.pause_reason || lastError) && <p class="error">{rule.pause_reason || lastError}</p>}
      <div class="buttons">
        <button type="button" onClick={() => openPanel({ rule: rule.id })}>
          Edit
        </button>
        <button type="button" onClick={() => changeRule(() => setRulePaused(rule, !rule.paused))}>
          {rule.paused ? "Resume" : "Pause"}
        </button>
        <button type="button" disabled={isBusy.value} onClick={sendTest}>
          Send a test
        </button>
        <button
          type="button"
          onClick={() => confirm(`Delete “${name}”?`) && changeRule(() => deleteRule(rule))}
        >
          Delete
        </button>
      </div>
      {testResult.value && <p role="status">{testResult}</p>}
      <ErrorMessage error={error.value} />
    </li>
  );
}

function SecretNotice() {
  const clearSecret = () => {
    newSecret.value = "";
  };
  return (
    <section class="callout">
      <p>The webhook's messages are signed with this secret. It is shown only now.</p>
      <code>{newSecret}</code>
      <div class="buttons">
        <CopyButton label="Copy" getText={() => newSecret.value} />
        <button type="button" onClick={clearSecret}>
          Hide
        </button>
      </div>
    </section>
  );
}

export function RuleListPanel() {
  const { data: rules, error } = ruleResource.state.value;
  const [query, limit] = [useSignal(""), useSignal(PAGE_SIZE)];
  const matches = (rules ?? []).filter((rule) =>
    [rule.display_name, ...rule.words].join(" ").toLowerCase().includes(query.value.toLowerCase()),
  );
  return (
    <Panel title="Rules" coversMap>
      <div class="row">
        <button type="button" class="primary" onClick={() => openPanel({ rule: NEW_RULE })}>
          New rule
        </button>
        {rules && rules.length > 5 && (
          <input
            type="search"
            aria-label="Find a rule"
            placeholder="Find a rule"
            onInput={(event) => {
              query.value = event.currentTarget.value;
            }}
          />
        )}
      </div>
      {newSecret.value && <SecretNotice />}
      <ErrorMessage error={error} prefix="Cannot load: " />
      {rules?.length === 0 && (
        <p class="placeholder">A rule sends an alert when something happens where you choose.</p>
      )}
      <ol class="rules">
        {matches.slice(0, limit.value).map((rule) => (
          <RuleRow key={rule.id} rule={rule} />
        ))}
      </ol>
      {matches.length > limit.value && (
        <button type="button" class="more" onClick={() => (limit.value += PAGE_SIZE)}>
          Show more ({limit} of {matches.length} shown)
        </button>
      )}
    </Panel>
  );
}
