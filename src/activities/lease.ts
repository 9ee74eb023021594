import { newId } from '../store/ids.js';
import type { Store } from '../store/store.js';
import { endLeasesAt, renewLease } from '../store/workers.js';

const leaseMs = 10_000;
const renewEveryMs = 2000;
/** Work stops this long before the lease runs out, which also allows for clocks that differ between hosts. */
const marginMs = 2000;

interface LeaseEvents {
  /** Effects may run until this time. */
  onRenewed(workUntil: number): void;
  onError(error: unknown): void;
}

/** A worker's hold on all its claims in the journal. */
export class Lease {
  readonly workerId = newId();
  private workUntil = 0;
  private renewing?: Promise<void>;
  private timer?: NodeJS.Timeout;

  /** `place` is the host and the home, where the home's lock admits one worker at a time. */
  constructor(
    private readonly store: Store,
    private readonly place: string,
    private readonly events: LeaseEvents,
  ) {}

  /** Call it once the processes that an earlier worker left here are dead: its claims are then free at once. */
  async take(): Promise<void> {
    await this.store.write((tx) => endLeasesAt(tx, this.place));
    await this.renew();
    this.timer = setInterval(() => this.renew().catch(this.events.onError), renewEveryMs);
  }

  hasLapsed(): boolean {
    return Date.now() > this.workUntil;
  }

  /** A claim made on a lease that is running out could be taken over while its effect starts. */
  async ensureFresh(): Promise<void> {
    if (Date.now() > this.workUntil - 2 * renewEveryMs) await this.renew();
  }

  async end(): Promise<void> {
    clearInterval(this.timer);
    await this.renewing;
    await this.store.write((tx) => endLeasesAt(tx, this.place));
  }

  private renew(): Promise<void> {
    const leaseUntil = Date.now() + leaseMs;
    this.renewing ??= this.store
      .write((tx) => renewLease(tx, { id: this.workerId, place: this.place }, leaseUntil))
      .then(() => {
        // Where nobody could take over, a full disk or a laptop's sleep is no reason to end running work.
        this.workUntil = this.store.isShared ? leaseUntil - marginMs : Number.MAX_SAFE_INTEGER;
        this.events.onRenewed(this.workUntil);
      })
      .finally(() => {
        this.renewing = undefined;
      });
    return this.renewing;
  }
}
