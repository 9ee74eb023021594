export type Page = { hasMore: boolean; nextCursor: string | null };

/** `rows` was fetched with one more than `limit`, which tells whether a further page exists. */
export function pageOf<Row>(
  rows: Row[],
  limit: number,
  cursorOf: (row: Row) => string | number,
): { rows: Row[]; page: Page } {
  const last = rows.length > limit ? rows[limit - 1] : undefined;
  return {
    rows: rows.slice(0, limit),
    page: { hasMore: last !== undefined, nextCursor: last ? String(cursorOf(last)) : null },
  };
}

/** One page of a value's text. Pages join up to the whole, and none splits a surrogate pair. */
export function textPage(value: unknown, offset: number, limitChars: number) {
  const encoded = typeof value !== 'string';
  const whole = typeof value === 'string' ? value : JSON.stringify(value ?? null);
  let text = whole.slice(offset, offset + limitChars);
  // The reply must stay under its limit even if every character needs an escape.
  while (Buffer.byteLength(JSON.stringify(text)) > 56 * 1024) text = text.slice(0, Math.floor(text.length * 0.8));
  if (text.length > 1 && offset + text.length < whole.length) text = text.replace(/\p{Surrogate}$/u, '');
  const end = offset + text.length;
  return { text, encoded, offset, totalChars: whole.length, nextOffset: end < whole.length ? end : null };
}
