import { msToNumber } from '@temporalio/common';
import type { CustomSlotSupplier, SlotPermit, SlotReserveContext, WorkflowSlotInfo } from '@temporalio/worker';
import { workflowTaskTimeout } from '../workflows/names.js';

const limits = { least: 1, first: 4, most: 32 };
/** A task of quick effects takes a third of its timeout however idle the worker is. */
const aimedTaskMs = msToNumber(workflowTaskTimeout) / 2;

type Source = 'eager start' | 'sticky queue' | 'shared queue';

/**
 * Decides how many workflow tasks a worker takes at once. They share one thread, and each one's timeout runs from when it
 * is taken. With too many, all time out, are replayed, and time out again. So slow tasks lower the limit, and the rest wait
 * in Temporal, where no timeout runs.
 */
export class TaskSlots implements CustomSlotSupplier<WorkflowSlotInfo> {
  readonly type = 'custom';
  private limit = limits.first;
  private readonly reserved = new Map<SlotPermit, Source>();
  private readonly usedSince = new Map<SlotPermit, number>();
  private release = Promise.withResolvers<void>();

  async reserveSlot({ isSticky }: SlotReserveContext, abortSignal: AbortSignal): Promise<SlotPermit> {
    for (;;) {
      abortSignal.throwIfAborted();
      const permit = this.reserveFor(isSticky ? 'sticky queue' : 'shared queue');
      if (permit) return permit;
      await this.release.promise;
    }
  }

  tryReserveSlot(): SlotPermit | null {
    return this.reserveFor('eager start');
  }

  markSlotUsed({ permit }: { permit: SlotPermit }): void {
    this.reserved.delete(permit);
    this.usedSince.set(permit, performance.now());
  }

  releaseSlot({ permit }: { permit: SlotPermit }): void {
    const since = this.usedSince.get(permit);
    if (since !== undefined) this.adapt(performance.now() - since);
    this.reserved.delete(permit);
    this.usedSince.delete(permit);
    this.release.resolve();
    this.release = Promise.withResolvers();
  }

  private adapt(taskMs: number): void {
    const change = 1 - taskMs / aimedTaskMs;
    // Quick tasks on an idle worker say nothing of how many it can bear.
    if (change > 0 && this.usedSince.size < this.limit / 2) return;
    this.limit = Math.min(Math.max(this.limit + change, limits.least), limits.most);
  }

  /** A poll of an empty queue holds its slot for a minute, so it counts only against its own source. */
  private reserveFor(source: Source): SlotPermit | null {
    const awaited = [...this.reserved.values()].filter((other) => other === source).length;
    if (this.usedSince.size + awaited + 1 > this.limit) return null;
    const permit = {};
    this.reserved.set(permit, source);
    return permit;
  }
}
