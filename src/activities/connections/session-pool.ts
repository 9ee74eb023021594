import type { Supervisor } from '../processes/supervisor.js';
import type { Endpoint, McpSession } from './mcp-session.js';
import { SessionExpired } from './tool-call.js';

interface Slot {
  fingerprint: string;
  opening: Promise<McpSession>;
  session?: McpSession;
  abandon: AbortController;
  users: number;
}

/** Keeps one session open for each connection. A replaced session closes once its calls have finished. */
export class SessionPool {
  readonly #current = new Map<string, Slot>();
  readonly #unclosed = new Set<Slot>();

  constructor(private readonly supervisor: Supervisor) {}

  async use<T>(name: string, endpoint: Endpoint, work: (session: McpSession) => Promise<T>): Promise<T> {
    for (let isRepeat = false; ; isRepeat = true) {
      const slot = this.#slotFor(name, endpoint);
      slot.users++;
      try {
        slot.session = await slot.opening;
        return await work(slot.session);
      } catch (thrown) {
        const isExpired = thrown instanceof SessionExpired;
        if ((isExpired || !slot.session) && this.#current.get(name) === slot) this.#current.delete(name);
        if (!isExpired || isRepeat) throw thrown;
      } finally {
        slot.users--;
        if (slot.users === 0 && this.#current.get(name) !== slot) void this.#close(slot);
      }
    }
  }

  keepOnly(names: string[]): void {
    for (const name of this.#current.keys()) if (!names.includes(name)) this.#retire(name);
  }

  async close(): Promise<void> {
    this.#current.clear();
    await Promise.all([...this.#unclosed].map((slot) => this.#close(slot)));
  }

  #slotFor(name: string, endpoint: Endpoint): Slot {
    const fingerprint = JSON.stringify(endpoint);
    const current = this.#current.get(name);
    if (current?.fingerprint === fingerprint && !current.session?.isClosed) return current;
    this.#retire(name);
    const abandon = new AbortController();
    // The SDK is slow to load, and many installations have no connection.
    const opening = import('./mcp-session.js').then(({ McpSession }) =>
      McpSession.open(endpoint, this.supervisor, abandon.signal),
    );
    const slot = { fingerprint, opening, abandon, users: 0 };
    this.#current.set(name, slot);
    this.#unclosed.add(slot);
    return slot;
  }

  #retire(name: string): void {
    const slot = this.#current.get(name);
    this.#current.delete(name);
    if (slot?.users === 0) void this.#close(slot);
  }

  async #close(slot: Slot): Promise<void> {
    slot.abandon.abort();
    // A session that never opened has already failed its users.
    await slot.opening.then((session) => session.close()).catch(() => {});
    this.#unclosed.delete(slot);
  }
}
