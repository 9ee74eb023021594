import type { Attempt } from '../interpreter/protocol.js';
import type { RunError } from '../interpreter/state.js';
import { appendEvents, type NewEvent } from './events.js';
import { encodeIfAny } from './json-text.js';
import { type Db, inChunks, type Tx } from './store.js';
import type { AttemptRow, RunRow } from './tables.js';

/** Stores reports of attempts, with an event for each. A repeated report never reopens an attempt that has ended. */
export async function recordAttempts(tx: Tx, run: RunRow, reports: Attempt[]): Promise<void> {
  if (reports.length === 0) return;
  const firstSeq = await appendEvents(tx, run, reports.map(eventOf));
  const rows = new Map<string, AttemptRow>();
  for (const [
    index,
    { attemptRef: ref, input, output, error, meta, evidence, endedAt, ...plain },
  ] of reports.entries()) {
    const started = rows.get(ref);
    rows.set(ref, {
      ...plain,
      runId: run.id,
      ref,
      seq: started?.seq ?? firstSeq + index,
      endedAt: endedAt ?? null,
      input: started?.input ?? encodeIfAny(input),
      output: encodeIfAny(output),
      error: encodeIfAny(error),
      meta: encodeIfAny(meta),
      evidence: encodeIfAny(evidence),
    });
  }
  const outcome = ['status', 'endedAt', 'output', 'error', 'meta', 'evidence'] as const;
  for (const chunk of inChunks([...rows.values()])) {
    await tx.db
      .insertInto('attempts')
      .values(chunk)
      .onConflict((conflict) =>
        conflict
          .columns(['runId', 'ref'])
          .doUpdateSet(({ ref }) => Object.fromEntries(outcome.map((column) => [column, ref(`excluded.${column}`)])))
          .where('excluded.endedAt', 'is not', null),
      )
      .execute();
  }
}

function eventOf({ status, stepKey, path, attempt, attemptRef, startedAt, endedAt, error }: Attempt): NewEvent {
  const type = endedAt === undefined ? 'step_started' : `step_${status}`;
  const logged = { step: path, attempt, category: error?.category };
  return { type, identity: attemptRef, at: endedAt ?? startedAt, stepKey, attemptRef, logged };
}

export function attemptsOf(db: Db, runId: string) {
  return db.selectFrom('attempts').where('runId', '=', runId);
}

/** The latest attempt of a step, named by its id or by its path. */
export function latestAttempt(db: Db, runId: string, step: string): Promise<AttemptRow | undefined> {
  return attemptsOf(db, runId)
    .selectAll()
    .where((where) => where.or([where('stepKey', '=', step), where('path', '=', step)]))
    .orderBy('seq', 'desc')
    .limit(1)
    .executeTakeFirst();
}

/** The attempt in which an error arose. Its path will not do: an item of a `forEach` has no attempt of its own. */
export async function attemptOfError(db: Db, runId: string, error?: RunError): Promise<AttemptRow | undefined> {
  if (error?.attemptRef === undefined) return undefined;
  return attemptsOf(db, runId).selectAll().where('ref', '=', error.attemptRef).executeTakeFirst();
}
