import { removeIfClean } from '../../activities/sessions/worktrees.js';
import { audit } from '../../store/events.js';
import { decodeIfAny } from '../../store/json-text.js';
import { deleteIdleSession, findSession } from '../../store/sessions/sessions.js';
import type { SessionRow } from '../../store/sessions/tables.js';
import { inChunks, type Store } from '../../store/store.js';
import { Refusal } from '../refusal.js';
import type { Request } from '../requests.js';
import type { Service } from '../service.js';

export type SessionCleanUp = {
  deletedSessions: string[];
  /** Those in which another run has a turn open. */
  keptSessions: string[];
  removedWorktrees: string[];
  keptWorktrees: { path: string; reason: string }[];
};

/** Deletes the sessions that these runs launched, and their clean worktrees. Give it the ids from `deleteRun`. */
export async function deleteSessionsOf({ store }: Service, runIds: string[]): Promise<SessionCleanUp> {
  const sessions = store.db.selectFrom('sessions').select(['id', 'worktree']).orderBy('id');
  const pages = await Promise.all(inChunks(runIds).map((ids) => sessions.where('runId', 'in', ids).execute()));
  return deleteSessions(store, pages.flat());
}

/** For a session that has outlived its run, or need not wait for it. */
export async function deleteSession({ store }: Service, { caller }: Request, id: string): Promise<SessionCleanUp> {
  const session = await findSession(store.db, id);
  if (!session) throw new Refusal('not_found', `There is no session ${id}. List them with \`holdfast session list\`.`);
  const done = await deleteSessions(store, [session]);
  if (done.keptSessions.length > 0)
    throw new Refusal('session_busy', `The session ${id} has a turn open. Wait for it, or cancel its run.`);
  await store.write((tx) => audit(tx, caller.name, 'delete_session', id));
  return done;
}

/** Retention takes a session together with the last run that launched it or sent it a turn. */
export async function expireSessionsOf({ store, log }: Service, deletedRunIds: string[]): Promise<void> {
  const { db } = store;
  for (const ids of inChunks(deletedRunIds)) {
    const sentTo = db.selectFrom('agentRuns').select('conversationId').where('runId', 'in', ids);
    const unused = await db
      .selectFrom('sessions')
      .select(['id', 'worktree'])
      .where((where) => where.or([where('runId', 'in', ids), where('id', 'in', sentTo)]))
      .where(({ not, exists, selectFrom }) => {
        const runs = selectFrom('runs').select('runs.id');
        const launcher = runs.whereRef('runs.id', '=', 'sessions.runId');
        const turns = runs.innerJoin('agentRuns', 'agentRuns.runId', 'runs.id');
        return not(exists(launcher)).and(not(exists(turns.whereRef('conversationId', '=', 'sessions.id'))));
      })
      .execute();
    for (const kept of (await deleteSessions(store, unused)).keptWorktrees) log.info(kept, 'A worktree was kept.');
  }
}

async function deleteSessions(store: Store, sessions: Pick<SessionRow, 'id' | 'worktree'>[]): Promise<SessionCleanUp> {
  const done: SessionCleanUp = { deletedSessions: [], keptSessions: [], removedWorktrees: [], keptWorktrees: [] };
  for (const { id } of sessions) {
    const isDeleted = await store.write((tx) => deleteIdleSession(tx, id));
    (isDeleted ? done.deletedSessions : done.keptSessions).push(id);
  }
  const worktrees = sessions.flatMap(({ worktree }) => decodeIfAny(worktree) ?? []);
  for (const [path, worktree] of new Map(worktrees.map((worktree) => [worktree.path, worktree]))) {
    const user = await store.db
      .selectFrom('sessions')
      .select('id')
      .where('worktreePath', '=', path)
      .limit(1)
      .executeTakeFirst();
    const reason = user ? `The session ${user.id} still uses it.` : await removeIfClean(worktree);
    if (reason) done.keptWorktrees.push({ path, reason });
    else done.removedWorktrees.push(path);
  }
  return done;
}
