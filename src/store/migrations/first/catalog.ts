import type { Kysely } from 'kysely';
import { createIndexes, createTable, type Dialect } from '../schema.js';

export async function catalog(db: Kysely<unknown>, dialect: Dialect): Promise<void> {
  const table = createTable(db, dialect);

  await table('revisions', ['id'], {
    id: 'text',
    contentHash: 'text',
    format: 'text',
    savedAt: 'integer?',
    definition: 'text',
    plan: 'text',
  });
  await table('definitions', ['workflowKey', 'version'], {
    workflowKey: 'text',
    version: 'text',
    revisionId: 'text',
    contentHash: 'text',
    format: 'text',
    name: 'text',
    description: 'text?',
    calls: 'text',
    packKey: 'text?',
    capabilityKey: 'text?',
    sourceRelpath: 'text?',
    managedBy: 'text',
    lifecycleStatus: 'text',
    createdAt: 'integer',
    updatedAt: 'integer',
  });
  await table('userTools', ['contentHash'], {
    contentHash: 'text',
    id: 'text',
    revision: 'text',
    createdAt: 'integer',
    tool: 'text',
  });

  await createIndexes(db, [
    { on: 'revisions', columns: ['contentHash'] },
    { on: 'userTools', columns: ['id', 'revision'] },
  ]);
}
