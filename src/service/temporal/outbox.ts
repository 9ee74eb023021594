import { setTimeout as delay } from 'node:timers/promises';
import { isEnded } from '../../interpreter/state.js';
import { postpone, takeDue } from '../../store/outbox.js';
import { findRun } from '../../store/runs.js';
import type { Service } from '../service.js';
import { closeIfLost } from './lost-runs.js';

/** A retry often comes before Temporal has closed the execution that failed. */
const restartDelaysMs = [20, 50, 200, 500];

/** Sends the store's outbox to Temporal: each entry at once, and again until its run has read everything. */
export class Outbox {
  /** By run: whether more has come while a send is under way. */
  private readonly sending = new Map<string, { again: boolean }>();

  constructor(private readonly service: Service) {}

  readonly sendNow = async (runId: string): Promise<void> => {
    const underWay = this.sending.get(runId);
    if (underWay) {
      underWay.again = true;
      return;
    }
    const entry = { again: true };
    this.sending.set(runId, entry);
    while (entry.again) {
      entry.again = false;
      await this.trySending(runId);
    }
    this.sending.delete(runId);
  };

  async sendDue(): Promise<void> {
    const { store } = this.service;
    const batch = 32;
    for (;;) {
      const entries = await store.write((tx) => takeDue(tx, batch));
      const sent = await Promise.all(
        entries.map(async (entry) => {
          const accepted = await this.trySending(entry.runId);
          if (accepted) await store.write((tx) => postpone(tx, entry));
          return accepted;
        }),
      );
      if (entries.length < batch || !sent.includes(true)) return;
    }
  }

  private async trySending(runId: string): Promise<boolean> {
    try {
      return await this.send(runId, restartDelaysMs);
    } catch (error) {
      this.service.log.warn({ err: error, runId }, 'Cannot reach the run in Temporal. It will be tried again.');
      return false;
    }
  }

  private async send(runId: string, [delayMs, ...laterDelaysMs]: number[]): Promise<boolean> {
    const { store, temporal } = this.service;
    const run = await findRun(store.db, runId);
    // The run may have read its cancel before Temporal was asked for one, and then waits for that to close.
    if (run?.status === 'cancelled') await temporal.wake(run);
    if (!run || isEnded(run.status)) return true;
    if (run.executionId !== null) return (await temporal.wake(run)) || closeIfLost(this.service, run);
    if (await temporal.start(run)) return !run.cancelRequested || temporal.wake(run);
    if (run.cancelRequested) await temporal.wake(run);
    if (run.epoch === 1 || delayMs === undefined) return false;
    await delay(delayMs);
    return this.send(runId, laterDelaysMs);
  }
}
