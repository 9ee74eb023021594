import Sqlite from 'better-sqlite3';

/** `pg` gives plain errors for a lost connection, so they are known only by where they came from. */
const noted = new WeakSet<Error>();

export function noteStoreFault(error: unknown): unknown {
  if (error instanceof Error) noted.add(error);
  return error;
}

/** Whether the database failed, and not the work that was using it. */
export function isStoreFault(error: unknown): boolean {
  return error instanceof Sqlite.SqliteError || (error instanceof Error && noted.has(error));
}
