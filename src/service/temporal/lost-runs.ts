import { isEnded } from '../../interpreter/state.js';
import { closeLostRun } from '../../store/run-transitions.js';
import { lockRun } from '../../store/runs.js';
import type { RunRow } from '../../store/tables.js';
import type { Service } from '../service.js';

/** Why Temporal will never finish a run that the store holds as live. Undefined for a healthy run. */
export async function whyLost({ temporal }: Service, run: RunRow): Promise<string | undefined> {
  if (isEnded(run.status)) return undefined;
  let execution = await temporal.describe(run.id, run.executionId ?? undefined);
  if (execution?.status.name === 'CONTINUED_AS_NEW') execution = await temporal.describe(run.id);
  const status = execution?.status.name;
  if (status === 'RUNNING' || status === 'PAUSED' || status === 'CONTINUED_AS_NEW') return undefined;
  // Until an execution takes the run, the outbox goes on starting it, unless somebody terminates the one it started.
  const isOurs =
    run.executionId !== null || (status === 'TERMINATED' && Number(execution?.closeTime) >= run.statusSince);
  if (!isOurs) return undefined;
  if (status === 'TERMINATED') return 'The run was terminated or reset in Temporal. Use rerun to start it again.';
  return `Temporal ${status ? `closed the run's execution as ${status}` : 'has no execution of the run'}. Use rerun to start it again.`;
}

/** Fails the run, with its descendants and commands, if it is lost. */
export async function closeIfLost(service: Service, seen: RunRow): Promise<boolean> {
  const reason = await whyLost(service, seen);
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
