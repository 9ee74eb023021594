import { type Expression, type SqlBool, sql } from 'kysely';
import { encodeTime } from 'ulid';
import type { RunStatus } from '../interpreter/state.js';
import type { Db, Store } from './store.js';
import type { RunRow } from './tables.js';

const exactColumns = [
  'workflowKey',
  'taskKey',
  'projectKey',
  'contextRef',
  'parentId',
  'rootId',
  'category',
  'family',
] as const;

export type RunFilter = { [Column in (typeof exactColumns)[number]]?: NonNullable<RunRow[Column]> } & {
  statuses?: RunStatus[];
  rootOnly?: boolean;
  /** Part of the id, key, name, task or context, in any case. */
  query?: string;
  createdSince?: number;
  /** In its present status since before this time. */
  idleSince?: number;
  dismissed?: boolean;
};

/** In any case. The databases' own `upper` can be relied on only for ASCII, so the text's other letters are replaced. */
export function containsText(columns: string[], text: string): Expression<SqlBool> {
  const pattern = `%${text.toUpperCase().replace(/[\\%_]/g, '\\$&')}%`;
  const letters = new Set(`${text}${text.toLowerCase()}`.match(/(?![a-z])\p{Ll}/gu));
  const folded = (column: string) =>
    [...letters].reduce(
      (inner, letter) => sql`replace(${inner}, ${letter}, ${letter.toUpperCase()})`,
      sql`upper(${sql.ref(column)})`,
    );
  const tests = columns.map((column) => sql`${folded(column)} like ${pattern} escape '\\'`);
  return sql`(${sql.join(tests, sql` or `)})`;
}

export function matchingRuns(db: Db, filter: RunFilter) {
  let runs = db.selectFrom('runs');
  for (const column of exactColumns) {
    const value = filter[column];
    if (value !== undefined) runs = runs.where(column, '=', value);
  }
  const { statuses, rootOnly, query, createdSince, idleSince, dismissed } = filter;
  if (statuses) runs = runs.where('status', 'in', statuses);
  // Offered the index of parents, SQLite would walk every root run in search of a rare status.
  if (rootOnly) runs = statuses ? runs.where('depth', '=', 0) : runs.where('parentId', 'is', null);
  if (query) runs = runs.where(containsText(['id', 'workflowKey', 'name', 'taskKey', 'contextRef'], query));
  // An id begins with a time just after `createdAt`, so a bound on it spares a walk through every run.
  const idAt = (time: number) => encodeTime(Math.max(1, Math.floor(time)));
  if (createdSince !== undefined)
    runs = runs.where('createdAt', '>=', createdSince).where('id', '>=', idAt(createdSince));
  if (idleSince !== undefined)
    runs = runs.where('statusSince', '<=', idleSince).where('id', '<', idAt(idleSince + 60_000));
  if (dismissed !== undefined) runs = runs.where('dismissed', '=', Number(dismissed));
  return runs;
}

/** Newest first. */
export async function findRuns(store: Store, filter: RunFilter, limit: number, beforeId?: string): Promise<RunRow[]> {
  let runs = matchingRuns(store.db, filter).selectAll().orderBy('id', 'desc').limit(limit);
  const candidates = await fewRunsHolding(store, filter.query);
  if (candidates?.length === 0) return [];
  if (candidates) runs = runs.where('id', 'in', candidates);
  return (beforeId ? runs.where('id', '<', beforeId) : runs).execute();
}

/**
 * Spares a walk through every run in search of rare text. For common text that walk soon fills its page.
 * The index takes three characters or more, and folds other letters than ASCII's unlike `containsText`.
 */
async function fewRunsHolding({ db, dialect }: Store, text = ''): Promise<string[] | undefined> {
  if (dialect !== 'sqlite' || !/^[ -~]{3,}$/.test(text)) return undefined;
  const few = 200;
  const phrase = `"${text.replaceAll('"', '""')}"`;
  const { rows } = await sql<{ id: string }>`select id from runText(${phrase}) limit ${few}`.execute(db);
  return rows.length < few ? rows.map(({ id }) => id) : undefined;
}

export const liveStatuses: RunStatus[] = ['pending', 'running', 'waiting', 'blocked', 'halted'];
