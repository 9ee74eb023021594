import { condition, proxyActivities, proxyLocalActivities } from '@temporalio/workflow';
import type { Activities } from '../activities/contract.js';
import type { EffectRequest } from '../interpreter/effect.js';
import { summaryText } from './names.js';

/** Without end: every activity is safe to repeat, and fails only while the store is away. */
const retry = { initialInterval: '100ms', maximumInterval: '2s' } as const;

export function local<T>(summary: string, call: (worker: Activities) => Promise<T>): Promise<T> {
  const worker = proxyLocalActivities<Activities>({
    summary: summaryText(summary),
    startToCloseTimeout: '1m',
    localRetryThreshold: '1s',
    // Each later try adds to the history, which must outlast a store that is away for days.
    retry: { ...retry, backoffCoefficient: 1.25, maximumInterval: '1m' },
  });
  return call(worker).then(afterTaskEvents);
}

/**
 * The result of a local activity that outlasts its task comes after the events of the next one. A replay hands them all
 * over at once, so the result waits here: a condition is looked at only when nothing else is left to run.
 */
async function afterTaskEvents<T>(result: T): Promise<T> {
  let isAsked = false;
  const turn = condition(() => isAsked);
  isAsked = true;
  await turn;
  return result;
}

export function ordinary(summary: string, heartbeats: boolean) {
  return proxyActivities<Activities>({
    summary: summaryText(summary),
    // A step's own timeout is the effect runner's business. A missed heartbeat only has another activity join the effect.
    ...(heartbeats ? { startToCloseTimeout: '365d', heartbeatTimeout: '3s' } : { startToCloseTimeout: '3s' }),
    retry,
  });
}

/**
 * Temporal Web labels a local activity with its type and not its summary, so the type names the step.
 * A replay compares it, so it holds no text that is only for display.
 */
export function quickEffect(request: EffectRequest): ReturnType<Activities['default']> {
  const type = `${request.effect}: ${request.path}` as 'default';
  return local(request.summary, (worker) => worker[type]({ local: true, request }));
}
