import { setImmediate } from 'node:timers/promises';
import Sqlite from 'better-sqlite3';
import { Kysely, SqliteDialect, sql } from 'kysely';
import { LRUCache } from 'lru-cache';
import type { Database, Db } from './store.js';
import type { Tables } from './tables.js';

export function openSqlite(file: string): Database {
  const connection = new Sqlite(file, { timeout: 10_000 });
  connection.pragma('journal_mode = WAL');
  connection.pragma('synchronous = FULL');
  const statements = new LRUCache<string, Sqlite.Statement>({
    max: 500,
    // A deferred transaction that meets another process's write fails at once, where an immediate one waits.
    memoMethod: (text) => connection.prepare(text === 'begin' ? 'begin immediate' : text),
  });
  const database = { prepare: (text: string) => statements.memo(text), close: () => connection.close() };
  const db = new Kysely<Tables>({ dialect: new SqliteDialect({ database }) });
  const nothing = async () => {};
  return {
    dialect: 'sqlite',
    db,
    transact: groupCommits(db, connection),
    lock: nothing,
    announce: nothing,
    listen: nothing,
    close: () => db.destroy(),
  };
}

type Job = { work(db: Db): Promise<unknown>; resolve(value: unknown): void; reject(reason: unknown): void };

/** Writes that arrive together share one transaction, and so one fsync. Each still fails or succeeds alone. */
function groupCommits(db: Db, connection: Sqlite.Database): Database['transact'] {
  let waiting: Job[] = [];

  async function commit(jobs: Job[], inner: Db): Promise<(() => void)[]> {
    const settlements: (() => void)[] = [];
    await sql`begin`.execute(inner);
    try {
      for (const job of jobs) {
        await sql`savepoint job`.execute(inner);
        try {
          const value = await job.work(inner);
          settlements.push(() => job.resolve(value));
        } catch (error) {
          // On a full disk SQLite has already rolled back the whole group.
          if (!connection.inTransaction) throw error;
          await sql`rollback to job`.execute(inner);
          settlements.push(() => job.reject(error));
        }
        await sql`release job`.execute(inner);
      }
      await sql`commit`.execute(inner);
      return settlements;
    } finally {
      if (connection.inTransaction) await sql`rollback`.execute(inner);
    }
  }

  async function flush(): Promise<void> {
    await setImmediate();
    const jobs = waiting;
    waiting = [];
    try {
      for (const settle of await db.connection().execute((inner) => commit(jobs, inner))) settle();
    } catch (error) {
      for (const job of jobs) job.reject(error);
    }
  }

  return <T>(work: (db: Db) => Promise<T>) =>
    new Promise<T>((resolve, reject) => {
      if (waiting.push({ work, resolve, reject }) === 1) void flush();
    });
}
