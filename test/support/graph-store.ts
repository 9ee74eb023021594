import { join } from 'node:path';
import Sqlite from 'better-sqlite3';
import { Kysely, PostgresDialect, SqliteDialect } from 'kysely';
import pg from 'pg';
import type { TestService } from './service.js';

type Db = Kysely<Record<string, Record<string, unknown>>>;

function withStore<T>(service: TestService, use: (db: Db) => Promise<T>): Promise<T> {
  const connectionString = service.env.HOLDFAST_DATABASE_URL;
  const dialect = connectionString
    ? new PostgresDialect({ pool: new pg.Pool({ connectionString }) })
    : new SqliteDialect({ database: new Sqlite(join(service.home, 'holdfast.db')) });
  const db: Db = new Kysely({ dialect });
  return use(db).finally(() => db.destroy());
}

/** The tables of the service's store in which some row holds one of the texts. */
export function tablesMentioning(service: TestService, ...texts: string[]): Promise<string[]> {
  return withStore(service, async (db) => {
    const tables = [];
    for (const { name } of await db.introspection.getTables()) {
      const cells = (await db.selectFrom(name).selectAll().execute()).flatMap(Object.values).map(String);
      if (cells.some((cell) => texts.some((text) => cell.includes(text)))) tables.push(name);
    }
    return tables;
  });
}

/** The size of the state from which a failed run would be retried. */
export async function storedStateChars(service: TestService, runId: string): Promise<number> {
  const values = (db: Db) => db.selectFrom('runValues').select('state').where('runId', '=', runId);
  return ((await withStore(service, (db) => values(db).executeTakeFirstOrThrow())).state as string).length;
}

export async function backdateEnd(service: TestService, runId: string, endedAt: number): Promise<void> {
  await withStore(service, (db) => db.updateTable('runs').set({ endedAt }).where('id', '=', runId).execute());
}

export async function hasPayloads(service: TestService, runId: string): Promise<boolean> {
  const blobs = (db: Db) => db.selectFrom('blobs').select('hash').where('runId', '=', runId).execute();
  return (await withStore(service, blobs)).length > 0;
}
