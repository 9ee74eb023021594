import { agentRunsOf } from '../agents/agent-runs.js';
import type { Db, Tx } from '../store.js';
import type { SessionRow } from './tables.js';

export function findSession(db: Db, id: string): Promise<SessionRow | undefined> {
  return db.selectFrom('sessions').selectAll().where('id', '=', id).executeTakeFirst();
}

/** The turn under way, then those in the queue. */
export function openTurnsOf(db: Db, sessionId: string) {
  return agentRunsOf(db).where('conversationId', '=', sessionId).where('endedAt', 'is', null).orderBy('seq').execute();
}

/** Deletes a session with its conversation. False if it has a turn open. */
export async function deleteIdleSession(tx: Tx, sessionId: string): Promise<boolean> {
  await tx.lock(sessionId);
  if ((await openTurnsOf(tx.db, sessionId)).length > 0) return false;
  const turns = tx.db.selectFrom('agentRuns').select('id').where('conversationId', '=', sessionId);
  await tx.db.deleteFrom('transcripts').where('agentRunId', 'in', turns).execute();
  await tx.db.deleteFrom('agentRuns').where('conversationId', '=', sessionId).execute();
  await tx.db.deleteFrom('sessions').where('id', '=', sessionId).execute();
  return true;
}

/** Deletes the agent runs of these runs. A session's turns stay with the session, and none of them stays open. */
export async function deleteAgentRuns({ db, now }: Tx, runIds: string[]): Promise<void> {
  const all = db.selectFrom('agentRuns').select('id').where('runId', 'in', runIds);
  const own = all.where('purpose', 'not in', ['session', 'detached']);
  await db.deleteFrom('transcripts').where('agentRunId', 'in', own).execute();
  await db.deleteFrom('agentRuns').where('id', 'in', own).execute();
  const open = db.updateTable('agentRuns').where('runId', 'in', runIds).where('endedAt', 'is', null);
  await open.set({ status: 'failed' }).where('status', '!=', 'completed').execute();
  await open.set({ endedAt: now }).execute();
}
