import { allSteps, loopOf } from '../interpreter/plan.js';
import { isStopped } from '../interpreter/state.js';
import { attemptOfError } from '../store/attempts.js';
import { getRevision } from '../store/revisions.js';
import { summaryOf } from '../store/runs.js';
import type { RunRow } from '../store/tables.js';
import { stepLines } from './executions/step-results.js';
import { ancestorsOf, cleanUpObstacle, retryRules, runObstacle } from './runs/retry-rules.js';
import type { Service } from './service.js';

/** What a retry of a run would meet, so that the CLI and the console advise only what works. */
export type RetryOffer = {
  attempt?: number;
} /** With `waits`, a retry only opens the wait again, and does not repeat what asked for the callback. */ & (
  | { is: 'open'; waits: boolean }
  /** Its `finally` steps have run, so it takes `force` or a step to repeat from. */
  | { is: 'cleaned_up' }
  /** The step works on values that are fixed, so only repeating an earlier one can change its outcome. */
  | { is: 'futile'; line?: number }
  /** A graph's loop has used its passes, and gets them again when it is repeated from `target`. */
  | { is: 'exhausted'; target: string }
  | { is: 'refused'; message: string }
);

/** Undefined unless the run has stopped short. */
export async function retryOffer(service: Service, run: RunRow): Promise<RetryOffer | undefined> {
  const { db } = service.store;
  const { error } = summaryOf(run);
  if (!error || !isStopped(run.status) || run.status === 'cancelled') return undefined;
  const latest = await attemptOfError(db, run.id, error);
  const { reasonCode = 'eligible', message = '' } = latest
    ? (await retryRules(db, run))(latest)
    : (runObstacle(run, await ancestorsOf(db, run)) ?? cleanUpObstacle(run) ?? {});
  const attempt = latest?.attempt;
  if (reasonCode === 'cleaned_up') return { is: 'cleaned_up', attempt };
  if (reasonCode !== 'eligible') return { is: 'refused', message };
  if (latest?.kind !== 'check' && error.category !== 'expression_error')
    return { is: 'open', attempt, waits: latest?.kind === 'wait' };
  const target = error.category === 'loop_exhausted' && (await loopTarget(service, run, error.stepKey));
  if (target) return { is: 'exhausted', attempt, target };
  return { is: 'futile', attempt, line: (await stepLines(service, run)).get(error.stepKey ?? '') };
}

async function loopTarget({ store }: Service, run: RunRow, checkId: string | undefined): Promise<string | undefined> {
  const { plan } = await getRevision(store.db, run.revisionId);
  const check = allSteps(plan).find(({ id }) => id === checkId);
  return check && loopOf(check)?.target;
}
