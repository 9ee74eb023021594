import { setTimeout as delay } from 'node:timers/promises';
import type { Logger } from 'pino';
import type { EffectRequest, EffectResult } from '../interpreter/effect.js';
import type { StepError } from '../interpreter/failure.js';
import { shownArgs } from '../interpreter/shown-args.js';
import { isEnded } from '../interpreter/state.js';
import { type Claim, claimEffect, releaseEffect, requestedStops, saveLog } from '../store/journal.js';
import type { Store } from '../store/store.js';
import { cancelWaitsOfAttempt } from '../store/waits.js';
import type { EffectReply } from './contract.js';
import { type CallDependencies, EffectCall } from './effect-call.js';
import type { Lease } from './lease.js';
import type { Execution } from './run-sync.js';

/** An effect that keeps taking its worker down must not do so for ever. */
const maxExecutions = 5;
const tickMs = 250;

const advice = {
  manual: 'check, then retry it. Mark it idempotent to have it repeated unasked.',
  never: 'check, then cancel the run and start another.',
};

function interruption(cause: string): StepError {
  const message = `${cause} It may or may not have taken effect: ${advice.manual}`;
  return { category: 'interrupted', message, retry: 'manual' };
}

function withRetry(error: StepError, retry: keyof typeof advice): StepError {
  return { ...error, retry, message: error.message.replace(advice.manual, advice[retry]) };
}

const lostLease = interruption('The worker lost its lease while the step ran.');

/**
 * Runs effects through the journal. An effect belongs to the worker and not to the activity that asked for it:
 * any later activity, on any worker, joins it or reads its result, so Temporal may drop and repeat activities freely.
 */
export class EffectRunner {
  private readonly active = new Map<string, { call: EffectCall; reply: Promise<EffectReply> }>();
  private ticker?: NodeJS.Timeout;
  private phase: 'open' | 'draining' | 'closed' = 'open';

  constructor(
    private readonly store: Store,
    private readonly lease: Lease,
    private readonly dependencies: CallDependencies,
    private readonly log: Logger,
  ) {
    store.notices.on('stopEffects', () => void this.tick());
  }

  /** `running` means that it is not this worker's to run just now: ask again. */
  join(execution: Execution, request: EffectRequest): Promise<EffectReply> {
    const key = keyOf(execution.runId, request.ref);
    const known = this.active.get(key);
    // That may be the answer to an execution that this one has replaced.
    if (known) return known.reply.then((reply) => (reply.is === 'superseded' ? { is: 'running' } : reply));
    if (this.phase !== 'open') return Promise.resolve({ is: 'running' });
    const call = new EffectCall(this.dependencies, execution.runId, request);
    const reply = this.execute(execution, call).finally(() => this.active.delete(key));
    this.active.set(key, { call, reply });
    this.ticker ??= setInterval(() => void this.tick(), tickMs);
    return reply;
  }

  /** Starts nothing more, and ends what has not finished in time. */
  async drain(drainMs: number, onWaiting: (effects: string[]) => void): Promise<void> {
    this.phase = 'draining';
    const running = [...this.active.values()];
    if (running.length > 0) onWaiting(running.map(({ call }) => `${call.runId} ${call.request.path}`));
    const finished = Promise.allSettled(running.map(({ reply }) => reply));
    await Promise.race([finished, delay(drainMs, undefined, { ref: false })]);
    this.phase = 'closed';
    for (const { call } of running) call.stop(interruption('The service was stopped while the step ran.'));
    await finished;
    clearInterval(this.ticker);
  }

  private async execute({ runId, executionId }: Execution, call: EffectCall): Promise<EffectReply> {
    const { ref, attemptRef, effect, stepKey, path, attempt, args } = call.request;
    await this.lease.ensureFresh();
    const claimed = await this.store.write(async (tx) => {
      const runs = tx.db.selectFrom('runs').leftJoin('outbox', 'outbox.runId', 'runs.id').where('id', '=', runId);
      const read = runs.select(['executionId', 'status', 'cwd', 'outbox.dueAt']);
      // The end of the run waits for this claim, and so finds it in the journal. SQLite has only one writer.
      const run = await (this.store.isShared ? read.forShare('runs') : read).executeTakeFirst();
      if (run?.executionId !== executionId || isEnded(run.status)) return undefined;
      const record = { effect, stepKey, path, attempt, input: shownArgs(args) };
      return { ...run, claim: await claimEffect(tx, { runId, ref }, attemptRef, record, this.lease.workerId) };
    });
    if (!claimed) return { is: 'superseded' };
    const reply = await this.carryOut(call, claimed.claim, claimed.cwd);
    return reply.is === 'finished' && claimed.dueAt !== null ? { ...reply, hasMessages: true } : reply;
  }

  private async carryOut(call: EffectCall, claim: Claim, cwd: string): Promise<EffectReply> {
    if (claim.is === 'recorded') return { is: 'finished', result: claim.result };
    if (claim.is === 'held') return { is: 'running' };

    if (claim.is === 'orphan') {
      await this.store.write((tx) => cancelWaitsOfAttempt(tx, call.runId, call.request.attemptRef));
      const next = await call.afterInterruption(cwd);
      if (claim.stop || next !== 'repeat' || claim.executions > maxExecutions) {
        const error = claim.stop ?? interruption('The worker was lost while the step ran.');
        return this.release(call, { status: 'failed', error: next === 'never' ? withRetry(error, next) : error });
      }
    }
    // After a freeze, another worker may have taken the claim over.
    if (this.lease.hasLapsed()) call.stop(lostLease);
    const result = await call.run(cwd);
    if (result.status !== 'failed') return this.release(call, result);
    if (result.error.category !== 'interrupted') return this.release(call, result);
    const next = await call.afterInterruption(cwd);
    return this.release(call, next === 'repeat' ? undefined : { ...result, error: withRetry(result.error, next) });
  }

  /** The effect has happened, so its result is held on to for as long as the store is away. */
  private async release(call: EffectCall, result: EffectResult | undefined): Promise<EffectReply> {
    const id = { runId: call.runId, ref: call.request.ref };
    for (;;) {
      try {
        const wasOurs = await this.store.write((tx) => releaseEffect(tx, id, this.lease.workerId, result, call.log()));
        return wasOurs && result ? { is: 'finished', result } : { is: 'running' };
      } catch (error) {
        if (this.phase === 'closed') throw error;
        this.log.warn({ err: error, runId: id.runId, step: call.request.path }, 'cannot record a result yet');
        await delay(500);
      }
    }
  }

  private async tick(): Promise<void> {
    if (this.active.size === 0) {
      clearInterval(this.ticker);
      this.ticker = undefined;
      return;
    }
    const calls = [...this.active.values()].map(({ call }) => call);
    if (this.lease.hasLapsed()) for (const call of calls) if (call.hasBegun) call.stop(lostLease);
    try {
      for (const { runId, ref, error } of await requestedStops(this.store.db, this.lease.workerId)) {
        this.active.get(keyOf(runId, ref))?.call.stop(error);
      }
      await Promise.all(calls.filter((call) => call.hasNewOutput).map((call) => this.saveLog(call)));
    } catch (error) {
      this.log.warn({ err: error }, 'cannot reach the journal');
    }
  }

  private async saveLog(call: EffectCall): Promise<void> {
    const log = call.log();
    if (log) await this.store.write((tx) => saveLog(tx, { runId: call.runId, ref: call.request.ref }, log));
  }
}

function keyOf(runId: string, ref: string): string {
  return `${runId} ${ref}`;
}
