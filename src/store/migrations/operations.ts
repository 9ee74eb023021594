import type { Kysely } from 'kysely';
import { createIndexes, createTable, type Dialect } from './schema.js';

export async function operations(db: Kysely<unknown>, dialect: Dialect): Promise<void> {
  const table = createTable(db, dialect);

  await table('schedules', ['name'], {
    name: 'text',
    id: 'text',
    workflow: 'text',
    timing: 'text',
    cwd: 'text?',
    owner: 'text',
    paused: 'integer',
    createdAt: 'integer',
    tickedAt: 'integer',
    lastTick: 'text?',
    lastRunId: 'text?',
    inputs: 'text',
  });
  await table('notifications', ['id'], {
    id: 'text',
    runId: 'text?',
    schedule: 'text?',
    event: 'text',
    status: 'text',
    step: 'text?',
    category: 'text?',
    round: 'text?',
    attempts: 'integer',
    dueAt: 'integer',
  });

  await createIndexes(db, [
    { on: 'schedules', columns: ['id'], unique: true },
    { on: 'notifications', columns: ['dueAt'] },
    { on: 'notifications', columns: ['runId'] },
  ]);
}
