import type { StepError } from '../../interpreter/failure.js';
import { authoredId, innerSteps, type Plan } from '../../interpreter/plan.js';
import { isStopped } from '../../interpreter/state.js';
import { decodeIfAny } from '../../store/json-text.js';
import { getRevision } from '../../store/revisions.js';
import { hasCleanedUp } from '../../store/run-transitions.js';
import { awaitingParentId, findRun, slotOf, summaryOf } from '../../store/runs.js';
import type { Db } from '../../store/store.js';
import type { AttemptRow, RunRow } from '../../store/tables.js';
import { Refusal } from '../refusal.js';

/* One set of rules both answers "may it be retried?" and guards the retry, so the two cannot disagree. */

export type Obstacle = {
  reasonCode:
    | 'run_closed'
    | 'run_active'
    | 'step_not_retryable'
    | 'step_not_started'
    | 'step_completed'
    | 'cleaned_up'
    | 'context_busy';
  message: string;
};

/** Nearest first. */
export async function ancestorsOf(db: Db, run: RunRow): Promise<RunRow[]> {
  const parentId = awaitingParentId(run);
  const parent = parentId && (await findRun(db, parentId));
  return parent ? [parent, ...(await ancestorsOf(db, parent))] : [];
}

export function isBodyStep(plan: Plan, stepKey: string): boolean {
  return innerSteps(plan.body).some(({ id }) => authoredId(id) === stepKey);
}

/** What keeps the run as a whole from being retried. */
export function runObstacle(run: RunRow, ancestors: RunRow[]): Obstacle | undefined {
  const isClosed = ({ status, category, cancelRequested }: RunRow) =>
    status === 'completed' || status === 'cancelled' || category === 'terminated' || cancelRequested === 1;
  const closed = [run, ...ancestors].find(isClosed);
  if (closed) {
    const state =
      closed.category === 'terminated'
        ? 'was terminated'
        : closed.status === 'completed'
          ? 'is completed'
          : 'is cancelled';
    return {
      reasonCode: 'run_closed',
      message: `${closed === run ? 'Run' : 'Its parent run'} ${closed.id} ${state}. Start a new run.`,
    };
  }
  if (run.family === 'crewhelm') {
    return {
      reasonCode: 'step_not_retryable',
      message: "An Agent's Workflow or Run is never retried. Start a new one.",
    };
  }
  if (!isStopped(run.status))
    return { reasonCode: 'run_active', message: `Run ${run.id} is ${run.status}, so there is nothing to retry yet.` };
  return undefined;
}

export function cleanUpObstacle(run: RunRow): Obstacle | undefined {
  const whose = summaryOf(run).cleanedUp ? 'run' : 'a child of run';
  const message = `The \`finally\` steps of ${whose} ${run.id} have run, so what its steps built may be gone. Resume it with from_step, or with force.`;
  return hasCleanedUp(run) ? { reasonCode: 'cleaned_up', message } : undefined;
}

export function unsafeObstacle(stepKey: string | undefined, error: StepError | undefined): Obstacle | undefined {
  if (error?.retry !== 'never') return undefined;
  const message = `"${stepKey}" stopped with ${error.category}, which is not safe to retry: ${error.message}`;
  return { reasonCode: 'step_not_retryable', message };
}

export function stepObstacle(run: RunRow, plan: Plan, latest: AttemptRow | undefined): Obstacle | undefined {
  if (!latest) return { reasonCode: 'step_not_started', message: 'The step has not started.' };
  const { status, stepKey } = latest;
  if (status === 'completed' || status === 'skipped')
    return { reasonCode: 'step_completed', message: `The step "${stepKey}" is ${status}.` };
  const unsafe = unsafeObstacle(stepKey, decodeIfAny(latest.error));
  if (unsafe) return unsafe;
  const cause = summaryOf(run).error?.stepKey;
  const stopsRun = innerSteps(plan.body).some(
    ({ id, onError }) => authoredId(id) === stepKey && onError !== 'continue',
  );
  if (stopsRun || stepKey === cause) return undefined;
  return {
    reasonCode: 'step_not_retryable',
    message: `"${stepKey}" is not what stopped the run${cause ? `; "${cause}" is` : ''}.`,
  };
}

/** A failed run gave up its context, and another may have taken it. */
async function contextObstacle(db: Db, runs: RunRow[]): Promise<Obstacle | undefined> {
  const [slot] = runs.flatMap((run) => (run.status === 'failed' && slotOf(run)) || []);
  const holder = slot && (await db.selectFrom('runs').select('id').where('slot', '=', slot).executeTakeFirst());
  return holder ? { reasonCode: 'context_busy', message: `Run ${holder.id} now holds the context.` } : undefined;
}

/** Every change to one attempt names its number, so that a caller never acts on an attempt that it has not seen. */
export function requireAttemptNumber(latest: AttemptRow | undefined, expected: number | undefined): void {
  if (!latest || expected === undefined || latest.attempt === expected) return;
  const message = `"${latest.path}" is at attempt ${latest.attempt}, not ${expected}. Read the run again.`;
  throw new Refusal('stale_attempt', message);
}

export async function retryRules(db: Db, run: RunRow) {
  const { plan } = await getRevision(db, run.revisionId);
  const ancestors = await ancestorsOf(db, run);
  const ofRun = runObstacle(run, ancestors) ?? (await contextObstacle(db, [run, ...ancestors]));
  return (latest: AttemptRow | undefined) => {
    const ofStep = stepObstacle(run, plan, latest);
    const obstacle = ofRun?.reasonCode === 'run_closed' ? ofRun : (ofStep ?? ofRun ?? cleanUpObstacle(run));
    const latestAttempt = latest?.attempt ?? 0;
    if (obstacle) return { eligible: false, latestAttempt, ...obstacle };
    const message =
      'The values that it checks are fixed for this run, so it will stop again. Cancel and rerun instead.';
    return {
      eligible: true,
      latestAttempt,
      reasonCode: 'eligible',
      ...(latest?.kind === 'check' && { failsAgain: true, message }),
    };
  };
}
