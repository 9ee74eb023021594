import { messageOf } from '../../interpreter/failure.js';
import { clip } from '../../interpreter/json.js';
import { isStopped } from '../../interpreter/state.js';
import { audit } from '../../store/events.js';
import { decode, decodeIfAny, encode } from '../../store/json-text.js';
import { noteFailedTick } from '../../store/notifications.js';
import { findRun } from '../../store/runs.js';
import { findSchedule, lockSchedule, type ScheduleRow, type Tick, updateSchedule } from '../../store/schedules.js';
import type { Db, Tx } from '../../store/store.js';
import type { ScheduleActivities } from '../../workflows/schedule-tick.js';
import type { Caller } from '../access.js';
import { revisionNamed } from '../executions/workflow-choice.js';
import { familyOf } from '../families.js';
import { Refusal } from '../refusal.js';
import { type Start, type Started, startRun } from '../runs/starting.js';
import type { Service } from '../service.js';

type Target = Pick<ScheduleRow, 'name' | 'workflow' | 'inputs' | 'cwd'>;

/** Ends a tick that has nothing to start. With a `tick`, that is worth recording. */
class Skip extends Error {
  constructor(readonly tick?: Tick) {
    super('The tick was skipped.');
  }
}

/** A token's name has no colon, so this is nobody else's. */
function callerOf({ name, cwd }: Target): Caller {
  return { name: `schedule:${name}`, access: 'full', cwd: cwd ?? undefined };
}

/** The workflow is looked up afresh for each run. */
export async function startOf(service: Service, schedule: Target): Promise<Start> {
  const revision = await revisionNamed(service, callerOf(schedule), schedule.workflow);
  return { revision, inputs: decode(schedule.inputs), family: familyOf(revision), origin: 'schedule' };
}

export function scheduleActivities(service: Service): ScheduleActivities {
  return {
    async carryOutTick({ scheduleId, dueAt }) {
      const schedule = await findSchedule(service.store.db, 'id', scheduleId);
      // The row is written before its clock and deleted before it, so a clock without one is left over.
      if (!schedule) return service.temporal.clocks.remove(scheduleId);
      try {
        await startTick(service, schedule, dueAt);
      } catch (error) {
        await recordMiss(service, schedule, dueAt, error);
      }
    },
  };
}

function startTick(service: Service, schedule: ScheduleRow, dueAt: number): Promise<Started> {
  return startOwnRun(service, schedule, { dueAt }, async (db, current) => {
    if (current?.id !== schedule.id || current.paused || dueAt <= current.tickedAt) throw new Skip();
    const message = await stillBusy(db, current);
    if (message) throw new Skip({ outcome: 'skipped', message });
  });
}

/** A tick by hand, also of a paused schedule. */
export function tickNow(service: Service, caller: Caller, schedule: ScheduleRow): Promise<Started> {
  return startOwnRun(service, schedule, { dueAt: schedule.tickedAt, actor: caller.name }, async (db, current) => {
    const message = current && (await stillBusy(db, current));
    if (message) throw new Refusal('run_active', `Nothing was started. ${message} Wait for it to end, or cancel it.`);
  });
}

/** `guard` throws if no run may start. It is asked again under the schedule's lock, which makes a tick happen once. */
function startOwnRun(
  service: Service,
  schedule: ScheduleRow,
  { dueAt, actor }: { dueAt: number; actor?: string },
  guard: (db: Db, current: ScheduleRow | undefined) => Promise<void>,
): Promise<Started> {
  return startRun(service, { caller: callerOf(schedule), content: null }, async () => {
    await guard(service.store.db, schedule);
    return {
      ...(await startOf(service, schedule)),
      async alongside(tx, run) {
        await guard(tx.db, await lockSchedule(tx, schedule.name));
        const lastTick = encode<Tick>({ outcome: 'started' });
        await updateSchedule(tx, schedule.id, { ...carriedOut(tx, dueAt), lastTick, lastRunId: run.id });
        if (actor) await audit(tx, actor, 'run_schedule', schedule.name);
      },
    };
  });
}

/** Temporal's clock may be ahead of this one. */
const carriedOut = (tx: Tx, dueAt: number) => ({ tickedAt: Math.max(tx.now, dueAt) });

async function stillBusy(db: Db, { lastRunId }: ScheduleRow): Promise<string | undefined> {
  const last = lastRunId ? await findRun(db, lastRunId) : undefined;
  return last && !isStopped(last.status) ? `Run ${last.id} was still ${last.status}.` : undefined;
}

/** A refusal would only be repeated, so the tick is over. A fault is left to Temporal to retry. */
async function recordMiss(
  { store, log }: Service,
  { id, name }: ScheduleRow,
  dueAt: number,
  error: unknown,
): Promise<void> {
  const code = error instanceof Refusal ? error.code : 'unavailable';
  const tick: Tick | undefined =
    error instanceof Skip ? error.tick : { outcome: 'failed', code, message: clip(messageOf(error), 2000) };
  if (!tick) return;
  if (tick.outcome === 'failed') log.warn({ schedule: name, code, cause: tick.message }, 'A tick started no run.');
  const isOver = error instanceof Skip || error instanceof Refusal;
  await store.write(async (tx) => {
    const current = await lockSchedule(tx, name);
    // A schedule may tick every second, so only the first of like failures is told.
    const isNews = current?.id === id && decodeIfAny(current.lastTick)?.code !== code;
    if (error instanceof Refusal && isNews) await noteFailedTick(tx, name, code);
    await updateSchedule(tx, id, { lastTick: encode(tick), ...(isOver && carriedOut(tx, dueAt)) });
  });
  if (!isOver) throw error;
}
