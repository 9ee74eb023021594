import type { runTimeline } from '../service/run-timeline.js';
import { admin } from './service-calls.js';
import { printTable } from './table.js';
import { note, printJson } from './terminal.js';

export async function events(runUlid: string, { limit, json }: { limit: number; json?: boolean }): Promise<void> {
  const timeline = await admin<Awaited<ReturnType<typeof runTimeline>>>('events', { runUlid, limit });
  const [events, { hasMore }] = [timeline.events.toReversed(), timeline.page];
  if (json) return printJson({ events, hasMore });
  printTable(
    ['TIME', 'EVENT', 'STEP', 'DETAILS'],
    events.map(({ at, type, step, details }) => [new Date(at).toISOString(), type, step, details]),
    { lastColumnChars: 1000 },
  );
  if (hasMore) note(`These are the newest ${limit}. Raise --limit for more.`);
}
