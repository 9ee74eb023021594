import { sql } from 'kysely';
import { authoredSteps } from '../../definitions/graph/authored-steps.js';
import { attemptUlid, waitUlid } from '../../interpreter/derived-ids.js';
import { isJsonObject, type Json, readPath } from '../../interpreter/json.js';
import { visibleSteps } from '../../interpreter/plan.js';
import { shownStatus } from '../../interpreter/state.js';
import { attemptsOf, latestAttempt } from '../../store/attempts.js';
import { effectsOf } from '../../store/journal.js';
import { decode, decodeIfAny } from '../../store/json-text.js';
import { getRevision } from '../../store/revisions.js';
import { childrenOf, runValues } from '../../store/runs.js';
import type { Db } from '../../store/store.js';
import type { AttemptRow, DeliveryRow, RunRow, WaitRow } from '../../store/tables.js';
import { waitsOf } from '../../store/waits.js';
import type { Caller } from '../access.js';
import { pageOf } from '../paging.js';
import { Refusal } from '../refusal.js';
import type { Service } from '../service.js';
import { retryRules } from './retry-rules.js';
import { errorView, runListing, waitView } from './run-view.js';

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
  const { plan, definition } = await getRevision(store.db, run.revisionId);
  const authored = authoredSteps(definition);
  const latest = new Map((await latestAttempts(store.db, run.id)).map((row) => [row.stepKey, row]));
  const eligibilityOf = await retryRules(store.db, run);
  const visible = visibleSteps(plan);
  const steps = visible.map(({ id, name }) => {
    const row = latest.get(id);
    const pending = { runUlid: run.id, stepKey: id, path: id, name, attempt: 0, status: 'pending' as const };
    return { ...(row ? attemptView(row) : pending), maxAttempts: readPath(authored.get(id), ['retry', 'maxAttempts']) };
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

/**
 * The open ones first, and then the latest first. A wait that closes meanwhile moves to a later page, so none is missed.
 * The cursor is the place of the last wait in that order.
 */
export async function waitsPage(service: Service, run: RunRow, caller: Caller, limit: number, cursor?: string) {
  const isOpen = sql<number>`case when status = 'waiting' then 1 else 0 end`;
  let waits = waitsOf(service.store.db, run.id).where('status', '!=', 'skipped');
  if (cursor) {
    const [wasOpen, openedAt, ...round] = cursor.split('.');
    const place = sql.join([Number(wasOpen), Number(openedAt), round.join('.')]);
    waits = waits.where(sql<boolean>`(${isOpen}, ${sql.ref('openedAt')}, ${sql.ref('round')}) < (${place})`);
  }
  const ordered = waits.orderBy(isOpen, 'desc').orderBy('openedAt', 'desc').orderBy('round', 'desc');
  const placeOf = ({ status, openedAt, round }: WaitRow) => `${Number(status === 'waiting')}.${openedAt}.${round}`;
  const { rows, page } = pageOf(await ordered.limit(limit + 1).execute(), limit, placeOf);
  return { waits: rows.map((wait) => waitView(service, wait, caller)), page };
}

export async function acceptedInputsPage({ store }: Service, run: RunRow, limit: number, afterId = '') {
  const deliveries = store.db.selectFrom('deliveries').selectAll().where('runId', '=', run.id);
  const later = deliveries.where('id', '>', afterId).orderBy('id');
  const { rows, page } = pageOf(await later.limit(limit + 1).execute(), limit, (row) => row.id);
  return { acceptedInputs: rows.map(inputView), acceptedInputsPage: page };
}

/** The latest hundred, oldest first. */
export async function acceptedInputs({ store }: Service, run: RunRow) {
  const deliveries = store.db.selectFrom('deliveries').selectAll().where('runId', '=', run.id);
  return (await deliveries.orderBy('id', 'desc').limit(100).execute()).reverse().map(inputView);
}

function inputView({ id, runId, round, stepKey, kind, origin, body, receivedAt }: DeliveryRow) {
  const { outcome, payload, by = null, comment } = decode(body);
  return {
    inputUlid: id,
    runUlid: runId,
    waitUlid: round === null ? null : waitUlid(runId, round),
    stepKey,
    kind,
    origin,
    outcome,
    payloadJson: payload,
    actorHandle: by,
    comment,
    createdAt: receivedAt,
  };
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
