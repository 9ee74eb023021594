import { allSteps } from '../../interpreter/plan.js';
import { isEnded, isStopped } from '../../interpreter/state.js';
import { attemptOfError } from '../../store/attempts.js';
import { decodeIfAny } from '../../store/json-text.js';
import { getRevision } from '../../store/revisions.js';
import { summaryOf } from '../../store/runs.js';
import type { RunRow } from '../../store/tables.js';
import type { Caller } from '../access.js';
import { pageOf } from '../paging.js';
import { requireRun } from '../runs/lookup.js';
import { ancestorsOf, cleanUpObstacle, retryRules, runObstacle } from '../runs/retry-rules.js';
import { childrenView } from '../runs/run-details.js';
import { pathOf } from '../runs/run-events.js';
import { runView } from '../runs/run-view.js';
import type { Service } from '../service.js';
import { waitsOfRun } from './shown-waits.js';
import { stepHistory, stepProgress } from './step-progress.js';

const eventsPerPage = 25;
const childrenPerPage = 20;

/** What the reader has picked on a run's page. */
export interface Focus {
  step?: string;
  attempt?: number;
  childrenAfter?: string;
  eventsBefore?: number;
}

export type RunOverview = Awaited<ReturnType<typeof runOverview>>;

export async function runOverview(service: Service, caller: Caller, runId: string, focus: Focus) {
  const row = await requireRun(service, runId);
  const { plan } = await getRevision(service.store.db, row.revisionId);
  const summary = summaryOf(row);
  const steps = allSteps(plan).filter(({ hidden }) => !hidden);
  const wanted = focus.step ?? summary.error?.stepKey ?? summary.currentStep ?? summary.lastStep;
  const step = steps.find(({ id }) => id === wanted) ?? steps[0];
  return {
    run: await runView(service, row, { whole: true }),
    name: row.name,
    owner: row.owner,
    revisionId: row.revisionId,
    plan,
    loops: summary.loops,
    progress: await stepProgress(service, row),
    picked: step && { step, ...(await stepHistory(service, row, step.id, focus.attempt)) },
    waits: await waitsOfRun(service, row, caller),
    children: await childrenView(service, row, childrenPerPage, focus.childrenAfter),
    events: await latestEvents(service, row, focus.eventsBefore),
    retry: await retryOffer(service, row),
    can: {
      cancel: !isEnded(row.status) && !row.cancelRequested,
      rerun: isEnded(row.status) && !row.parentId && row.family !== 'crewhelm',
      delete: isStopped(row.status) && row.family !== 'crewhelm',
    },
  };
}

/** Undefined unless the run has stopped short. */
async function retryOffer({ store }: Service, run: RunRow) {
  const { error } = summaryOf(run);
  if (!error || !isStopped(run.status) || run.status === 'cancelled') return undefined;
  const latest = await attemptOfError(store.db, run.id, error);
  if (latest) {
    const { eligible, latestAttempt: attempt, message } = (await retryRules(store.db, run))(latest);
    return { eligible, attempt, message };
  }
  const obstacle = runObstacle(run, await ancestorsOf(store.db, run)) ?? cleanUpObstacle(run);
  return { eligible: !obstacle, attempt: undefined, message: obstacle?.message };
}

/** Newest first, and without the steps' values, which may be large. */
async function latestEvents({ store }: Service, run: RunRow, before = Number.MAX_SAFE_INTEGER) {
  const earlier = store.db.selectFrom('events').selectAll().where('runId', '=', run.id).where('seq', '<', before);
  const found = await earlier
    .orderBy('seq', 'desc')
    .limit(eventsPerPage + 1)
    .execute();
  const { rows, page } = pageOf(found, eventsPerPage, ({ seq }) => seq);
  return { list: rows.map((row) => ({ ...row, ...decodeIfAny(row.detail), path: pathOf(row) })), page };
}
