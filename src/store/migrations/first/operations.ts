import type { Kysely } from 'kysely';
import { createIndexes, createTable, type Dialect } from '../schema.js';

export async function operations(db: Kysely<unknown>, dialect: Dialect): Promise<void> {
  const table = createTable(db, dialect);

  await table('installation', ['name'], { name: 'text', value: 'text' });
  await table('audit', ['id'], {
    id: 'text',
    at: 'integer',
    actor: 'text',
    action: 'text',
    target: 'text',
    reason: 'text?',
  });
  await table('tokens', ['name'], { name: 'text', hash: 'text', access: 'text', createdAt: 'integer' });
  await table('consolePasses', ['hash'], {
    hash: 'text',
    kind: 'text',
    name: 'text',
    access: 'text',
    tokenHash: 'text?',
    expiresAt: 'integer',
  });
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
    { on: 'tokens', columns: ['hash'], unique: true },
    { on: 'schedules', columns: ['id'], unique: true },
    { on: 'notifications', columns: ['dueAt'] },
    { on: 'notifications', columns: ['runId'] },
  ]);
}
