import type { StepError } from '../interpreter/failure.js';
import { bindFields, scopeFrom } from '../interpreter/fields.js';
import { abridged, jsonBytes, readPath } from '../interpreter/json.js';
import { limits, overLimit } from '../interpreter/limits.js';
import { childTargetName } from '../interpreter/plan.js';
import type { StartChild } from '../interpreter/protocol.js';
import { isEnded, isRetryable } from '../interpreter/state.js';
import { appendEvents } from '../store/events.js';
import { decode, encode } from '../store/json-text.js';
import { enterOutbox, sendMessage } from '../store/outbox.js';
import { getRevision } from '../store/revisions.js';
import { type CancelRequest, reopenRun, requestCancel, tellParent } from '../store/run-transitions.js';
import { childrenOf, insertRun, type NewRun, runValues, summaryOf } from '../store/runs.js';
import type { Tx } from '../store/store.js';
import type { ParentStep, RunRow } from '../store/tables.js';

function findChild(tx: Tx, parent: RunRow, childRef: string): Promise<RunRow | undefined> {
  return childrenOf(tx.db, parent.id).where('parentRef', '=', childRef).executeTakeFirst();
}

/** Creates the child, or retries it, or reports on it again. Gives it if Temporal has to start an execution. */
export async function startChild(tx: Tx, parent: RunRow, change: StartChild): Promise<RunRow | undefined> {
  const { childRef, detached, retryStop } = change;
  const child = (await findChild(tx, parent, childRef)) ?? (await createChild(tx, parent, change));
  if (!('id' in child)) {
    await sendMessage(tx, parent, {
      type: 'child',
      childRef,
      runId: '',
      stop: 0,
      outcome: { status: 'failed', error: child },
    });
    return undefined;
  }
  if (detached) await sendMessage(tx, parent, { type: 'child', childRef, runId: child.id, stop: 0 });
  else if (isRetryable(child.status) && summaryOf(child).stops === retryStop) {
    await reopenRun(tx, child, {}, { actor: parent.actor, reason: `Its parent run ${parent.id} was retried.` });
  } else if (retryStop !== undefined && retryStop > summaryOf(child).stops) {
    // The child is repeating the task in which it stopped, and keeps the retry until it gets there again.
    await sendMessage(tx, child, { type: 'retry', stop: retryStop });
  } else await tellParent(tx, child);
  if (child.executionId !== null || isEnded(child.status)) return undefined;
  // The parent starts it, so that Temporal shows the two as related. The outbox entry is there in case that fails.
  tx.toNudge.delete(child.id);
  return child;
}

async function createChild(tx: Tx, parent: RunRow, change: StartChild): Promise<RunRow | StepError> {
  const name = childTargetName(change.target);
  const pins = decode((await runValues(tx.db, parent.id, ['pins'])).pins);
  const revisionId = readPath(pins, [name]);
  if (typeof revisionId !== 'string') {
    return {
      category: 'subworkflow_target_missing',
      message: `${name} was not installed when the run started.`,
      retry: 'never',
    };
  }
  if (parent.depth >= limits.childDepth) {
    return {
      category: 'too_large',
      message: `Children may be nested ${limits.childDepth} deep at most.`,
      retry: 'never',
    };
  }
  const revision = await getRevision(tx.db, revisionId);
  const { values: inputs, problems } = bindFields('input', revision.plan.inputs, change.inputs);
  const bytes = jsonBytes(inputs);
  if (bytes > limits.inputBytes) problems.push(overLimit('The total of the inputs', bytes, limits.inputBytes));
  if (problems.length > 0)
    return { category: 'invalid_inputs', message: `${name}: ${problems.join(' ')}`, retry: 'manual' };

  const { stepKey, path, attemptRef, detached, childRef } = change;
  const item = change.item && { index: change.item.index, value: abridged(change.item.value, 1024) };
  const own = {
    revision,
    inputs,
    // Its `finally` may have undone what the keys of the child before it stand for.
    options: { ...change.options, keyPrefix: revision.plan.finally ? undefined : change.keyPrefix },
    pins,
    taskKey: scopeFrom(inputs.taskKey) ?? parent.taskKey,
    projectKey: scopeFrom(inputs.projectKey) ?? parent.projectKey,
  };
  return insertChildRun(tx, parent, childRef, { stepKey, path, attemptRef, detached, item }, own);
}

/** A child has what `own` does not give from its parent. */
export async function insertChildRun(
  tx: Tx,
  parent: RunRow,
  parentRef: string,
  step: ParentStep,
  own: Pick<NewRun, 'revision'> & Partial<NewRun>,
): Promise<RunRow> {
  const { family, actor, owner, cwd, retentionMs, contextRef, taskKey, projectKey, rootId } = parent;
  const inherited = { family, actor, owner, cwd, retentionMs, contextRef, taskKey, projectKey };
  const lineage = { rootId, parentId: parent.id, parentRef, parentStep: encode(step), depth: parent.depth + 1 };
  const child = await insertRun(tx, {
    ...inherited,
    inputs: {},
    options: {},
    pins: {},
    ...own,
    origin: 'child',
    lineage,
  });
  await enterOutbox(tx, child);
  const { stepKey, attemptRef } = step;
  await appendEvents(tx, parent, [
    { type: 'child_run_started', stepKey, attemptRef, detail: { childRunUlid: child.id } },
  ]);
  return child;
}

export async function cancelChild(tx: Tx, parent: RunRow, childRef: string, cancel: CancelRequest): Promise<void> {
  const child = await findChild(tx, parent, childRef);
  if (!child) return;
  await requestCancel(tx, child, cancel);
  if (isEnded(child.status)) await tellParent(tx, child);
}
