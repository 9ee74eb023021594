import { isStopped } from '../../interpreter/state.js';
import { hasOutboxEntry } from '../../store/outbox.js';
import { summaryOf } from '../../store/runs.js';
import type { RunRow } from '../../store/tables.js';
import type { Service } from '../service.js';
import { requireRun } from './lookup.js';
import { openWaitsUnder } from './open-waits.js';

/** A notification from another process can be lost with its connection. */
const lookAgainMs = 2000;

/** How long the reply to a change waits for the run to take it in, where the caller has not asked to wait longer. */
export const brieflyMs = 3000;

export interface Watch {
  /**
   * `heard`: the run has read every message. `stop`: it has stopped. `person`: that, or it needs a decision.
   * `input`: that, or it needs a callback. `idle`: that, or it waits for anything at all.
   */
  until: 'heard' | 'stop' | 'person' | 'input' | 'idle';
  /** Infinity for none. */
  timeoutMs: number;
  signal?: AbortSignal;
  onChange?(run: RunRow): unknown;
}

/** Gives the run as it stands once the condition holds, the time is up or the caller has gone. */
export async function watchRun(service: Service, runId: string, watch: Watch): Promise<RunRow> {
  const { store } = service;
  const first = await requireRun(service, runId);
  if (watch.timeoutMs <= 0) return first;
  const deadline = Date.now() + watch.timeoutMs;
  let changed = false;
  let wake = () => {};
  const onChange = () => {
    changed = true;
    wake();
  };
  const unwatch = store.watch(first.rootId, onChange);
  watch.signal?.addEventListener('abort', onChange);
  try {
    for (;;) {
      changed = false;
      // Read before the run: an entry leaves the outbox together with the status that it led to.
      const isQuiet = !(await hasOutboxEntry(
        store.db,
        watch.until === 'heard' ? 'runId' : 'rootId',
        watch.until === 'heard' ? runId : first.rootId,
      ));
      const run = await requireRun(service, runId);
      await watch.onChange?.(run);
      const leftMs = deadline - Date.now();
      if (leftMs <= 0 || watch.signal?.aborted || (await holds(service, run, watch.until, isQuiet))) return run;
      if (changed) continue;
      await new Promise<void>((resolve) => {
        const timer = setTimeout(resolve, Math.min(leftMs, lookAgainMs));
        wake = () => resolve(clearTimeout(timer));
      });
    }
  } finally {
    unwatch();
    watch.signal?.removeEventListener('abort', onChange);
  }
}

async function holds(service: Service, run: RunRow, until: Watch['until'], isQuiet: boolean): Promise<boolean> {
  if (run.status === 'completed' || run.status === 'failed') return true;
  if (!isQuiet) return false;
  if (until === 'heard' || isStopped(run.status) || summaryOf(run).paused) return true;
  if (until === 'stop' || run.status !== 'waiting') return false;
  if (until === 'idle' && summaryOf(run).waitingOn.some(({ kind }) => kind === 'sleep')) return true;
  const waits = await openWaitsUnder(service.store.db, run, until === 'person' ? 'gate' : undefined);
  // A wait that may open again ends by itself, when its step next looks.
  return waits.some((wait) => wait.runStatus === 'waiting' && !wait.recurs);
}
