import { setImmediate } from 'node:timers/promises';
import Sqlite from 'better-sqlite3';
import { Kysely, SqliteDialect } from 'kysely';
import { LRUCache } from 'lru-cache';
import type { Database, Db } from './store.js';
import type { Tables } from './tables.js';

export function openSqlite(file: string): Database {
  const connection = new Sqlite(file, { timeout: 10_000 });
  connection.pragma('journal_mode = WAL');
  connection.pragma('synchronous = FULL');
  const statements = new LRUCache<string, Sqlite.Statement>({
    max: 500,
    memoMethod: (text) => connection.prepare(text),
  });
  const database = { prepare: (text: string) => statements.memo(text), close: () => connection.close() };
  const db = new Kysely<Tables>({ dialect: new SqliteDialect({ database }) });
  const nothing = async () => {};
  return {
    dialect: 'sqlite',
    db,
    transact: groupCommits(db, connection, (text) => statements.memo(text).run()),
    lock: nothing,
    announce: nothing,
    listen: nothing,
    close: () => db.destroy(),
  };
}

type Job = { work(db: Db): Promise<unknown>; resolve(value: unknown): void; reject(reason: unknown): void };

/** Writes that arrive together share one transaction, and so one fsync. Each still fails or succeeds alone. */
function groupCommits(db: Db, connection: Sqlite.Database, run: (statement: string) => void): Database['transact'] {
  let waiting: Job[] = [];

  async function commit(jobs: Job[], inner: Db): Promise<(() => void)[]> {
    const settlements: (() => void)[] = [];
    // A deferred transaction that meets another process's write fails at once, where an immediate one waits.
    run('begin immediate');
    try {
      for (const job of jobs) {
        run('savepoint job');
        try {
          const value = await job.work(inner);
          settlements.push(() => job.resolve(value));
        } catch (error) {
          // On a full disk SQLite has already rolled back the whole group.
          if (!connection.inTransaction) throw error;
          run('rollback to job');
          settlements.push(() => job.reject(error));
        }
        run('release job');
      }
      run('commit');
      return settlements;
    } finally {
      if (connection.inTransaction) run('rollback');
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
