import { asText, clip } from '../interpreter/json.js';
import { decodeIfAny } from '../store/json-text.js';
import type { RunRow } from '../store/tables.js';
import { pageOf } from './paging.js';
import { pathOf } from './runs/run-events.js';
import type { Service } from './service.js';

/** A run's events for a person to read: newest first, and without the steps' values, which may be large. */
export async function runTimeline({ store }: Service, run: RunRow, limit: number, before = Number.MAX_SAFE_INTEGER) {
  const earlier = store.db.selectFrom('events').selectAll().where('runId', '=', run.id).where('seq', '<', before);
  const found = await earlier
    .orderBy('seq', 'desc')
    .limit(limit + 1)
    .execute();
  const { rows, page } = pageOf(found, limit, ({ seq }) => seq);
  const events = rows.map((row) => {
    const { payload, childRunUlid } = decodeIfAny(row.detail) ?? {};
    const details = Object.entries(payload ?? {})
      .flatMap(([name, value]) =>
        ['', '{}', '[]'].includes(asText(value)) ? [] : `${name}: ${clip(asText(value), 300)}`,
      )
      .join(' · ');
    return { seq: row.seq, at: row.at, type: row.type, step: pathOf(row) ?? row.stepKey, childRunUlid, details };
  });
  return { events, page };
}
