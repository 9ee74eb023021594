import { attemptUlid, waitUlid } from '../../interpreter/derived-ids.js';
import { isJsonObject, type Json } from '../../interpreter/json.js';
import { allSteps } from '../../interpreter/plan.js';
import { attemptsOf, latestAttempt } from '../../store/attempts.js';
import { effectsOf } from '../../store/journal.js';
import { decode, decodeIfAny } from '../../store/json-text.js';
import { getRevision } from '../../store/revisions.js';
import { childrenOf, runValues } from '../../store/runs.js';
import type { Db } from '../../store/store.js';
import type { AttemptRow, RunRow } from '../../store/tables.js';
import { waitsOf } from '../../store/waits.js';
import type { Caller } from '../access.js';
import { pageOf } from '../paging.js';
import { Refusal } from '../refusal.js';
import type { Service } from '../service.js';
import { retryRules } from './retry-rules.js';
import { errorView, runListing, shownStatus, waitView } from './run-view.js';

const maxListed = 500;

export function attemptView(row: AttemptRow) {
  const { runId, stepKey, path, name, kind, attempt, startedAt, endedAt } = row;
  return {
    stepRunUlid: attemptUlid(runId, row.ref),
    runUlid: runId,
    stepKey,
    path,
    name,
    kind,
    attempt,
    status: shownStatus(row.status),
    inputJson: inputOf(row),
    outputJson: decodeIfAny(row.output) ?? null,
    errorJson: errorView(decodeIfAny(row.error)),
    gateEvidenceJson: decodeIfAny(row.evidence) ?? null,
    metaJson: decodeIfAny(row.meta),
    startedAt,
    endedAt,
  };
}

/** A step's input as its author knows it, without what only the effect needs. */
function inputOf({ kind, input }: AttemptRow): Json {
  const args = decodeIfAny(input) ?? null;
  if (!isJsonObject(args)) return args;
  const { gives: _gives, ...shown } = args;
  if (kind === 'command') return shown;
  if (!isJsonObject(args.inputs) || (kind !== 'tool' && kind !== 'userTool')) return args;
  return args.action === undefined ? args.inputs : { action: args.action, ...args.inputs };
}

/** The latest attempt of each step that has had one, in the order in which they started. */
export function latestAttempts(db: Db, runId: string): Promise<AttemptRow[]> {
  const latest = attemptsOf(db, runId)
    .select(({ fn }) => fn.max('seq').as('seq'))
    .groupBy('stepKey');
  return attemptsOf(db, runId).selectAll().where('seq', 'in', latest).orderBy('seq').execute();
}

/** Every step of the plan, in its order. */
export async function stepsOf({ store }: Service, run: RunRow) {
  const { plan } = await getRevision(store.db, run.revisionId);
  const latest = new Map((await latestAttempts(store.db, run.id)).map((row) => [row.stepKey, row]));
  const eligibilityOf = await retryRules(store.db, run);
  const visible = allSteps(plan).filter((step) => !step.hidden);
  const steps = visible.map(({ id, name }) => {
    const row = latest.get(id);
    return row
      ? attemptView(row)
      : { runUlid: run.id, stepKey: id, path: id, name, attempt: 0, status: 'pending' as const };
  });
  return {
    steps,
    retryEligibilityByStepKey: Object.fromEntries(visible.map(({ id }) => [id, eligibilityOf(latest.get(id))])),
  };
}

export async function attemptsPage({ store }: Service, run: RunRow, limit: number, afterSeq = 0) {
  const later = attemptsOf(store.db, run.id).selectAll().where('seq', '>', afterSeq).orderBy('seq');
  const { rows, page } = pageOf(await later.limit(limit + 1).execute(), limit, (row) => row.seq);
  return { attempts: rows.map(attemptView), attemptsPage: page };
}

export async function countAttempts({ store }: Service, run: RunRow): Promise<number> {
  const counting = attemptsOf(store.db, run.id).select(({ fn }) => fn.countAll<number>().as('count'));
  return (await counting.executeTakeFirstOrThrow()).count;
}

