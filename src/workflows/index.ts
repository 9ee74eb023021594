import {
  ApplicationFailure,
  CancellationScope,
  CancelledFailure,
  condition,
  defineQuery,
  defineSignal,
  makeContinueAsNewFunc,
  setDefaultSignalHandler,
  setHandler,
  workflowInfo,
} from '@temporalio/workflow';
import type { Closed } from '../activities/contract.js';
import { abridged, type Json } from '../interpreter/json.js';
import { nestingProblem } from '../interpreter/limits.js';
import { shownStatus } from '../interpreter/state.js';
import { showSummary, stopReason } from './display.js';
import { Driver, type Inbox } from './driver.js';
import { type WorkflowInput, wakeSignal, workflowTaskTimeout } from './names.js';
import { local } from './proxies.js';

export { scheduleTick } from './schedule-tick.js';

/** The default export serves every workflow type, so that each definition has its own name in Temporal. */
export default async function holdfastRun(input: WorkflowInput | undefined): Promise<Json> {
  const { workflowId, runId: executionId, continuedFromExecutionRunId: continuedFrom } = workflowInfo();
  const inbox: Inbox = { signals: [], cancelRequested: false, ...(continuedFrom && input?.carried) };
  let driver: Driver | undefined;
  let signalsSeen = 0;
  let missedWake = false;
  const wake = () => {
    missedWake = !driver;
    driver?.wake();
  };

  setHandler(defineSignal(wakeSignal), wake);
  setDefaultSignalHandler((name, ...args) => {
    const problem = nestingProblem('The signal', args);
    inbox.signals.push({ id: `${executionId} ${signalsSeen++}`, name, args: problem ? [] : (args as Json[]), problem });
    wake();
  });
  setHandler(defineQuery('status'), () => statusOf(workflowId, driver));
  // A cancel is a message like any other, so that the interpreter stops the work and cleans up.
  const root = CancellationScope.current();
  root.cancelRequested.catch(() => {
    inbox.cancelRequested = true;
    wake();
  });

  return CancellationScope.nonCancellable(async () => {
    const claim = { runId: String(input?.runId), epoch: Number(input?.epoch) };
    const loaded = await local('Load the run', (worker) => worker.loadRun({ local: true, ...claim, continuedFrom }));
    if (loaded.is !== 'loaded') return close(loaded, root, inbox);
    driver = new Driver(loaded, inbox, CancellationScope.current());
    const ending = await driver.run(missedWake);
    if (ending.is !== 'continues') return close(ending, root, inbox);
    return makeContinueAsNewFunc<typeof holdfastRun>({ workflowTaskTimeout })({ ...claim, carried: inbox });
  });
}

async function close(closed: Closed, root: CancellationScope, { signals }: Inbox): Promise<Json> {
  // Temporal records a cancel only if it was asked for one, and the outbox may not have got that far yet.
  if (closed.is === 'ended' && closed.summary.status === 'cancelled' && !root.consideredCancelled)
    await condition(() => root.consideredCancelled, '5s');
  while (signals.length > 0)
    await local('Save signals', (worker) => worker.saveLastSignals({ local: true, signals: signals.splice(0) }));
  if (closed.is === 'superseded') throw failure(closed.reason, 'superseded');
  const { summary } = closed;
  showSummary(summary);
  if (summary.status === 'completed') return { status: summary.status, output: summary.output ?? null };
  if (summary.status === 'failed') throw failure(stopReason(summary), summary.error?.category);
  throw new CancelledFailure(stopReason(summary));
}

/** Where in this file it was thrown tells an operator nothing. */
function failure(message: string, category: string | undefined): ApplicationFailure {
  return Object.assign(ApplicationFailure.nonRetryable(message, category), { stack: '' });
}

function statusOf(runUlid: string, driver: Driver | undefined) {
  const summary = driver?.summary();
  return {
    runUlid,
    workflowKey: workflowInfo().workflowType.replace(/^holdfast\./, ''),
    status: shownStatus(summary?.status ?? 'pending'),
    currentStepKey: summary?.currentStep ?? null,
    waitingOn: summary?.waitingOn ?? [],
    errorJson: summary?.error ?? null,
    outputJson: abridged(summary?.output ?? null, 8192),
  };
}
