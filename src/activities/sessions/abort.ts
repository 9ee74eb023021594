import { setTimeout as delay } from 'node:timers/promises';
import type { EffectResult } from '../../interpreter/effect.js';
import type { StepError } from '../../interpreter/failure.js';
import type { AgentRunStanding } from '../../store/agents/agent-runs.js';
import { effectsOf, requestStop } from '../../store/journal.js';
import { decode, encode } from '../../store/json-text.js';
import { lockRun } from '../../store/runs.js';
import { openTurnsOf } from '../../store/sessions/sessions.js';
import type { Db, Store, Tx } from '../../store/store.js';
import { cancelWaitsOfAttempt } from '../../store/waits.js';

const lookAgainMs = 50;

/** Fails the session's open turns, and waits until their work has stopped. Gives how many there were. */
export async function abortTurns(store: Store, sessionId: string, message: string, signal: AbortSignal) {
  const error: StepError = { category: 'session_aborted', message, retry: 'manual' };
  // The queue goes first, or its head would start in place of the turn under way.
  const turns = (await openTurnsOf(store.db, sessionId)).reverse();
  for (const turn of turns) await store.write((tx) => abortTurn(tx, turn, error));
  for (const turn of turns) {
    while (await isAtWork(store.db, turn)) await delay(lookAgainMs, undefined, { signal });
  }
  return turns.length;
}

async function isAtWork(db: Db, turn: AgentRunStanding): Promise<boolean> {
  const stillOpen = await openTurnsOf(db, turn.conversationId);
  return stillOpen.some(({ id }) => id === turn.id) || (await runningEffects(db, turn)).length > 0;
}

/** Whatever the turn is doing, its step hears of it: from its effect, from its approval, or at its next look. */
async function abortTurn(tx: Tx, turn: AgentRunStanding, error: StepError): Promise<void> {
  const run = await lockRun(tx, turn.runId);
  const result: EffectResult = { status: 'failed', error };
  const update = tx.db.updateTable('agentRuns').set((row) => ({
    status: 'failed',
    endedAt: turn.purpose === 'detached' ? null : tx.now,
    version: row('version', '+', 1),
    progress: encode({ ...decode(turn.progress), awaiting: undefined, error }),
    receipt: encode({ ref: '', result }),
  }));
  const unfinished = update.where('id', '=', turn.id).where('status', 'in', ['queued', 'running']);
  const { numUpdatedRows } = await unfinished.executeTakeFirst();
  if (!run || !numUpdatedRows) return;
  for (const { ref } of await runningEffects(tx.db, turn)) await requestStop(tx, { runId: run.id, ref }, error);
  if (turn.attemptRef) await cancelWaitsOfAttempt(tx, run.id, turn.attemptRef, error);
}

function runningEffects(db: Db, { runId, attemptRef }: AgentRunStanding) {
  return effectsOf(db, runId).select('ref').where('attemptRef', '=', attemptRef).where('result', 'is', null).execute();
}
