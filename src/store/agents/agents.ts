import { randomUUID } from 'node:crypto';
import { newId } from '../ids.js';
import { decode, encode } from '../json-text.js';
import type { Db, Tx } from '../store.js';
import type { AgentDefinition, AgentRow } from './tables.js';

/** An Agent at its current revision. */
export type Agent = AgentRow & { definition: AgentDefinition };

export function prefixedId(prefix: 'agent' | 'brief' | 'workflow' | 'run' | 'session'): string {
  return `${prefix}_${randomUUID()}`;
}

/** By id or by handle. A disabled Agent gives up its handle to a newer one. */
export async function findAgent(db: Db, name: string): Promise<Agent | undefined> {
  const row = await db
    .selectFrom('agents')
    .innerJoin('agentRevisions', (join) =>
      join.onRef('agentId', '=', 'agents.id').onRef('agentRevisions.revision', '=', 'agents.revision'),
    )
    .selectAll('agents')
    .select('definition')
    .where((where) => where.or([where('id', '=', name), where('handle', '=', name)]))
    .orderBy('status')
    .orderBy('position', 'desc')
    .executeTakeFirst();
  return row && { ...row, definition: decode(row.definition) };
}

/** Adds an Agent, or the next revision of one. */
export async function putAgent(tx: Tx, definition: AgentDefinition, previous?: AgentRow): Promise<Agent> {
  const { handle, name, model } = definition;
  const current = { handle, name, model, revision: (previous?.revision ?? 0) + 1 };
  const first = { id: prefixedId('agent'), position: newId(), status: 'active' as const, createdAt: tx.now };
  const row = { ...(previous ?? first), ...current };
  if (previous) await tx.db.updateTable('agents').set(current).where('id', '=', row.id).execute();
  else await tx.db.insertInto('agents').values(row).execute();
  const revision = { agentId: row.id, revision: row.revision, createdAt: tx.now, definition: encode(definition) };
  await tx.db.insertInto('agentRevisions').values(revision).execute();
  return { ...row, definition };
}
