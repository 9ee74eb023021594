import { asText, isJsonObject } from '../../../interpreter/json.js';
import type { ShownWait } from '../../../service/console/shown-waits.js';
import { questionsOf } from '../forms.js';
import { useAccess } from '../visit.js';
import { Document, Proposal, QuestionField, References, ToolCall } from './gate-details.js';
import { Field, Form, Reason, Submit, When } from './parts.js';
import { Listing, Value } from './values.js';

type Props = { wait: ShownWait };

/** Its id is that of one opening of the wait, so nothing typed for one opening is ever sent for another. */
export function WaitCard({ wait, onPageOf }: Props & { onPageOf?: string }) {
  const { gate, runUlid, waitUlid } = wait;
  const isOperator = useAccess('operator');
  const kind =
    wait.awaits === 'callback' ? 'Callback' : gate.toolCall ? 'Tool call' : gate.questions ? 'Questions' : 'Gate';
  return (
    <article class={`card wait ${wait.awaits}`} id={`wait-${waitUlid}`} aria-label={wait.stepName} data-lingers>
      <header>
        <h2>{wait.stepName}</h2>
        <span class="tag">{kind}</span>
        <p>
          {runUlid !== onPageOf && (
            <>
              <a href={`runs/${runUlid}`}>{wait.workflowName}</a> · {wait.contextRef && `${wait.contextRef} · `}
            </>
          )}
          {wait.path !== wait.stepKey && `${wait.path} · `}
          <When at={wait.createdAt} />
        </p>
      </header>
      {wait.awaits === 'gate' ? <Gate wait={wait} /> : <Callback wait={wait} />}
      {isOperator && onPageOf && <Override wait={wait} />}
    </article>
  );
}

function Gate({ wait }: Props) {
  const { gate, runUlid, waitUlid, handles, expectedOutcomesJson: outcomes } = wait;
  const whole = `runs/${runUlid}/gates/${waitUlid}`;
  const isOperator = useAccess('operator');
  const accepted = outcomes.includes('answered') ? 'answered' : 'approved';
  return (
    <>
      {isJsonObject(gate.toolCall) ? (
        <ToolCall call={gate.toolCall} prompt={asText(gate.prompt)} whole={whole} />
      ) : (
        <Value value={asText(gate.prompt)} whole={whole} prose />
      )}
      <References references={gate.references} />
      {wait.documents.map((document, index) => (
        <Document document={document} open={index === 0} />
      ))}
      <Form action={`runs/${runUlid}/decide`} hidden={{ waitUlid }}>
        {/* Enter in a field presses the first button, and must not decide anything. */}
        <button type="submit" disabled hidden />
        <fieldset class="stack" disabled={!isOperator}>
          {questionsOf(gate).map((question) => (
            <QuestionField question={question} />
          ))}
          {isJsonObject(gate.pullRequestProposal) && <Proposal proposal={gate.pullRequestProposal} />}
          {isOperator && handles && (
            <Field label="Decide as" hint="this gate names who may decide it">
              <select name="actorHandle" required>
                <option value="">Choose a handle</option>
                {handles.map((handle) => (
                  <option value={handle}>{handle}</option>
                ))}
              </select>
            </Field>
          )}
          {isOperator ? (
            <div class="decision">
              <textarea name="comment" rows={1} aria-label="Comment" placeholder="Comment (optional)" />
              <button type="submit" class="primary" name="outcome" value={accepted}>
                {asText(gate.approvalText) || (accepted === 'answered' ? 'Send answers' : 'Approve')}
              </button>
              {outcomes.includes('rejected') && (
                <button type="submit" class="wary" name="outcome" value="rejected" formnovalidate>
                  {asText(gate.rejectionText) || 'Reject'}
                </button>
              )}
            </div>
          ) : (
            <p class="note">Deciding this, and reading its documents, needs operator access.</p>
          )}
        </fieldset>
      </Form>
    </>
  );
}

function Callback({ wait }: Props) {
  return (
    <>
      <p>Waits for another service to report: {wait.expectedOutcomesJson.join(' or ')}.</p>
      {wait.callbackUrl && (
        <details class="aside">
          <summary>Callback URL</summary>
          <Listing text={wait.callbackUrl} />
        </details>
      )}
    </>
  );
}

function Override({ wait }: Props) {
  return (
    <details class="aside">
      <summary>Override this wait</summary>
      <Form action={`runs/${wait.runUlid}/override`} hidden={{ waitUlid: wait.waitUlid }}>
        <div class="stack">
          <Field label="Outcome">
            <select name="outcome">
              {wait.expectedOutcomesJson.map((outcome) => (
                <option value={outcome}>{outcome}</option>
              ))}
            </select>
          </Field>
          <Field label="Payload" hint="JSON, optional">
            <textarea name="payload" rows={2} />
          </Field>
          <Reason required />
          <Submit label="Override" tone="wary" />
        </div>
      </Form>
    </details>
  );
}
