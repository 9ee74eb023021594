import { findSession } from '../../store/sessions/sessions.js';
import { Refusal } from '../refusal.js';
import type { Service } from '../service.js';

/** Where a session works, which is where the paths of a gate's documents start. */
export async function sessionDirectory({ store }: Service, sessionUlid: string): Promise<string> {
  const session = await findSession(store.db, sessionUlid);
  if (!session) throw new Refusal('not_found', `There is no session "${sessionUlid}". It may have been deleted.`);
  return session.directory;
}
