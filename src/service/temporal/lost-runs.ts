import type { WorkflowExecutionDescription } from '@temporalio/client';
import { isEnded } from '../../interpreter/state.js';
import { appendEvents } from '../../store/events.js';
import { closeLostRun } from '../../store/run-transitions.js';
import { lockRun } from '../../store/runs.js';
import type { RunRow } from '../../store/tables.js';
import type { Service } from '../service.js';

type Execution = WorkflowExecutionDescription | undefined;

/** A worker's death costs a workflow task one attempt. A fault in the code, or a bad upgrade, costs it every one. */
const stalledAtAttempt = 3;

async function executionOf({ temporal }: Service, run: RunRow): Promise<Execution> {
  const execution = await temporal.describe(run.id, run.executionId ?? undefined);
  return execution?.status.name === 'CONTINUED_AS_NEW' ? temporal.describe(run.id) : execution;
}

/** Why Temporal will never finish a run that the store holds as live. Undefined for a healthy run. */
export async function whyLost(service: Service, run: RunRow): Promise<string | undefined> {
  return isEnded(run.status) ? undefined : lossOf(run, await executionOf(service, run));
}

function lossOf(run: RunRow, execution: Execution): string | undefined {
  const status = execution?.status.name;
  if (status === 'RUNNING' || status === 'PAUSED' || status === 'CONTINUED_AS_NEW') return undefined;
  // Until an execution takes the run, the outbox goes on starting it, unless somebody terminates the one it started.
  const isOurs =
    run.executionId !== null || (status === 'TERMINATED' && Number(execution?.closeTime) >= run.statusSince);
  if (!isOurs) return undefined;
  if (status === 'TERMINATED') return 'The run was terminated or reset in Temporal. Start a new run.';
  return `Temporal ${status ? `closed the run's execution as ${status}` : 'has no execution of the run'}. Start a new run.`;
}

/** Fails the run, with its descendants and commands, if it is lost. */
export async function closeIfLost(service: Service, seen: RunRow): Promise<boolean> {
  if (isEnded(seen.status)) return false;
  const execution = await executionOf(service, seen);
  if ((execution?.raw.pendingWorkflowTask?.attempt ?? 0) >= stalledAtAttempt) await noteStall(service, seen);
  const reason = lossOf(seen, execution);
  if (!reason) return false;
  const closed = await service.store.write(async (tx) => {
    const run = await lockRun(tx, seen.id);
    if (!run || isEnded(run.status) || run.epoch !== seen.epoch || run.executionId !== seen.executionId) return false;
    await closeLostRun(tx, run, reason);
    return true;
  });
  // A reset leaves an execution that may do nothing, and would otherwise look alive.
  if (closed) await service.temporal.terminate(seen.id, reason);
  return closed;
}

/** Such a run is not lost: it moves again once a worker can do its task. But in the store it would look healthy. */
async function noteStall({ store }: Service, { id, executionId, reportedAtLength }: RunRow): Promise<void> {
  const message = "Workers keep failing the run's next task. Its history in Temporal Web has the cause.";
  const event = {
    type: 'workflow_stalled',
    identity: `${executionId} ${reportedAtLength}`,
    detail: { payload: { message } },
  };
  await store.write(async (tx) => {
    const run = await lockRun(tx, id);
    if (run) await appendEvents(tx, run, [event]);
  });
}
