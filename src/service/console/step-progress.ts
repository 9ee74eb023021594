import type { AttemptStatus } from '../../interpreter/protocol.js';
import { attemptsOf } from '../../store/attempts.js';
import { effectsOf } from '../../store/journal.js';
import { decodeIfAny } from '../../store/json-text.js';
import { summaryOf } from '../../store/runs.js';
import type { RunRow } from '../../store/tables.js';
import { waitsOf } from '../../store/waits.js';
import { Refusal } from '../refusal.js';
import { attemptView } from '../runs/run-details.js';
import type { Service } from '../service.js';

/** A step that runs for many items shows the first of these that any of them has. */
const precedence: AttemptStatus[] = [
  'running',
  'waiting',
  'halted',
  'blocked',
  'failed',
  'cancelled',
  'completed',
  'skipped',
];
const stopped: AttemptStatus[] = ['halted', 'blocked', 'failed'];
const listedAttempts = 10;

export interface StepProgress {
  status: AttemptStatus;
  /** Its items or passes, by the status of their latest attempt. */
  counts: Partial<Record<AttemptStatus, number>>;
  attempt: number;
  durationMs: number;
}

/** By step id. The database does the counting, so the size of the answer does not grow with the items. */
export async function stepProgress({ store }: Service, run: RunRow): Promise<Map<string, StepProgress>> {
  const latest = attemptsOf(store.db, run.id)
    .select(({ fn }) => fn.max('seq').as('seq'))
    .groupBy('path');
  const groups = await attemptsOf(store.db, run.id)
    .where('seq', 'in', latest)
    .groupBy(['stepKey', 'status'])
    .select(({ fn }) => [
      'stepKey',
      'status',
      fn.countAll<number>().as('count'),
      fn.max('attempt').as('attempt'),
      fn.min('startedAt').as('startedAt'),
      fn.max('endedAt').as('endedAt'),
    ])
    .execute();
  const steps = new Map<string, StepProgress>();
  for (const status of precedence) {
    for (const { stepKey, count, attempt, startedAt, endedAt } of groups.filter((group) => group.status === status)) {
      const step = steps.getOrInsert(stepKey, {
        status,
        counts: {},
        attempt,
        durationMs: (endedAt ?? startedAt) - startedAt,
      });
      step.counts[status] = count;
    }
  }
  // An Agent's step counts as running while its tool call waits for an operator.
  const open = waitsOf(store.db, run.id).clearSelect().select('stepKey').distinct().where('status', '=', 'waiting');
  for (const { stepKey } of await open.where('kind', '=', 'gate').execute()) {
    const step = steps.get(stepKey);
    if (step) step.status = 'waiting';
  }
  return steps;
}

export async function attemptAt({ store }: Service, run: RunRow, seq: number) {
  const row = await attemptsOf(store.db, run.id).selectAll().where('seq', '=', seq).executeTakeFirst();
  if (!row) throw new Refusal('not_found', `Run ${run.id} has no such attempt.`);
  const logs = effectsOf(store.db, run.id).select('log').where('attemptRef', '=', row.ref).where('log', 'is not', null);
  const effect = await logs.orderBy('startedAt', 'desc').limit(1).executeTakeFirst();
  return { ...attemptView(row), seq, log: decodeIfAny(effect?.log) };
}

/** A step's latest attempts together with the latest that stopped, which many items would otherwise bury. */
export async function stepHistory(service: Service, run: RunRow, stepKey: string, chosenSeq?: number) {
  const ofStep = attemptsOf(service.store.db, run.id).where('stepKey', '=', stepKey);
  const latest = ofStep.select(['seq', 'path', 'attempt', 'status']).orderBy('seq', 'desc').limit(listedAttempts);
  const rows = [...(await latest.execute()), ...(await latest.where('status', 'in', stopped).execute())];
  const attempts = [...new Map(rows.map((row) => [row.seq, row])).values()];
  const { total } = await ofStep.select(({ fn }) => fn.countAll<number>().as('total')).executeTakeFirstOrThrow();
  const cause = summaryOf(run).error?.path;
  const seq = chosenSeq ?? (attempts.find(({ path }) => path === cause) ?? attempts[0])?.seq;
  return { attempts, total, chosen: seq === undefined ? undefined : await attemptAt(service, run, seq) };
}
