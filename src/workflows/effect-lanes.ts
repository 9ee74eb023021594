import type { EffectReply } from '../activities/contract.js';
import { type EffectRequest, quickEffects } from '../interpreter/effect.js';
import { ordinary, quickEffect } from './proxies.js';

/** Payloads stay under 16 KiB each, so these keep one workflow task well under gRPC's 4 MiB. */
const maxInFlight = 128;
const quickBudget = { effects: 128, ms: 1000 };

export interface LaneEvents {
  /** `inNewTask` is false while the workflow task that started the effect is still open. */
  onReply(request: EffectRequest, reply: EffectReply & { at: number }, inNewTask: boolean): void;
  track(activity: Promise<unknown>, isLocal: boolean): void;
}

/**
 * The one place where effects are dispatched. A short one runs in a local activity, at the cost of one history event;
 * one that outlasts it is joined by an ordinary activity. Local activities hold the workflow task open, and nothing
 * else reaches the run meanwhile, so each task has a budget for them.
 */
export class EffectLanes {
  /** Those of this execution that had no other beside them. */
  loneQuickEffects = 0;
  private readonly queue: EffectRequest[] = [];
  private inFlight = 0;
  private quickInFlight = 0;
  private quickInTask = 0;
  private firstQuickAt = 0;

  constructor(private readonly events: LaneEvents) {}

  add(request: EffectRequest): void {
    this.queue.push(request);
  }

  taskBegan(): void {
    this.quickInTask = 0;
  }

  /** Whether more is about to happen in this workflow task. */
  awaitsQuickEffects(): boolean {
    return this.quickInFlight > 0;
  }

  /** Dispatches what it may, and says what the run should do about the rest. */
  dispatch(now: number): { handedOff: boolean; needsNewTask: boolean } {
    let handedOff = false;
    for (let request = this.queue[0]; request && this.inFlight < maxInFlight; request = this.queue[0]) {
      const isQuick = quickEffects.includes(request.effect);
      if (isQuick && this.quickInTask === 0) this.firstQuickAt = now;
      const isSpent = this.quickInTask >= quickBudget.effects || now - this.firstQuickAt > quickBudget.ms;
      if (isQuick && isSpent) return { handedOff, needsNewTask: true };
      this.queue.shift();
      this.inFlight++;
      if (isQuick) this.tryQuickly(request);
      else this.handOff(request);
      handedOff ||= !isQuick;
    }
    return { handedOff, needsNewTask: false };
  }

  private tryQuickly(request: EffectRequest): void {
    if (this.quickInFlight === 0) this.loneQuickEffects++;
    this.quickInTask++;
    this.quickInFlight++;
    const activity = quickEffect(request);
    const heard = activity.then((reply) => {
      this.quickInFlight--;
      if (reply.is === 'running') this.handOff(request);
      else this.inFlight--;
      this.events.onReply(request, reply, false);
    });
    this.events.track(heard, true);
  }

  private handOff(request: EffectRequest): void {
    const heard = ordinary(request.summary, true)
      .runEffect(request)
      .then((reply) => {
        this.inFlight--;
        this.events.onReply(request, reply, true);
      });
    this.events.track(heard, false);
  }
}
