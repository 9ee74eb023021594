import { Kysely, PostgresDialect, sql } from 'kysely';
import pg from 'pg';
import type { Database } from './store.js';
import type { Tables } from './tables.js';

const channel = 'holdfast_runs';

export function openPostgres(url: string, onError: (error: Error) => void): Database {
  const types = new pg.TypeOverrides();
  // Times and counts stay far below 2^53.
  types.setTypeParser(pg.types.builtins.INT8, Number);
  types.setTypeParser(pg.types.builtins.NUMERIC, Number);
  const options = {
    connectionString: url,
    types,
    keepAlive: true,
    connectionTimeoutMillis: 10_000,
    // A frozen process must not hold a run's lock for ever.
    idle_in_transaction_session_timeout: 15_000,
  };
  const pool = new pg.Pool({ ...options, max: 16 });
  // Without listeners, a dropped connection would end the process. The query that used it fails by itself.
  pool.on('error', onError).on('connect', (client) => client.on('error', () => {}));
  const db = new Kysely<Tables>({ dialect: new PostgresDialect({ pool }) });
  let listener: pg.Client | undefined;
  let closed = false;

  function listen(onChange: (rootId: string) => void): void {
    if (closed) return;
    const client = new pg.Client(options);
    listener = client;
    client.on('notification', ({ payload }) => payload && onChange(payload)).on('error', onError);
    client.once('end', () => setTimeout(listen, 1000, onChange).unref());
    client
      .connect()
      .then(() => client.query(`listen ${channel}`))
      .catch(() => client.end());
  }

  return {
    dialect: 'postgres',
    db,
    transact: (work) => db.transaction().execute(work),
    lock: async (inner, name) =>
      void (await sql`select pg_advisory_xact_lock(hashtextextended(${name}, 0))`.execute(inner)),
    announce: async (inner, rootId) => void (await sql`select pg_notify(${channel}, ${rootId})`.execute(inner)),
    listen,
    async close() {
      closed = true;
      await Promise.all([listener?.end(), db.destroy()]);
    },
  };
}
