import { type Kysely, sql } from 'kysely';
import { first } from './first/index.js';
import type { Dialect } from './schema.js';

/** Append only, and never change one: a store's version is the number of these that it has had. */
const migrations = [first];

/** Call it in a transaction that holds the migration lock. A guest sets up an empty store, and upgrades none. */
export async function migrate<Tables>(typed: Kysely<Tables>, dialect: Dialect, isGuest: boolean): Promise<void> {
  const db = typed as Kysely<unknown>;
  await sql`create table if not exists migrations (version integer primary key)`.execute(db);
  const { rows } = await sql<{ version: number | null }>`select max(version) as version from migrations`.execute(db);
  const version = rows[0]?.version ?? 0;
  if (version > migrations.length) {
    const known = `this Holdfast knows only version ${migrations.length}`;
    throw new Error(`The store has schema version ${version}, and ${known}. Upgrade Holdfast.`);
  }
  if (isGuest && version > 0 && version < migrations.length) {
    const needed = `this command needs version ${migrations.length}`;
    throw new Error(`The store has schema version ${version}, and ${needed}. Upgrade the service first.`);
  }
  for (const [index, migration] of migrations.entries()) {
    if (index < version) continue;
    await migration(db, dialect);
    await sql`insert into migrations (version) values (${index + 1})`.execute(db);
  }
}
