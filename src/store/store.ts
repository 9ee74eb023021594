import { EventEmitter } from 'node:events';
import type { Kysely } from 'kysely';
import type { StoredEvent } from './events.js';
import type { Dialect } from './migrations/schema.js';
import type { Tables } from './tables.js';

export type Db = Kysely<Tables>;

/** What one database does its own way. */
export interface Database {
  dialect: Dialect;
  db: Db;
  /** Resolves once the work is durable. */
  transact<T>(work: (db: Db) => Promise<T>): Promise<T>;
  /** Held until the transaction ends. Shared locks keep out only those that are not shared. */
  lock(db: Db, name: string, mode?: 'shared'): Promise<void>;
  /** Tells other processes, when the transaction commits, that a tree of runs has changed. */
  announce(db: Db, rootId: string): Promise<void>;
  listen(onChange: (rootId: string) => void): void;
  close(): Promise<void>;
}

export interface Tx {
  /** Inside a write, use no other connection: SQLite has only the one. */
  readonly db: Db;
  readonly now: number;
  lock(name: string, mode?: 'shared'): Promise<void>;
  /** Trees of runs whose watchers are woken after the commit. */
  readonly changed: Set<string>;
  /** Runs whose outbox entry is sent after the commit. */
  readonly toNudge: Set<string>;
  /** Events that are new, for the log and the metrics after the commit. */
  readonly events: StoredEvent[];
  /** Whether effects were asked to stop. */
  stopsEffects: boolean;
}

/** Emitted after a commit, in the process that made it. */
type Notices = { nudge: [runId: string]; stopEffects: []; event: [StoredEvent] };

export class Store {
  readonly db: Db;
  readonly dialect: Dialect;
  /** Whether other workers may use it. SQLite is in the home, whose lock admits one. */
  readonly isShared: boolean;
  readonly notices = new EventEmitter<Notices>();
  private readonly watchers = new EventEmitter().setMaxListeners(0);

  constructor(private readonly database: Database) {
    this.db = database.db;
    this.dialect = database.dialect;
    this.isShared = database.dialect === 'postgres';
    database.listen((rootId) => this.watchers.emit(rootId));
  }

  /** The one way to change the store. `work` may only query: other writers wait for it. */
  async write<T>(work: (tx: Tx) => Promise<T>): Promise<T> {
    const { database } = this;
    const { tx, result } = await database.transact(async (db) => {
      const lock: Tx['lock'] = (name, mode) => database.lock(db, name, mode);
      const tx: Tx = {
        db,
        now: Date.now(),
        lock,
        changed: new Set(),
        toNudge: new Set(),
        events: [],
        stopsEffects: false,
      };
      const result = await work(tx);
      for (const rootId of tx.changed) await database.announce(db, rootId);
      return { tx, result };
    });
    for (const runId of tx.toNudge) this.notices.emit('nudge', runId);
    for (const event of tx.events) this.notices.emit('event', event);
    if (tx.stopsEffects) this.notices.emit('stopEffects');
    for (const rootId of tx.changed) this.watchers.emit(rootId);
    return result;
  }

  /** Calls `onChange` whenever a run of the tree changes, in any process. Gives the function that ends it. */
  watch(rootId: string, onChange: () => void): () => void {
    this.watchers.on(rootId, onChange);
    return () => this.watchers.off(rootId, onChange);
  }

  async ping(): Promise<void> {
    await this.db.selectFrom('installation').select('name').execute();
  }

  close(): Promise<void> {
    return this.database.close();
  }
}

/** Keeps a statement under both databases' limits on parameters. */
export function inChunks<T>(items: T[]): T[][] {
  const size = 500;
  return Array.from({ length: Math.ceil(items.length / size) }, (_, index) =>
    items.slice(index * size, (index + 1) * size),
  );
}
