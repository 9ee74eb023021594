import { messageOf } from '../../interpreter/failure.js';
import { clip } from '../../interpreter/json.js';
import { isStopped } from '../../interpreter/state.js';
import { decode, encode } from '../../store/json-text.js';
import { findRun } from '../../store/runs.js';
import { findSchedule, lockSchedule, type ScheduleRow, type Tick, updateSchedule } from '../../store/schedules.js';
import type { Db } from '../../store/store.js';
import type { ScheduleActivities } from '../../workflows/schedule-tick.js';
import type { Caller } from '../access.js';
import { revisionNamed } from '../executions/workflow-choice.js';
import { Refusal } from '../refusal.js';
import { type Start, startRun } from '../runs/starting.js';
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
  const family = revision.format === 'graph' ? 'pm' : 'gc';
  return { revision, inputs: decode(schedule.inputs), family, origin: 'schedule' };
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
        await recordMiss(service, schedule, error);
      }
    },
  };
}

async function startTick(service: Service, schedule: ScheduleRow, dueAt: number): Promise<void> {
  const request = { caller: callerOf(schedule), id: `${schedule.id} ${dueAt}`, content: null };
  await startRun(service, request, async () => {
    await requireDue(service.store.db, schedule, dueAt);
    return {
      ...(await startOf(service, schedule)),
      async alongside(tx, run) {
        const current = await lockSchedule(tx, schedule.name);
        if (current?.id !== schedule.id) throw new Skip();
        await requireDue(tx.db, current, dueAt);
        const lastTick = encode<Tick>({ outcome: 'started' });
        await updateSchedule(tx, schedule.id, { tickedAt: tx.now, lastTick, lastRunId: run.id });
      },
    };
  });
}

async function requireDue(db: Db, { paused, tickedAt, lastRunId }: ScheduleRow, dueAt: number): Promise<void> {
  if (paused || dueAt <= tickedAt) throw new Skip();
  const last = lastRunId ? await findRun(db, lastRunId) : undefined;
  if (!last || isStopped(last.status)) return;
  throw new Skip({ outcome: 'skipped', message: `Run ${last.id} was still ${last.status}.` });
}

/** A refusal would only be repeated, so the tick is over. A fault is left to Temporal to retry. */
async function recordMiss({ store, log }: Service, { id, name }: ScheduleRow, error: unknown): Promise<void> {
  const code = error instanceof Refusal ? error.code : 'unavailable';
  const tick: Tick | undefined =
    error instanceof Skip ? error.tick : { outcome: 'failed', code, message: clip(messageOf(error), 2000) };
  if (!tick) return;
  if (tick.outcome === 'failed') log.warn({ schedule: name, code, cause: tick.message }, 'A tick started no run.');
  const isOver = error instanceof Skip || error instanceof Refusal;
  await store.write((tx) => updateSchedule(tx, id, { lastTick: encode(tick), ...(isOver && { tickedAt: tx.now }) }));
  if (!isOver) throw error;
}
