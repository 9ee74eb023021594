const isoTime = /^(\d{4}-\d\d-\d\d)(T\d\d:\d\d(:\d\d(\.\d{1,9})?)?(Z|[+-]\d\d:\d\d))?$/;

/** Epoch milliseconds. A date alone is midnight UTC. A time needs an offset, or each worker would read it in its own zone. */
export function parseIsoTime(text: string): number | undefined {
  const date = isoTime.exec(text)?.[1];
  const ms = date ? Date.parse(text) : Number.NaN;
  // `Date` reads 30 February as a day in March.
  return date && !Number.isNaN(ms) && new Date(date).toISOString().startsWith(date) ? ms : undefined;
}
