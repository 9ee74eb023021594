import { existsSync } from 'node:fs';
import { join } from 'node:path';
import Database from 'better-sqlite3';

// SQLite is used for its file lock. The kernel drops that when the holder dies, however it dies, and children do not
// inherit it: so there is no stale lock to judge and no pid to trust.

const lockPath = (home: string) => join(home, 'service.lock');

/** Long enough for a process that was just killed to be torn down. */
const patienceMs = 1000;

/** A database that is garbage-collected lets go of its lock. */
const held: Database.Database[] = [];

function succeeds(database: Database.Database, sql: string): boolean {
  try {
    database.exec(sql);
    return true;
  } catch (error) {
    if (error instanceof Database.SqliteError && error.code === 'SQLITE_BUSY') return false;
    throw error;
  }
}

/** Takes the lock for the rest of this process's life. False if another process has it. */
export function lockHome(home: string): boolean {
  const database = new Database(lockPath(home), { timeout: patienceMs });
  const locked = succeeds(database, 'PRAGMA journal_mode = MEMORY; BEGIN EXCLUSIVE');
  if (locked) held.push(database);
  else database.close();
  return locked;
}

export function isHomeLocked(home: string): boolean {
  if (!existsSync(lockPath(home))) return false;
  const database = new Database(lockPath(home), { readonly: true, timeout: 0 });
  try {
    return !succeeds(database, 'PRAGMA schema_version');
  } finally {
    database.close();
  }
}
