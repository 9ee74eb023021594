import type { Logger } from 'pino';
import type { Store } from '../store/store.js';

const lines: Record<string, [level: 'info' | 'warn', message: string]> = {
  workflow_started: ['info', 'A run started.'],
  workflow_completed: ['info', 'A run completed.'],
  workflow_cancelled: ['info', 'A run was cancelled.'],
  workflow_failed: ['warn', 'A run failed.'],
  workflow_blocked: ['warn', 'A run is blocked.'],
  workflow_stalled: ['warn', 'A run is stalled: workers keep failing its next task.'],
  step_failed: ['warn', 'A step failed.'],
  step_retried: ['info', 'A run was retried.'],
};

/** One line for each event, in the process that stored it. It holds names and ids, and never a run's data. */
export function logRunEvents(store: Store, log: Logger): void {
  store.notices.on('event', ({ type, runId, rootId, workflowKey, stepKey, logged }) => {
    const [level, message] = lines[type] ?? ['debug', 'An event was stored.'];
    log[level]({ event: type, runId, rootId, workflow: workflowKey, step: stepKey, ...logged }, message);
  });
}