/** A step is named by its id or by its path. */
export async function requireAttempt({ store }: Service, run: RunRow, step: string): Promise<AttemptRow> {
  const row = await latestAttempt(store.db, run.id, step);
  if (row) return row;
  const started = await attemptsOf(store.db, run.id).select('stepKey').distinct().limit(50).execute();
  const known = started.map(({ stepKey }) => stepKey).join(', ') || 'none';
  throw new Refusal('not_found', `No step "${step}" has started in run ${run.id}. Those that have: ${known}.`);
}

/** In the order in which they opened. Of very many, the open ones and the latest. */
export async function waitsView(service: Service, run: RunRow, caller: Caller) {
  const waits = waitsOf(service.store.db, run.id).where('status', '!=', 'skipped');
  const openFirst = waits.orderBy((by) => by.case().when('status', '=', 'waiting').then(0).else(1).end());
  const rows = await openFirst.orderBy('openedAt', 'desc').limit(maxListed).execute();
  return rows
    .sort((a, b) => a.openedAt - b.openedAt || a.opening - b.opening)
    .map((wait) => waitView(service, wait, caller));
}

export async function acceptedInputs({ store }: Service, run: RunRow) {
  const deliveries = store.db.selectFrom('deliveries').selectAll().where('runId', '=', run.id);
  return (await deliveries.orderBy('id', 'desc').limit(maxListed).execute()).reverse().map((row) => {
    const { outcome, payload, by = null, comment } = decode(row.body);
    const { id: inputUlid, stepKey, kind, origin, round, receivedAt: createdAt } = row;
    const wait = round === null ? null : waitUlid(run.id, round);
    return {
      inputUlid,
      runUlid: run.id,
      waitUlid: wait,
      stepKey,
      kind,
      origin,
      outcome,
      payloadJson: payload,
      actorHandle: by,
      comment,
      createdAt,
    };
  });
}

export async function childrenView(service: Service, run: RunRow, limit: number, afterId = '') {
  const children = childrenOf(service.store.db, run.id);
  const counts = await children
    .clearSelect()
    .select(({ fn }) => ['status', fn.countAll<number>().as('count')])
    .groupBy('status')
    .execute();
  const byStatus: Record<string, number> = {};
  for (const { status, count } of counts) byStatus[shownStatus(status)] = (byStatus[shownStatus(status)] ?? 0) + count;
  const later = await children
    .where('id', '>', afterId)
    .orderBy('id')
    .limit(limit + 1)
    .execute();
  const { rows, page } = pageOf(later, limit, (child) => child.id);
  const total = counts.reduce((sum, { count }) => sum + count, 0);
  return { total, byStatus, runs: rows.map((child) => runListing(service, child)), page };
}

/** The content hash of each child that the run has frozen. */
export async function dependenciesOf({ store }: Service, run: RunRow): Promise<Record<string, string>> {
  const pins = Object.entries(decode((await runValues(store.db, run.id, ['pins'])).pins));
  return Object.fromEntries(
    await Promise.all(pins.map(async ([name, id]) => [name, (await getRevision(store.db, id)).contentHash])),
  );
}

export async function frozenDefinition({ store }: Service, run: RunRow) {
  const { definition, contentHash, format } = await getRevision(store.db, run.revisionId);
  return { workflowKey: run.workflowKey, version: run.version, contentHash, format, definitionJson: definition };
}

/** What the run's effects have written, in the order in which they started. It is live while they run. */
export async function logsOf({ store }: Service, run: RunRow, since = 0) {
  const rows = await effectsOf(store.db, run.id)
    .select(['ref', 'call', 'log', 'result', 'startedAt', 'endedAt'])
    .where((where) => where.or([where('endedAt', 'is', null), where('endedAt', '>=', since)]))
    .orderBy('startedAt')
    .execute();
  return rows.flatMap(({ ref, startedAt, endedAt, ...row }) => {
    const call = decodeIfAny(row.call);
    if (!call) return [];
    const { stepKey, path, attempt, effect } = call;
    return {
      ref,
      stepKey,
      path,
      attempt,
      effect,
      startedAt,
      endedAt,
      log: decodeIfAny(row.log),
      result: decodeIfAny(row.result),
    };
  });
}
