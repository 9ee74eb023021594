import { didYouMean } from '../../definitions/diagnostics.js';
import { abridged, type JsonObject } from '../../interpreter/json.js';
import { audit } from '../../store/events.js';
import { hashOf, newId } from '../../store/ids.js';
import { decode, decodeIfAny, encode } from '../../store/json-text.js';
import { findRun } from '../../store/runs.js';
import { deleteSchedule, findSchedule, lockSchedule, type ScheduleRow, updateSchedule } from '../../store/schedules.js';
import type { Caller } from '../access.js';
import { Refusal } from '../refusal.js';
import { checkStart } from '../runs/starting.js';
import type { Service } from '../service.js';
import { startOf } from './ticks.js';
import { invalidTiming, timingOf } from './timing.js';

interface NewSchedule {
  name: string;
  workflow: string;
  inputs?: JsonObject;
  cron?: string;
  every?: string;
  timezone?: string;
}

export type ScheduleView = Awaited<ReturnType<typeof viewOf>>;

/** Adding the same schedule again changes nothing, so the call is safe to repeat. */
export async function addSchedule(service: Service, caller: Caller, wanted: NewSchedule): Promise<ScheduleView> {
  const { name, workflow, inputs = {} } = wanted;
  if (!/^[\p{L}\p{N}][\p{L}\p{M}\p{N}_.-]{0,63}$/u.test(name)) {
    throw new Refusal('invalid_request', `"${name}" cannot name a schedule. Use up to 64 letters, digits and "_.-".`);
  }
  const target = { name, workflow, inputs: encode(inputs), timing: encode(timingOf(wanted)), cwd: caller.cwd ?? null };
  await checkStart(service, await startOf(service, target));

  const { schedule, isNew } = await service.store.write(async (tx) => {
    const existing = await lockSchedule(tx, name);
    if (existing && meaningOf(existing) === meaningOf(target)) return { schedule: existing, isNew: false };
    if (existing) {
      throw new Refusal('invalid_request', `A different schedule is named "${name}". Remove it, or pick another name.`);
    }
    const unused = { paused: 0, tickedAt: tx.now, lastTick: null, lastRunId: null };
    const schedule = { ...target, ...unused, id: `${name}-${newId()}`, owner: caller.name, createdAt: tx.now };
    await tx.db.insertInto('schedules').values(schedule).execute();
    await audit(tx, caller.name, 'add_schedule', name);
    return { schedule, isNew: true };
  });
  try {
    await service.temporal.clocks.create(schedule);
    const view = await viewOf(service, schedule);
    if (view.status === 'active' && !view.next_at) throw invalidTiming(`No date matches "${wanted.cron}".`);
    return view;
  } catch (error) {
    if (isNew) await discard(service, caller, schedule);
    throw error;
  }
}

function meaningOf({ workflow, inputs, timing, cwd }: Pick<ScheduleRow, 'workflow' | 'inputs' | 'timing' | 'cwd'>) {
  return hashOf([workflow, decode(inputs), timing, cwd]);
}

export async function listSchedules(service: Service): Promise<ScheduleView[]> {
  const schedules = await service.store.db.selectFrom('schedules').selectAll().orderBy('name').execute();
  const views = schedules.map(async (schedule) => {
    const view = await viewOf(service, schedule);
    const wasRemoved = view.status === 'lost' && !(await findSchedule(service.store.db, 'id', schedule.id));
    return wasRemoved ? [] : [view];
  });
  return (await Promise.all(views)).flat();
}

/** The store's flag is the one that ticks obey, so a pause holds also for a tick that is already on its way. */
export async function pauseSchedule(service: Service, caller: Caller, name: string, paused: boolean) {
  const schedule = await requireSchedule(service, name);
  await service.temporal.clocks.setPaused(schedule.id, paused, `By ${caller.name}`);
  await service.store.write(async (tx) => {
    await lockSchedule(tx, name);
    await updateSchedule(tx, schedule.id, { paused: Number(paused) });
    await audit(tx, caller.name, paused ? 'pause_schedule' : 'resume_schedule', name);
  });
  return viewOf(service, { ...schedule, paused: Number(paused) });
}

/** Its runs stay, and one that is under way goes on. */
export async function removeSchedule(service: Service, caller: Caller, name: string): Promise<void> {
  await discard(service, caller, await requireSchedule(service, name));
}

async function discard({ store, temporal, log }: Service, caller: Caller, { id, name }: ScheduleRow): Promise<void> {
  await store.write(async (tx) => {
    await lockSchedule(tx, name);
    await deleteSchedule(tx, id);
    await audit(tx, caller.name, 'remove_schedule', name);
  });
  await temporal.clocks
    .remove(id)
    .catch((error) => log.warn({ err: error, schedule: name }, 'Its next tick will remove the Temporal Schedule.'));
}

export async function requireSchedule({ store }: Service, name: string): Promise<ScheduleRow> {
  const schedule = await findSchedule(store.db, 'name', name);
  if (schedule) return schedule;
  const names = (await store.db.selectFrom('schedules').select('name').execute()).map((row) => row.name);
  throw new Refusal('not_found', `There is no schedule named "${name}". ${didYouMean(name, names)}`.trim());
}

async function viewOf({ store, temporal }: Service, schedule: ScheduleRow) {
  const clock = await temporal.clocks.read(schedule.id);
  const status = !clock ? 'lost' : schedule.paused || clock.paused ? 'paused' : 'active';
  const tick = decodeIfAny(schedule.lastTick);
  const run = schedule.lastRunId ? await findRun(store.db, schedule.lastRunId) : undefined;
  return {
    name: schedule.name,
    workflow: schedule.workflow,
    ...decode(schedule.timing),
    params: abridged(decode(schedule.inputs), 512),
    status,
    ...(!clock && { message: 'Temporal no longer has this schedule. Remove it and add it again.' }),
    owner: schedule.owner,
    next_at: (status === 'active' && clock?.nextTimes[0]?.toISOString()) || null,
    last_tick: tick ? { at: new Date(schedule.tickedAt).toISOString(), ...tick } : null,
    last_run: run ? { execution_id: run.id, status: run.status } : null,
  };
}
