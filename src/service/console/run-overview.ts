import { authoredId, innerSteps, type Plan, visibleSteps } from '../../interpreter/plan.js';
import { isEnded, isStopped } from '../../interpreter/state.js';
import { getRevision } from '../../store/revisions.js';
import { summaryOf } from '../../store/runs.js';
import type { Caller } from '../access.js';
import { retryOffer } from '../retry-offer.js';
import { runTimeline } from '../run-timeline.js';
import { requireRun } from '../runs/lookup.js';
import { childrenView } from '../runs/run-details.js';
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
  const steps = visibleSteps(plan);
  const wanted = focus.step ?? summary.error?.stepKey ?? summary.currentStep ?? summary.lastStep;
  const step = steps.find(({ id }) => id === wanted) ?? steps[0];
  const picked = step && { step, ...(await stepHistory(service, row, step.id, focus.attempt)) };
  const retry = await retryOffer(service, row);
  const chosen = picked?.chosen;
  return {
    run: await runView(service, row, { whole: true }),
    name: row.name,
    owner: row.owner,
    revisionId: row.revisionId,
    plan,
    loops: summary.loops,
    progress: await stepProgress(service, row),
    picked,
    waits: await waitsOfRun(service, row, caller),
    children: await childrenView(service, row, childrenPerPage, focus.childrenAfter),
    timeline: await runTimeline(service, row, eventsPerPage, focus.eventsBefore),
    retry,
    can: {
      cancel: !isEnded(row.status) && !row.cancelRequested,
      rerun: isEnded(row.status) && !row.parentId && row.family !== 'crewhelm',
      delete: isStopped(row.status) && row.family !== 'crewhelm',
      repeat: Boolean(retry && retry.is !== 'refused' && chosen && isTopLevel(plan, chosen.stepKey)),
      stop: chosen?.kind === 'command' && chosen.status === 'running',
    },
  };
}

/** A step in a loop of a graph is repeated only with its whole loop. */
function isTopLevel(plan: Plan, stepId: string): boolean {
  return innerSteps(plan.body).some(({ id, corridor }) => !corridor && authoredId(id) === stepId);
}
