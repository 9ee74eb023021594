import type { Kysely } from 'kysely';
import { createIndexes, createTable, type Dialect } from './schema.js';

export async function sessions(db: Kysely<unknown>, dialect: Dialect): Promise<void> {
  await createTable(db, dialect)('sessions', ['id'], {
    id: 'text',
    runId: 'text',
    launchKey: 'text',
    agentId: 'text?',
    agentHandle: 'text?',
    modelKey: 'text',
    taskKey: 'text?',
    role: 'text',
    directory: 'text',
    worktreePath: 'text?',
    isReady: 'integer',
    createdAt: 'integer',
    worktree: 'text?',
    options: 'text',
  });
  await createIndexes(db, [
    { on: 'sessions', columns: ['runId', 'launchKey'], unique: true },
    { on: 'sessions', columns: ['taskKey', 'id'], whereSet: 'taskKey' },
    { on: 'sessions', columns: ['worktreePath'], whereSet: 'worktreePath' },
  ]);
}
