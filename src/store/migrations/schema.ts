import { type Kysely, sql } from 'kysely';

export type Dialect = 'sqlite' | 'postgres';

/** A `?` allows null. Put large columns last: SQLite reads a row from its start. */
type ColumnType = `${'text' | 'integer' | 'bytes'}${'' | '?'}`;

// Text sorts by its bytes in both databases, so that ids page in the same order.
const sqlTypes: Record<Dialect, Record<string, string>> = {
  sqlite: { text: 'text', integer: 'integer', bytes: 'blob' },
  postgres: { text: 'text collate "C"', integer: 'bigint', bytes: 'bytea' },
};

export function createTable(db: Kysely<unknown>, dialect: Dialect) {
  return async <Column extends string>(name: string, key: NoInfer<Column>[], columns: Record<Column, ColumnType>) => {
    const definitions = Object.entries<ColumnType>(columns).map(([column, type]) => {
      const nullability = type.endsWith('?') ? '' : ' not null';
      return sql`${sql.id(column)} ${sql.raw(sqlTypes[dialect][type.replace('?', '')] + nullability)}`;
    });
    await sql`create table ${sql.id(name)} (${sql.join(definitions)}, primary key (${names(key)}))`.execute(db);
  };
}

/** `whereSet` leaves out the rows in which that column is null. */
type Index = { on: string; columns: string[]; unique?: boolean; whereSet?: string };

export async function createIndexes(db: Kysely<unknown>, indexes: Index[]): Promise<void> {
  for (const { on, columns, unique, whereSet } of indexes) {
    const name = sql.id([on, ...columns].join('_'));
    const where = whereSet ? sql`where ${sql.id(whereSet)} is not null` : sql``;
    await sql`create ${sql.raw(unique ? 'unique' : '')} index ${name} on ${sql.id(on)} (${names(columns)}) ${where}`.execute(
      db,
    );
  }
}

function names(columns: string[]) {
  return sql.join(columns.map((column) => sql.id(column)));
}
