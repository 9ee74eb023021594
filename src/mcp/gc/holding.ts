import { summaryOf } from '../../service/runs/listing.js';
import { listEvents } from '../../service/runs/run-events.js';
import { type Watch, watchRun } from '../../service/runs/watching.js';
import type { RunRow } from '../../store/tables.js';
import type { ActionContext } from '../actions.js';
import { statusName } from './execution-view.js';

export interface Hold {
  until: Watch['until'];
  /** In milliseconds. */
  timeout?: number;
  /** Seconds between progress notifications while nothing changes. */
  interval?: number;
  onChange?: Watch['onChange'];
}

export type WatchedEvent = { event: string; data: { id: string; status?: string; step?: string | null } };

export function progressLine({ event, data: { status, step, id } }: WatchedEvent): string {
  return [event, status && `status=${status}`, step && `step=${step}`, `id=${id}`].filter(Boolean).join(' ');
}

export function statusEvent(run: RunRow): WatchedEvent {
  return { event: 'status', data: { id: run.id, status: statusName(run.status), step: summaryOf(run).currentStep } };
}

/** Hosts give up on a call at 60 s, unless progress keeps it alive. */
export async function heldExecution({ service, signal, progress }: ActionContext, runId: string, hold: Hold) {
  const { until, timeout: timeoutMs = progress ? 300_000 : 50_000, interval = 5 } = hold;
  const deadline = Date.now() + timeoutMs;
  let line = '';
  const heartbeat = progress && setInterval(() => line && progress(line), interval * 1000);
  async function onChange(run: RunRow) {
    const before = line;
    line = progressLine(statusEvent(run));
    if (hold.onChange) await hold.onChange(run);
    else if (line !== before) progress?.(line);
  }
  try {
    const run = await watchRun(service, runId, { until, timeoutMs, signal, onChange });
    return { run, isLate: Date.now() >= deadline };
  } finally {
    clearInterval(heartbeat);
  }
}

/** Hands each of the run's events after `afterSeq` to `take`. Gives the place to go on from. */
export async function readEvents(
  { service }: ActionContext,
  run: RunRow,
  afterSeq: number,
  take: (event: WatchedEvent) => void,
): Promise<number> {
  let seq = afterSeq;
  for (let hasMore = true; hasMore;) {
    const { events, page } = await listEvents(service, run, { afterSeq: seq, limit: 500 });
    for (const event of events) {
      take({ event: event.eventType, data: { id: run.id, step: event.path ?? event.stepKey } });
      seq = event.seq;
    }
    hasMore = page.hasMore;
  }
  return seq;
}
