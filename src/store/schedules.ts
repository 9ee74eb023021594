import type { JsonObject } from '../interpreter/json.js';
import type { JsonText } from './json-text.js';
import type { Db, Tx } from './store.js';

export type Timing = { cron: string; timezone: string } | { every: string };

export type Tick = { outcome: 'started' | 'skipped' | 'failed'; code?: string; message?: string };

/** What a schedule starts, and how its last tick went. Temporal only keeps its time. */
export interface ScheduleRow {
  name: string;
  /** New each time a name is added, so that a late tick of a removed schedule is not taken for its successor's. */
  id: string;
  workflow: string;
  inputs: JsonText<JsonObject>;
  timing: JsonText<Timing>;
  cwd: string | null;
  owner: string;
  paused: number;
  createdAt: number;
  /** When the last tick was carried out. It stands for every tick that was due by then. */
  tickedAt: number;
  lastTick: JsonText<Tick> | null;
  lastRunId: string | null;
}

export function findSchedule(db: Db, by: 'id' | 'name', value: string): Promise<ScheduleRow | undefined> {
  return db.selectFrom('schedules').selectAll().where(by, '=', value).executeTakeFirst();
}

export async function lockSchedule(tx: Tx, name: string): Promise<ScheduleRow | undefined> {
  await tx.lock(`schedule ${name}`);
  return findSchedule(tx.db, 'name', name);
}

export async function updateSchedule(tx: Tx, id: string, changes: Partial<ScheduleRow>): Promise<void> {
  await tx.db.updateTable('schedules').set(changes).where('id', '=', id).execute();
}

export async function deleteSchedule(tx: Tx, id: string): Promise<void> {
  await tx.db.deleteFrom('schedules').where('id', '=', id).execute();
}
