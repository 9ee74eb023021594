import { didYouMean } from '../../definitions/diagnostics.js';
import type { Plan } from '../../interpreter/plan.js';
import { visibleSteps } from '../../interpreter/plan.js';
import { isStopped, type Retry } from '../../interpreter/state.js';
import { attemptOfError, latestAttempt } from '../../store/attempts.js';
import { decodeIfAny } from '../../store/json-text.js';
import { getRevision } from '../../store/revisions.js';
import { reopenRun } from '../../store/run-transitions.js';
import { summaryOf } from '../../store/runs.js';
import type { Tx } from '../../store/store.js';
import type { RunRow } from '../../store/tables.js';
import { actorOf } from '../actors.js';
import { Refusal } from '../refusal.js';
import { once, type Request } from '../requests.js';
import type { Service } from '../service.js';
import { commandOverride } from './command-override.js';
import { requireLockedRun } from './lookup.js';
import {
  ancestorsOf,
  cleanUpObstacle,
  isBodyStep,
  type Obstacle,
  requireAttemptNumber,
  runObstacle,
  stepObstacle,
  unsafeObstacle,
} from './retry-rules.js';
import { rewindTarget } from './rewinding.js';
import { requireFreeSlot } from './starting.js';

export interface Retrying {
  runId: string;
  /** Without it, whatever stopped the run. */
  stepKey?: string;
  expectedAttempt?: number;
  expectedContentHash?: string;
  /** Repeats the run from this step of its body. */
  fromStep?: string;
  /** Goes on although `finally` has run. */
  force?: boolean;
  actorHandle?: string;
  reason?: string;
}

/** Sets a stopped run going again, and with it the ancestors that it had stopped. */
export async function retryRun(service: Service, request: Request, retrying: Retrying): Promise<{ created: boolean }> {
  const { isRepeat } = await once(service, request, async (tx) => {
    const run = await requireLockedRun(tx, retrying.runId);
    const ancestors = await ancestorsOf(tx.db, run);
    const retry = await retryOf(tx, run, ancestors, retrying);
    const by = { actor: await actorOf(tx.db, request.caller, retrying.actorHandle), reason: retrying.reason };
    await reopen(tx, run, retry, by);
    let child = run;
    for (const parent of ancestors) {
      const { stoppedByChild, cleanedUp } = summaryOf(parent);
      if (!isStopped(parent.status) || !stoppedByChild) break;
      if (cleanedUp && !retrying.force) refuse(cleanUpObstacle(parent));
      const { plan } = await getRevision(tx.db, parent.revisionId);
      const stepKey = bodyStep(plan, decodeIfAny(child.parentStep)?.stepKey);
      await reopen(tx, parent, { stepKey, leaveChildren: true }, by);
      child = parent;
    }
    return run.id;
  });
  return { created: !isRepeat };
}

async function reopen(
  tx: Tx,
  run: RunRow,
  retry: Omit<Retry, 'type' | 'stop'>,
  by: { actor: string; reason?: string },
) {
  if (run.status === 'failed') await requireFreeSlot(tx, run);
  await reopenRun(tx, run, retry, by);
}

async function retryOf(
  tx: Tx,
  run: RunRow,
  ancestors: RunRow[],
  retrying: Retrying,
): Promise<Omit<Retry, 'type' | 'stop'>> {
  const { plan } = await getRevision(tx.db, run.revisionId);
  const { fromStep, expectedAttempt } = retrying;
  const ofRun = runObstacle(run, ancestors);
  if (ofRun?.reasonCode === 'run_closed') refuse(ofRun);
  const { error } = summaryOf(run);
  const step = retrying.stepKey ?? (await attemptOfError(tx.db, run.id, error))?.path ?? error?.path;
  const latest = step === undefined ? undefined : await latestAttempt(tx.db, run.id, step);
  if (retrying.stepKey !== undefined && !latest && !isBodyStep(plan, retrying.stepKey)) {
    throw new Refusal(
      'not_found',
      `Run ${run.id} has no step "${step}" that has started. ${didYouMean(
        retrying.stepKey,
        visibleSteps(plan).map(({ id }) => id),
      )}`,
    );
  }
  requireAttemptNumber(latest, expectedAttempt);
  refuse(ofRun);
  if (retrying.stepKey === undefined || fromStep !== undefined) refuse(unsafeObstacle(step, error));
  if (fromStep !== undefined) return { fromStep: await rewindTarget(tx.db, run, plan, fromStep, retrying.force) };
  const isForcedOn = retrying.force && summaryOf(run).cleanedUp && retrying.stepKey === undefined;
  if (step !== undefined && !isForcedOn) refuse(stepObstacle(run, plan, latest));
  if (!retrying.force) refuse(cleanUpObstacle(run));
  const override = latest && (await commandOverride(tx.db, run, latest.stepKey, retrying.expectedContentHash));
  // Where no step was named, every step that stopped is retried, unless one of them has a command to be replaced.
  const stepKey = retrying.stepKey !== undefined || override ? bodyStep(plan, latest?.stepKey) : undefined;
  return { stepKey, override };
}

function bodyStep(plan: Plan, stepKey: string | undefined): string | undefined {
  return stepKey !== undefined && isBodyStep(plan, stepKey) ? stepKey : undefined;
}

function refuse(obstacle: Obstacle | undefined): void {
  if (obstacle) throw new Refusal('not_retryable', obstacle.message, { reasonCode: obstacle.reasonCode });
}
