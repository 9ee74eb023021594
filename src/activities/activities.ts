import { setTimeout as delay } from 'node:timers/promises';
import { Context } from '@temporalio/activity';
import type { Store } from '../store/store.js';
import type { Activities, EffectReply } from './contract.js';
import type { EffectRunner } from './effect-runner.js';
import { type Execution, loadRun, saveLastSignals, syncRun } from './run-sync.js';

const quickLaneMs = 100;
const askAgainMs = 200;
const heartbeatEveryMs = 500;

export function createActivities(store: Store, home: string, runner: EffectRunner): Activities {
  return {
    loadRun: (claim) => timed(loadRun(store, home, execution(), claim)),
    syncRun: (report) => timed(syncRun(store, execution(), report)),
    saveLastSignals: ({ signals }) => saveLastSignals(store, execution(), signals),
    default: ({ request }) => timed(within(quickLaneMs, runner.join(execution(), request))),
    async runEffect(request) {
      const context = Context.current();
      const heartbeats = setInterval(() => context.heartbeat(), heartbeatEveryMs);
      try {
        for (;;) {
          // Temporal's cancel only detaches this activity. An effect is stopped through the journal.
          const reply = await Promise.race([runner.join(execution(), request), context.cancelled]);
          if (reply.is !== 'running') return { ...reply, at: Date.now() };
          await delay(askAgainMs);
        }
      } finally {
        clearInterval(heartbeats);
      }
    },
    checkpoint: async () => ({ at: Date.now() }),
  };
}

function execution(): Execution {
  const { workflowId = '', runId = '' } = Context.current().info.workflowExecution ?? {};
  return { runId: workflowId, executionId: runId };
}

async function timed<T>(reply: Promise<T>): Promise<T & { at: number }> {
  return { ...(await reply), at: Date.now() };
}

function within(waitMs: number, reply: Promise<EffectReply>): Promise<EffectReply> {
  return new Promise((resolve) => {
    const handOff = () => resolve({ is: 'running' });
    const timer = setTimeout(handOff, waitMs);
    // A fault is left to the ordinary activity, where Temporal retries it and an operator sees it.
    reply.then(resolve, handOff).finally(() => clearTimeout(timer));
  });
}
