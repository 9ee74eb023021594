import type { AgentTurn } from '../agents/turn.js';

/** Ends a coding agent's turn when its time is up, or when something else has gone wrong with it. */
export class TurnClock {
  readonly signal: AbortSignal;
  private readonly controller = new AbortController();
  private timer?: NodeJS.Timeout;

  constructor(private readonly turn: AgentTurn) {
    this.signal = AbortSignal.any([turn.context.signal, this.controller.signal]);
    this.run();
  }

  /** The time that `work` takes is not the agent's. One call at a time. */
  async stoppedFor<T>(work: () => Promise<T>): Promise<T> {
    clearTimeout(this.timer);
    const stoppedAt = Date.now();
    try {
      return await work();
    } finally {
      this.turn.progress.usage.durationMs -= Date.now() - stoppedAt;
      if (!this.signal.aborted) this.run();
    }
  }

  end(reason?: unknown): void {
    clearTimeout(this.timer);
    this.controller.abort(reason);
  }

  private run(): void {
    this.timer = setTimeout(() => this.end(this.turn.outOfTime()), Math.max(0, this.turn.remainingMs));
  }
}
