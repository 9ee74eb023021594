import { removeIfClean } from '../../activities/sessions/worktrees.js';
import { decodeIfAny } from '../../store/json-text.js';
import { deleteIdleSession } from '../../store/sessions/sessions.js';
import { inChunks } from '../../store/store.js';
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
  const done: SessionCleanUp = { deletedSessions: [], keptSessions: [], removedWorktrees: [], keptWorktrees: [] };
  const sessions = store.db.selectFrom('sessions').select(['id', 'worktree']).orderBy('id');
  const pages = await Promise.all(inChunks(runIds).map((ids) => sessions.where('runId', 'in', ids).execute()));
  const launched = pages.flat();
  for (const { id } of launched) {
    const isDeleted = await store.write((tx) => deleteIdleSession(tx, id));
    (isDeleted ? done.deletedSessions : done.keptSessions).push(id);
  }
  const worktrees = launched.flatMap(({ worktree }) => decodeIfAny(worktree) ?? []);
  for (const [path, worktree] of new Map(worktrees.map((worktree) => [worktree.path, worktree]))) {
    const user = await sessions.where('worktreePath', '=', path).limit(1).executeTakeFirst();
    const reason = user ? `The session ${user.id} still uses it.` : await removeIfClean(worktree);
    if (reason) done.keptWorktrees.push({ path, reason });
    else done.removedWorktrees.push(path);
  }
  return done;
}
