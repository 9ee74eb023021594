import { join } from 'node:path';
import Sqlite from 'better-sqlite3';
import { Kysely, PostgresDialect, SqliteDialect } from 'kysely';
import pg from 'pg';
import type { TestService } from './service.js';

/** The tables of the service's store in which some row holds one of the texts. */
export async function tablesMentioning(service: TestService, ...texts: string[]): Promise<string[]> {
  const connectionString = service.env.HOLDFAST_DATABASE_URL;
  const dialect = connectionString
    ? new PostgresDialect({ pool: new pg.Pool({ connectionString }) })
    : new SqliteDialect({ database: new Sqlite(join(service.home, 'holdfast.db'), { readonly: true }) });
  const db = new Kysely<Record<string, Record<string, unknown>>>({ dialect });
  try {
    const tables = [];
    for (const { name } of await db.introspection.getTables()) {
      const cells = (await db.selectFrom(name).selectAll().execute()).flatMap(Object.values).map(String);
      if (cells.some((cell) => texts.some((text) => cell.includes(text)))) tables.push(name);
    }
    return tables;
  } finally {
    await db.destroy();
  }
}
