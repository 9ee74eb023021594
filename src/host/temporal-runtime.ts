import { DefaultLogger, makeTelemetryFilterString, Runtime } from '@temporalio/worker';
import type { Logger } from 'pino';

/** The host handles signals itself, since it drains first. The SDK's logs join ours. */
export function installRuntime(log: Logger): void {
  const logger = new DefaultLogger('WARN', (entry) => {
    // It would quote a step's output. A failed run has a line of its own, and so has a fault in the workflow's code.
    if (entry.message === 'Workflow failed') return;
    // What Temporal calls a run is an execution here, and its Workflow ID is our run id.
    const { workflowId: runId, runId: executionId, error: err, ...meta } = entry.meta ?? {};
    log[entry.level === 'ERROR' ? 'error' : 'warn']({ ...meta, runId, executionId, err }, entry.message);
  });
  const logging = { filter: makeTelemetryFilterString({ core: 'WARN', other: 'ERROR' }), forward: {} };
  Runtime.install({ logger, shutdownSignals: [], telemetryOptions: { logging } });
}
