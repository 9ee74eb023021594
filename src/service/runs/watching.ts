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

export const untilHeard = { until: 'heard', timeoutMs: brieflyMs } as const;

export interface Watch {
  /**
   * `heard`: the run has read every message. `stop`: it has stopped. `person`: that, or it needs a decision.
   * `input`: that, or it needs a callback. `idle`: that, or it waits for anything at all.
   * A function is asked after each change in the run's tree.
   */
  until: 'heard' | 'stop' | 'person' | 'input' | 'idle' | ((run: RunRow) => Promise<boolean>);
  /** Infinity for none. */
  timeoutMs: number;
  signal?: AbortSignal;
  onChange?(run: RunRow): unknown;
}

/**
 * Gives the run as it stands once the condition holds, the time is up or the caller has gone. It listens before it
 * reads, so it takes the run for the root of its tree until the first read says otherwise.
 */
export async function watchRun(service: Service, runId: string, watch: Watch, rootId = runId): Promise<RunRow> {
  const { store } = service;
  if (watch.timeoutMs <= 0) return requireRun(service, runId);
  const deadline = Date.now() + watch.timeoutMs;
  let changed = false;
  let wake = () => {};
  const onChange = () => {
    changed = true;
    wake();
  };
  const unwatch = store.watch(rootId, onChange);
  watch.signal?.addEventListener('abort', onChange);
  try {
    for (;;) {
      changed = false;
      // Read before the run: an entry leaves the outbox together with the status that it led to.
      const isQuiet = !(await (watch.until === 'heard'
        ? hasOutboxEntry(store.db, 'runId', runId)
        : hasOutboxEntry(store.db, 'rootId', rootId)));
      const run = await requireRun(service, runId);
      if (run.rootId !== rootId) return watchRun(service, runId, watch, run.rootId);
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
  if (typeof until === 'function') return until(run);
  if (run.status === 'completed' || run.status === 'failed') return true;
  if (!isQuiet) return false;
  if (until === 'heard' || isStopped(run.status) || summaryOf(run).paused) return true;
  if (until === 'stop' || run.status !== 'waiting') return false;
  if (until === 'idle' && summaryOf(run).waitingOn.some(({ kind }) => kind === 'sleep')) return true;
  const waits = await openWaitsUnder(service.store.db, run, until === 'person' ? 'gate' : undefined);
  // A wait that may open again ends by itself, when its step next looks.
  return waits.some((wait) => wait.runStatus === 'waiting' && !wait.recurs);
}
