import { setTimeout as delay } from 'node:timers/promises';
import { deleteBlobsOfRunsEndedBefore } from '../../store/blobs.js';
import { latestUnread } from '../../store/outbox.js';
import { findRuns, liveStatuses } from '../../store/run-search.js';
import { findRun } from '../../store/runs.js';
import { deleteExpired, purgeDeleted } from '../runs/deletion.js';
import type { Service } from '../service.js';
import { closeIfLost } from './lost-runs.js';
import { Outbox } from './outbox.js';

const everyMs = 2000;
/** Temporal's visibility store may show a close this much later than it happened. */
const visibilityLagMs = 60_000;
const describedPerRound = 5;
const sweepEveryMs = 60 * 60 * 1000;

/** Brings Temporal and the store into line, whatever crashed in between. Any number of processes may run one. */
export class Reconciler {
  private readonly outbox: Outbox;
  private readonly stopping = new AbortController();
  private readonly loops: Promise<void>[];
  private searchedAt = 0;
  private sweptAt = 0;
  private describedUpTo?: string;

  /** `chores` are further jobs to do at the same pace. */
  constructor(
    private readonly service: Service,
    chores: (() => Promise<unknown>)[] = [],
  ) {
    this.outbox = new Outbox(service);
    service.store.notices.on('nudge', this.outbox.sendNow);
    const own = [
      () => this.outbox.sendDue(),
      () => this.closeLostRuns(),
      () => deleteExpired(service),
      () => purgeDeleted(service),
      () => this.sweepPayloads(),
    ];
    this.loops = [...own, ...chores].map((job) => this.repeat(job));
  }

  async stop(): Promise<void> {
    this.service.store.notices.off('nudge', this.outbox.sendNow);
    this.stopping.abort();
    await Promise.race([Promise.all(this.loops), delay(1000)]);
  }

  private async repeat(job: () => Promise<unknown>): Promise<void> {
    const { signal } = this.stopping;
    while (!signal.aborted) {
      await job().catch((error) => this.service.log.warn({ err: error }, 'The reconciler will try again.'));
      await delay(everyMs, undefined, { signal }).catch(() => {});
    }
  }

  /** The large payloads of a history, every saved state among them, are of no use once Temporal has dropped it. */
  private async sweepPayloads(): Promise<void> {
    const { store, temporal } = this.service;
    const now = Date.now();
    if (now < this.sweptAt + sweepEveryMs) return;
    const retentionMs = await temporal.retentionMs();
    if (retentionMs) await deleteBlobsOfRunsEndedBefore(store, now - retentionMs);
    this.sweptAt = now;
  }

  /** Terminated runs, and runs that leave a message unread, are found at once. The rest are asked after in turn. */
  private async closeLostRuns(): Promise<void> {
    const { store, temporal } = this.service;
    const startedAt = Date.now();
    const suspects = await findRuns(store, { statuses: liveStatuses }, describedPerRound, this.describedUpTo);
    if (suspects.length === 0 && !this.describedUpTo) return;
    this.describedUpTo = suspects[describedPerRound - 1]?.id;
    for (const run of suspects) await closeIfLost(this.service, run);
    const terminated = await temporal.terminatedSince(new Date(Math.max(0, this.searchedAt - visibilityLagMs)));
    for (const runId of [...terminated, ...(await latestUnread(store.db, startedAt, describedPerRound))]) {
      const run = await findRun(store.db, runId);
      if (run) await closeIfLost(this.service, run);
    }
    this.searchedAt = startedAt;
  }
}
