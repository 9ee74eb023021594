import { didYouMean } from '../../definitions/diagnostics.js';
import { type Json, readPath } from '../../interpreter/json.js';
import { allSteps, authoredId, type Plan } from '../../interpreter/plan.js';
import { attemptsOf } from '../../store/attempts.js';
import { decode, decodeIfAny } from '../../store/json-text.js';
import { getRevision } from '../../store/revisions.js';
import { runValues } from '../../store/runs.js';
import type { Db } from '../../store/store.js';
import type { AttemptRow, RunRow } from '../../store/tables.js';
import { Refusal } from '../refusal.js';
import { latestAttempts } from '../runs/run-details.js';
import type { Service } from '../service.js';

export async function planOf({ store }: Service, run: RunRow): Promise<Plan> {
  return (await getRevision(store.db, run.revisionId)).plan;
}

export async function paramsOf({ store }: Service, run: RunRow) {
  return decode((await runValues(store.db, run.id, ['inputs'])).inputs);
}

export function requireSteps(plan: Plan, ids: string[]): void {
  const known = allSteps(plan).flatMap(({ id, hidden }) => (hidden ? [] : id));
  const stray = ids.find((id) => !known.includes(id));
  if (stray !== undefined) {
    throw new Refusal('invalid_request', `${plan.key} has no step "${stray}". ${didYouMean(stray, known)}`);
  }
}

/** What a later step would read: a failed attempt may have output, but it has no result. */
export function resultOf({ status, output }: AttemptRow): Json {
  return status === 'completed' ? (decodeIfAny(output) ?? null) : null;
}

/** Tells the attempts that still count from those that a resume from an earlier step has set aside. */
async function stillCounts(service: Service, run: RunRow): Promise<(attempt: AttemptRow) => boolean> {
  const events = service.store.db.selectFrom('events').select(['seq', 'stepKey', 'detail']).where('runId', '=', run.id);
  const retries = await events.where('type', '=', 'step_retried').execute();
  const steps = allSteps(await planOf(service, run));
  const positions = new Map(steps.map(({ id }, position) => [id, position]));
  const rewinds = retries
    .filter(({ detail }) => readPath(decodeIfAny(detail)?.payload, ['fromStep']))
    .map(({ seq, stepKey }) => ({
      seq,
      from: steps.findIndex(({ id }) => authoredId(id) === authoredId(stepKey ?? '')),
    }));
  return (attempt) =>
    rewinds.every(({ seq, from }) => attempt.seq > seq || (positions.get(attempt.stepKey) ?? 0) < from);
}

/** By step id, in the order in which they started. A step in a loop has the result of its latest round. */
export async function stepResults(service: Service, run: RunRow): Promise<Map<string, Json>> {
  const attempts = (await latestAttempts(service.store.db, run.id)).filter(await stillCounts(service, run));
  return new Map(attempts.map((attempt) => [attempt.stepKey, resultOf(attempt)]));
}

/** Every attempt, in order, without its values. */
export function traceOf({ store }: Service, run: RunRow, limit: number) {
  return attemptsOf(store.db, run.id)
    .select(['stepKey', 'path', 'kind', 'status', 'attempt', 'startedAt', 'endedAt'])
    .orderBy('seq')
    .limit(limit)
    .execute();
}

/** The latest attempt at each step, item and pass, in the order in which they first ran. */
export async function stepsPage({ store }: Service, run: RunRow, offset: number, limit: number) {
  const firsts = await latestByPath(store.db, run.id)
    .limit(limit + 1)
    .offset(offset)
    .execute();
  const seqs = firsts.slice(0, limit).map(({ seq }) => seq);
  const rows = seqs.length > 0 ? await attemptsOf(store.db, run.id).selectAll().where('seq', 'in', seqs).execute() : [];
  return {
    attempts: rows.sort((a, b) => seqs.indexOf(a.seq) - seqs.indexOf(b.seq)),
    nextOffset: firsts.length > limit ? offset + limit : null,
  };
}

function latestByPath(db: Db, runId: string) {
  return attemptsOf(db, runId)
    .select(({ fn }) => fn.max('seq').as('seq'))
    .groupBy('path')
    .orderBy(({ fn }) => fn.min('attempts.seq'));
}

/** Where to start reading a run's events so as to get about its last `count`. */
export async function seqBeforeLast({ store }: Service, run: RunRow, count: number): Promise<number> {
  const newestFirst = store.db.selectFrom('events').select('seq').where('runId', '=', run.id).orderBy('seq', 'desc');
  return (await newestFirst.limit(1).offset(count).executeTakeFirst())?.seq ?? 0;
}
