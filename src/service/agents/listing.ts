import { type SelectQueryBuilder, sql } from 'kysely';
import { pageOf } from '../paging.js';

export type Paging = { cursor?: string; limit: number };

/** Newest first. The cursor is a position and not an id, so it still works after its row is deleted. */
export async function pageBy<Tables, Name extends keyof Tables, Row>(
  query: SelectQueryBuilder<Tables, Name, Row>,
  column: keyof Row & string,
  { cursor, limit }: Paging,
) {
  const rest = cursor ? query.where(sql.ref(column), '<', cursor) : query;
  const found = await rest
    .orderBy(sql.ref(column), 'desc')
    .limit(limit + 1)
    .execute();
  const { rows, page } = pageOf(found as Row[], limit, (row) => String(row[column]));
  return { rows, nextCursor: page.nextCursor };
}
