import { type Client, isGrpcServiceError, ScheduleAlreadyRunning } from '@temporalio/client';
import { decode } from '../../store/json-text.js';
import type { ScheduleRow } from '../../store/schedules.js';
import { summaryText } from '../../workflows/names.js';
import { invalidTiming, specOf } from '../schedules/timing.js';
import { unlessMissing, within } from './requests.js';

type Clock = { paused: boolean; nextTimes: Date[] };

const callDeadlineMs = 10_000;
const readDeadlineMs = 2500;
const invalidArgument = 3;

/** The Temporal Schedule behind each schedule, by the schedule's id. */
export class Clocks {
  constructor(
    private readonly client: Client,
    private readonly taskQueue: string,
  ) {}

  /** Does nothing if it exists. */
  async create({ id, name, timing, createdAt }: ScheduleRow): Promise<void> {
    const action = {
      type: 'startWorkflow' as const,
      workflowType: 'scheduleTick',
      workflowId: `tick-${id}`,
      taskQueue: this.taskQueue,
      args: [id],
      staticSummary: summaryText(`Tick of ${name}`),
    };
    // While no worker is up, one tick waits and the later ones are dropped. After an outage, however long, one is made up.
    const policies = { overlap: 'SKIP', catchupWindow: '3650d' } as const;
    const spec = specOf(decode(timing), createdAt);
    try {
      await this.call(() => this.client.schedule.create({ scheduleId: temporalIdOf(id), spec, action, policies }));
    } catch (error) {
      const cause = error instanceof Error ? error.cause : undefined;
      if (isGrpcServiceError(cause) && cause.code === invalidArgument) throw invalidTiming(`${cause.message}.`);
      if (!(error instanceof ScheduleAlreadyRunning)) throw error;
    }
  }

  /** Temporal never answers a read that meets the schedule's deletion, so each try is short. */
  async read(id: string, triesLeft = callDeadlineMs / readDeadlineMs): Promise<Clock | undefined> {
    try {
      const found = await unlessMissing(within(this.client, readDeadlineMs, () => this.handle(id).describe()));
      return found && { paused: found.state.paused, nextTimes: found.info.nextActionTimes };
    } catch (error) {
      if (triesLeft === 1) throw error;
      return this.read(id, triesLeft - 1);
    }
  }

  async setPaused(id: string, paused: boolean, note: string): Promise<void> {
    await this.find(() => (paused ? this.handle(id).pause(note) : this.handle(id).unpause(note)));
  }

  async remove(id: string): Promise<void> {
    await this.find(() => this.handle(id).delete());
  }

  private handle(id: string) {
    return this.client.schedule.getHandle(temporalIdOf(id));
  }

  private find<T>(request: () => Promise<T>): Promise<T | undefined> {
    return unlessMissing(this.call(request));
  }

  private call<T>(request: () => Promise<T>): Promise<T> {
    return within(this.client, callDeadlineMs, request);
  }
}

const temporalIdOf = (id: string) => `holdfast-${id}`;
