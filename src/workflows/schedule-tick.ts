import { defineSearchAttributeKey } from '@temporalio/common';
import { proxyActivities, workflowInfo } from '@temporalio/workflow';

export interface ScheduleActivities {
  /** Safe to repeat. `dueAt` is the time for which the tick was scheduled. */
  carryOutTick(tick: { scheduleId: string; dueAt: number }): Promise<void>;
}

const scheduledStartTime = defineSearchAttributeKey('TemporalScheduledStartTime', 'DATETIME');

const { carryOutTick } = proxyActivities<ScheduleActivities>({
  // How long a tick that is lost with its worker holds up the schedule. One that is only slow still starts its run.
  startToCloseTimeout: '5s',
  retry: { maximumInterval: '30s' },
});

/** What a Temporal Schedule starts. A run itself can start only through the store, which the activity sees to. */
export async function scheduleTick(scheduleId: string): Promise<void> {
  const { typedSearchAttributes, startTime } = workflowInfo();
  await carryOutTick({ scheduleId, dueAt: (typedSearchAttributes.get(scheduledStartTime) ?? startTime).getTime() });
}
