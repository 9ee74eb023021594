import { listSessions } from '../../activities/sessions/session-tool.js';
import { findRun } from '../../store/runs.js';
import type { Service } from '../service.js';

/** Newest first. A session whose run has been deleted has no `runUlid`. */
export async function sessionOverview({ store: { db } }: Service, page: { limit: number; before?: string }) {
  const { sessions, hasMore } = await listSessions(db, page);
  const shown = sessions.map(async (session) => ({
    ...session,
    runUlid: (await findRun(db, session.runUlid))?.id ?? null,
  }));
  return { sessions: await Promise.all(shown), hasMore };
}
