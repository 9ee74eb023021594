import { didYouMean } from '../../definitions/diagnostics.js';
import type { Json } from '../../interpreter/json.js';
import { allSteps, authoredId, type Plan, visibleSteps } from '../../interpreter/plan.js';
import { attemptsOf } from '../../store/attempts.js';
import { decodeIfAny } from '../../store/json-text.js';
import { getRevision } from '../../store/revisions.js';
import type { AttemptRow, RunRow } from '../../store/tables.js';
import { Refusal } from '../refusal.js';
import { latestAttempts, requireAttempt } from '../runs/run-details.js';
import type { Service } from '../service.js';

export async function planOf({ store }: Service, run: RunRow): Promise<Plan> {
  return (await getRevision(store.db, run.revisionId)).plan;
}

export function requireSteps(plan: Plan, ids: string[]): void {
  const known = visibleSteps(plan).map(({ id }) => id);
  const stray = ids.find((id) => !known.includes(id));
  if (stray !== undefined) {
    throw new Refusal('invalid_request', `${plan.key} has no step "${stray}". ${didYouMean(stray, known)}`);
  }
}

/** The line on which each step starts. A definition that was not given as text has none. */
export async function stepLines(service: Service, run: RunRow): Promise<Map<string, number>> {
  const steps = allSteps(await planOf(service, run));
  return new Map(steps.flatMap(({ id, place }) => (place && place.column > 1 ? [[id, place.line]] : [])));
}

/** What a later step would read: a failed attempt may have output, but it has no result. */
export function resultOf({ status, output }: AttemptRow): Json {
  return status === 'completed' ? (decodeIfAny(output) ?? null) : null;
}

/** Tells the attempts that still count from those that a resume from an earlier step has set aside. */
async function stillCounts(service: Service, run: RunRow) {
  const events = service.store.db.selectFrom('events').select(['seq', 'stepKey', 'detail']).where('runId', '=', run.id);
  const retries = await events.where('type', '=', 'step_retried').execute();
  const ids = allSteps(await planOf(service, run)).map(({ id }) => authoredId(id));
  const positions = new Map(ids.map((id, position) => [id, position] as const).reverse());
  const positionOf = (stepKey: string | null) => positions.get(authoredId(stepKey ?? '')) ?? 0;
  const rewinds = retries.filter(({ detail }) => decodeIfAny(detail)?.payload?.fromStep);
  return ({ seq, stepKey }: Pick<AttemptRow, 'seq' | 'stepKey'>) =>
    rewinds.every((rewind) => seq > rewind.seq || positionOf(stepKey) < positionOf(rewind.stepKey));
}

/** By step id, in the order in which they started. A step in a loop has the result of its latest round. */
export async function stepResults(service: Service, run: RunRow): Promise<Map<string, Json>> {
  const attempts = (await latestAttempts(service.store.db, run.id)).filter(await stillCounts(service, run));
  return new Map(attempts.map((attempt) => [attempt.stepKey, resultOf(attempt)]));
}

/** A step is named by its id or by its path. */
export async function currentAttempt(service: Service, run: RunRow, step: string): Promise<AttemptRow> {
  const attempt = await requireAttempt(service, run, step);
  if ((await stillCounts(service, run))(attempt)) return attempt;
  throw new Refusal('not_found', `"${step}" has not run since run ${run.id} was resumed from an earlier step.`);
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
export async function stepsPage(service: Service, run: RunRow, offset: number, limit: number) {
  const attempts = attemptsOf(service.store.db, run.id);
  const places = await attempts
    .select(({ fn }) => ['stepKey', fn.max('seq').as('seq')])
    .groupBy(['path', 'stepKey'])
    .orderBy(({ fn }) => fn.min('attempts.seq'))
    .limit(limit + 1)
    .offset(offset)
    .execute();
  const counts = await stillCounts(service, run);
  const seqs = places.slice(0, limit).flatMap((place) => (counts(place) ? place.seq : []));
  const rows = seqs.length > 0 ? await attempts.selectAll().where('seq', 'in', seqs).execute() : [];
  return {
    attempts: rows.sort((a, b) => seqs.indexOf(a.seq) - seqs.indexOf(b.seq)),
    nextOffset: places.length > limit ? offset + limit : null,
  };
}

/** Where to start reading a run's events so as to get about its last `count`. */
export async function seqBeforeLast({ store }: Service, run: RunRow, count: number): Promise<number> {
  const newestFirst = store.db.selectFrom('events').select('seq').where('runId', '=', run.id).orderBy('seq', 'desc');
  return (await newestFirst.limit(1).offset(count).executeTakeFirst())?.seq ?? 0;
}
