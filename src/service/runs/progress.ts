import { clipMiddle } from '../../interpreter/json.js';
import { visibleSteps } from '../../interpreter/plan.js';
import { isStopped, shownStatus } from '../../interpreter/state.js';
import { attemptsOf } from '../../store/attempts.js';
import { hashOf } from '../../store/ids.js';
import { decodeIfAny } from '../../store/json-text.js';
import { getRevision } from '../../store/revisions.js';
import type { AttemptRow, RunRow } from '../../store/tables.js';
import type { Caller } from '../access.js';
import type { Service } from '../service.js';
import { openWaitsUnder } from './open-waits.js';
import { waitView } from './run-view.js';
import { watchRun } from './watching.js';

const maxWaits = 50;
const maxSteps = 200;
const maxReports = 500;
const briefColumns = ['stepKey', 'path', 'name', 'kind', 'attempt', 'status', 'error', 'startedAt', 'endedAt'] as const;

/** An attempt without its input and output, which may be megabytes. */
function briefOf({ status, error, ...row }: Pick<AttemptRow, (typeof briefColumns)[number]>) {
  const message = decodeIfAny(error)?.message;
  return { ...row, status: shownStatus(status), error: message === undefined ? null : clipMiddle(message, 1000) };
}

/** The oldest open waits of a run and its descendants, or those of one step. */
export async function openWaitViews(service: Service, run: RunRow, caller: Caller, step?: string) {
  const waits = await openWaitsUnder(service.store.db, run);
  return waits
    .filter(({ stepKey, path }) => step === undefined || step === stepKey || step === path)
    .slice(0, maxWaits)
    .map((wait) => waitView(service, wait, caller));
}

/** The latest attempt at each path. Of very many, those that did not complete and then the newest. */
export async function stepTable({ store }: Service, run: RunRow) {
  const attempts = attemptsOf(store.db, run.id);
  const latest = attempts.select(({ fn }) => fn.max('seq').as('seq')).groupBy('path');
  const rows = await attempts
    .select(['seq', ...briefColumns])
    .where('seq', 'in', latest)
    .orderBy((by) => by.case().when('status', 'in', ['completed', 'skipped']).then(1).else(0).end())
    .orderBy('seq', 'desc')
    .limit(maxSteps)
    .execute();
  const counts = await attempts
    .select(({ fn }) => ['stepKey', fn.count<number>('path').distinct().as('paths')])
    .groupBy('stepKey')
    .execute();
  const started = new Set(counts.map(({ stepKey }) => stepKey));
  const { plan } = await getRevision(store.db, run.revisionId);
  return {
    steps: rows.sort((a, b) => a.seq - b.seq).map(({ seq: _seq, ...row }) => briefOf(row)),
    stepsLeftOut: counts.reduce((sum, { paths }) => sum + paths, 0) - rows.length,
    notStarted: visibleSteps(plan).flatMap(({ id, name }) => (started.has(id) ? [] : { id, name })),
  };
}

/** How far a follower has read. */
export type Position = { seq: number; waits: string };

/** What has happened to a run since `after`. It holds the answer until there is something to tell. */
export async function progressOf(
  service: Service,
  runId: string,
  follower: { caller: Caller; after?: Position; timeoutMs: number; signal: AbortSignal },
) {
  const { caller, after = { seq: 0, waits: hashOf([]) }, timeoutMs, signal } = follower;

  // The run is read before its events, so a stopped run has none still to come.
  async function read(run: RunRow) {
    const rows = await service.store.db
      .selectFrom('events')
      .innerJoin('attempts', (join) =>
        join.onRef('attempts.runId', '=', 'events.runId').onRef('attempts.ref', '=', 'events.attemptRef'),
      )
      .select(['events.seq', 'events.type', ...briefColumns.map((column) => `attempts.${column}` as const)])
      .where('events.runId', '=', run.id)
      .where('events.seq', '>', after.seq)
      .where('events.type', 'like', 'step%')
      .orderBy('events.seq')
      .limit(maxReports)
      .execute();
    const waits = await openWaitViews(service, run, caller);
    // A start is no news once the attempt has ended.
    const news = rows.filter(({ type, endedAt }) => type !== 'step_started' || endedAt === null);
    return {
      steps: news.map(({ seq: _seq, type: _type, ...row }) => briefOf(row)),
      waits,
      position: { seq: rows.at(-1)?.seq ?? after.seq, waits: hashOf(waits.map(({ waitUlid }) => waitUlid)) },
      isOver: isStopped(run.status) && rows.length < maxReports,
    };
  }

  async function hasNews(run: RunRow) {
    const { position, isOver } = await read(run);
    return isOver || position.seq !== after.seq || position.waits !== after.waits;
  }
  return read(await watchRun(service, runId, { until: hasNews, timeoutMs, signal }));
}
