import { workflowInfo } from '@temporalio/workflow';

/** For any run. If all are lone quick effects, a cold replay outlasts its task until Temporal lengthens the timeout. */
const maxEvents = 1200;
/** A worker that has just started replays this many in half a task's timeout, so the run soon moves again after a worker's death. */
const preferredEvents = 800;
/** A replay enters the sandbox once for a whole batch of quick effects, so one that ran alone costs as much as four. */
const loneSurcharge = 3;
/** Continuing as new copies the state, which past this size costs more than a slow replay. */
const smallResultBytes = 4 * 1024 * 1024;

/** Whether to continue as new. A replay may answer otherwise, so act on the answer only as an activity has recorded it. */
export function measureHistory(loneQuickEffects: number, resultBytes: number) {
  const { historyLength, continueAsNewSuggested } = workflowInfo();
  const isSlowToReplay = historyLength + loneSurcharge * loneQuickEffects > preferredEvents;
  const isHistoryLong =
    continueAsNewSuggested || historyLength > maxEvents || (isSlowToReplay && resultBytes < smallResultBytes);
  return { historyLength, isHistoryLong };
}
