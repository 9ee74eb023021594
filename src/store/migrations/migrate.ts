import { type Kysely, sql } from 'kysely';
import { agents } from './agents.js';
import { consolePasses } from './console.js';
import { first } from './first.js';
import { operations } from './operations.js';
import type { Dialect } from './schema.js';
import { sessions } from './sessions.js';

/** Append only: a store's version is the number of these that it has had. */
const migrations = [first, agents, consolePasses, operations, sessions];

/** Call it in a transaction that holds the migration lock. */
export async function migrate<Tables>(typed: Kysely<Tables>, dialect: Dialect): Promise<void> {
  const db = typed as Kysely<unknown>;
  await sql`create table if not exists migrations (version integer primary key)`.execute(db);
  const { rows } = await sql<{ version: number | null }>`select max(version) as version from migrations`.execute(db);
  const version = rows[0]?.version ?? 0;
  if (version > migrations.length) {
    const known = `this Holdfast knows only version ${migrations.length}`;
    throw new Error(`The store has schema version ${version}, and ${known}. Upgrade Holdfast.`);
  }
  for (const [index, migration] of migrations.entries()) {
    if (index < version) continue;
    await migration(db, dialect);
    await sql`insert into migrations (version) values (${index + 1})`.execute(db);
  }
}
