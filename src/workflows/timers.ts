import { CancellationScope, sleep } from '@temporalio/workflow';
import type { Timer } from '../interpreter/state.js';
import { summaryText } from './names.js';

/** Nested fan-outs can hold more timers than fit in a workflow task, or in a history. */
const maxStarted = 128;

export interface TimerEvents {
  readClock(): Promise<void>;
  onFired(id: string, timer: Timer): void;
  track(elapsed: Promise<unknown>): void;
}

/** Temporal holds a run's earliest timers. The others wait here for their turn. */
export class Timers {
  private readonly started = new Map<string, { at: number; scope: CancellationScope }>();
  private readonly queued = new Map<string, Timer>();
  /** No queued timer is due before this. */
  private queuedFrom = Number.POSITIVE_INFINITY;

  constructor(
    private readonly scope: CancellationScope,
    private readonly events: TimerEvents,
  ) {}

  set(id: string, timer: Timer): void {
    this.queued.set(id, timer);
    this.queuedFrom = Math.min(this.queuedFrom, timer.at);
  }

  clear(id: string): void {
    this.queued.delete(id);
    this.started.get(id)?.scope.cancel();
    this.started.delete(id);
  }

  dispatch(now: number): void {
    if (this.started.size > maxStarted / 2 && this.hasStartedBy(this.queuedFrom)) return;
    for (const [id, timer] of [...this.queued].sort(([, a], [, b]) => a.at - b.at)) {
      this.queuedFrom = timer.at;
      if (this.started.size >= maxStarted && this.hasStartedBy(timer.at)) return;
      this.start(id, timer, now);
    }
    this.queuedFrom = Number.POSITIVE_INFINITY;
  }

  private hasStartedBy(time: number): boolean {
    return [...this.started.values()].some(({ at }) => at <= time);
  }

  private start(id: string, timer: Timer, now: number): void {
    const scope = new CancellationScope({ cancellable: true, parent: this.scope });
    this.queued.delete(id);
    this.started.set(id, { at: timer.at, scope });
    const fired = () => {
      if (this.started.get(id)?.scope !== scope) return;
      this.started.delete(id);
      this.events.onFired(id, timer);
    };
    const elapsed = scope.run(() => sleep(Math.max(1, timer.at - now), { summary: summaryText(timer.summary) }));
    this.events.track(
      elapsed.then(
        () => this.events.readClock().then(fired),
        () => {},
      ),
    );
  }
}
