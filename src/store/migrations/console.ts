import type { Kysely } from 'kysely';
import { createTable, type Dialect } from './schema.js';

export async function consolePasses(db: Kysely<unknown>, dialect: Dialect): Promise<void> {
  await createTable(db, dialect)('consolePasses', ['hash'], {
    hash: 'text',
    kind: 'text',
    name: 'text',
    access: 'text',
    tokenHash: 'text?',
    expiresAt: 'integer',
  });
}
