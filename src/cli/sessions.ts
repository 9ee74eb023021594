import type { SessionCleanUp } from '../service/sessions/deletion.js';
import type { sessionOverview } from '../service/sessions/listing.js';
import { admin } from './service-calls.js';
import { printTable } from './table.js';
import { note, print, printJson } from './terminal.js';

export async function listSessions({ json, ...page }: { json?: boolean; limit: number; before?: string }) {
  const { sessions, hasMore } = await admin<Awaited<ReturnType<typeof sessionOverview>>>('list_sessions', page);
  if (json) return printJson({ sessions, hasMore });
  if (sessions.length === 0) return print('No sessions.');
  printTable(
    ['SESSION', 'AGENT', 'STATUS', 'RUN', 'DIRECTORY'],
    sessions.map(({ sessionUlid, agentHandle, status, runUlid, directory }) => [
      sessionUlid,
      agentHandle,
      status,
      runUlid ?? 'deleted',
      directory,
    ]),
  );
  if (hasMore) note(`There are older ones: add --before ${sessions.at(-1)?.sessionUlid}.`);
}

export async function deleteSession(sessionUlid: string, { json }: { json?: boolean }): Promise<void> {
  const { deletedSessions, removedWorktrees, keptWorktrees } = await admin<SessionCleanUp>('delete_session', {
    sessionUlid,
  });
  if (json) return printJson({ deletedSessions, removedWorktrees, keptWorktrees });
  print(`Deleted session ${sessionUlid}${removedWorktrees.length > 0 ? ' and its worktree' : ''}.`);
  for (const { path, reason } of keptWorktrees) print(`Kept the worktree ${path}: ${reason}`);
}
