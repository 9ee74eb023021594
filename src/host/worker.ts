import { hostname } from 'node:os';
import { join } from 'node:path';
import type { DataConverter } from '@temporalio/common';
import { type NativeConnection, Worker } from '@temporalio/worker';
import { createActivities } from '../activities/activities.js';
import type { Effect } from '../activities/effect.js';
import { EffectRunner } from '../activities/effect-runner.js';
import { Lease } from '../activities/lease.js';
import type { Supervisor } from '../activities/processes/supervisor.js';
import { scheduleActivities } from '../service/schedules/ticks.js';
import type { Service } from '../service/service.js';
import { TaskSlots } from './task-slots.js';

interface WorkerParts {
  connection: NativeConnection;
  namespace: string;
  taskQueue: string;
  dataConverter: DataConverter;
  supervisor: Supervisor;
  effects: Record<string, Effect>;
}

export interface RunningWorker {
  drain: EffectRunner['drain'];
  stop(): Promise<void>;
}

export async function startWorker(
  service: Service,
  { supervisor, effects, ...temporal }: WorkerParts,
): Promise<RunningWorker> {
  const { store, settings, callbacks, log } = service;
  const lease = new Lease(store, `${hostname()}:${settings.home}`, {
    onRenewed: (workUntil) => supervisor.extendLease(workUntil),
    onError: (error) => log.warn({ err: error }, 'Cannot renew the lease.'),
  });
  await lease.take();
  const runner = new EffectRunner(store, lease, { effects, settings, callbacks }, log);
  const worker = await Worker.create({
    ...temporal,
    workflowBundle: { codePath: join(import.meta.dirname, '../workflow-bundle.js') },
    activities: { ...createActivities(store, settings.home, runner), ...scheduleActivities(service) },
    tuner: {
      workflowTaskSlotSupplier: new TaskSlots(),
      // Most activities only wait, for a command or a model.
      activityTaskSlotSupplier: { type: 'fixed-size', numSlots: 2000 },
      localActivityTaskSlotSupplier: { type: 'fixed-size', numSlots: 256 },
      nexusTaskSlotSupplier: { type: 'fixed-size', numSlots: 1 },
    },
    // A run that waits is replayed when it wakes, so memory does not grow with their number.
    maxCachedWorkflows: 400,
    // How long the runs cached by a dead worker wait before they move to another.
    stickyQueueScheduleToStartTimeout: '1s',
    // It would capture a stack for every promise, and every run has the same one: that of the driver.
    enableStackTraceQueries: false,
    maxHeartbeatThrottleInterval: '1s',
    shutdownGraceTime: '200ms',
  });
  const stopped = worker.run().catch((error) => {
    log.fatal({ err: error }, 'The worker failed. Runs resume at the next start.');
    process.exit(1);
  });
  return {
    drain: (drainMs, onWaiting) => runner.drain(drainMs, onWaiting),
    async stop() {
      worker.shutdown();
      await stopped;
      await lease.end();
    },
  };
}
