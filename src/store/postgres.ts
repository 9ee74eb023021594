import { Kysely, PostgresDialect, PostgresQueryCompiler, sql } from 'kysely';
import pg from 'pg';
import { noteStoreFault } from './faults.js';
import type { Database, Db } from './store.js';
import type { Tables } from './tables.js';

const channel = 'holdfast_runs';
const deadlockDetected = '40P01';
const deadlockRetries = 3;

// PostgreSQL refuses a NUL in text, and SQLite does not. It travels as \x01\x01, and \x01 as \x01\x02, which sorts alike.
const escapeNul = (text: string) => text.replaceAll('\x01', '\x01\x02').replaceAll('\0', '\x01\x01');
const unescapeNul = (text: string) => text.replaceAll('\x01\x01', '\0').replaceAll('\x01\x02', '\x01');

class EscapingCompiler extends PostgresQueryCompiler {
  protected override addParameter(value: unknown): void {
    super.addParameter(typeof value === 'string' ? escapeNul(value) : value);
  }
}

class EscapingDialect extends PostgresDialect {
  override createQueryCompiler() {
    return new EscapingCompiler();
  }
}

/** Connects once, so that a wrong address or password is named as the store's. The URL may hold the password. */
async function checkDatabase(pool: pg.Pool): Promise<void> {
  const where = 'The PostgreSQL database of HOLDFAST_DATABASE_URL';
  const { rows } = await pool.query<{ server_encoding: string }>('show server_encoding').catch((error) => {
    throw new Error(`${where} cannot be opened: ${error.message || error.code}`);
  });
  const encoding = rows[0]?.server_encoding;
  if (encoding !== 'UTF8') throw new Error(`${where} has the encoding ${encoding}. Create it with ENCODING 'UTF8'.`);
}

export async function openPostgres(url: string, onError: (error: Error) => void): Promise<Database> {
  const types = new pg.TypeOverrides();
  // Times and counts stay far below 2^53.
  types.setTypeParser(pg.types.builtins.INT8, Number);
  types.setTypeParser(pg.types.builtins.NUMERIC, Number);
  types.setTypeParser(pg.types.builtins.TEXT, unescapeNul);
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
  await checkDatabase(pool).catch(async (error) => {
    await pool.end();
    throw error;
  });
  const connect = () => pool.connect().catch((error) => Promise.reject(noteStoreFault(error)));
  const db = new Kysely<Tables>({
    dialect: new EscapingDialect({ pool: { connect, end: () => pool.end(), options: pool.options } }),
    log: (event) => void (event.level === 'error' && noteStoreFault(event.error)),
  });
  let listener: pg.Client | undefined;
  let closed = false;

  /** A sweep over many runs can meet a writer that takes the same rows in another order. The loser starts over. */
  async function transact<T>(work: (db: Db) => Promise<T>): Promise<T> {
    for (let retries = 0; ; retries++) {
      try {
        return await db.transaction().execute(work);
      } catch (error) {
        const isDeadlock = error instanceof pg.DatabaseError && error.code === deadlockDetected;
        if (!isDeadlock || retries === deadlockRetries) throw error;
      }
    }
  }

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
    transact,
    async lock(inner, name, mode) {
      const take = mode === 'shared' ? sql`pg_advisory_xact_lock_shared` : sql`pg_advisory_xact_lock`;
      await sql`select ${take}(hashtextextended(${name}, 0))`.execute(inner);
    },
    announce: async (inner, rootId) => void (await sql`select pg_notify(${channel}, ${rootId})`.execute(inner)),
    listen,
    async close() {
      closed = true;
      await Promise.all([listener?.end(), db.destroy()]);
    },
  };
}
