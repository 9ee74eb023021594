import { consoleLink, type Notice, postNotice } from '../activities/notice.js';
import {
  dropUnwantedNotifications,
  type NotificationRow,
  releaseNotification,
  takeDueNotifications,
} from '../store/notifications.js';
import { findRun } from '../store/runs.js';
import type { RunRow } from '../store/tables.js';
import { findRound } from '../store/waits.js';
import type { Service } from './service.js';

const retryDelaysMs = [1, 5, 30, 120, 600, 1800, 3600].map((seconds) => seconds * 1000);
const timeoutMs = 10_000;
const batch = 16;

/** Sends what is owed to `notify.url`. Any number of processes may do so at once. */
export async function sendNotifications(service: Service): Promise<void> {
  const { store, settings } = service;
  for (;;) {
    const { notify } = settings.config();
    const due = await store.write(async (tx) => {
      await dropUnwantedNotifications(tx, notify?.on ?? []);
      return takeDueNotifications(tx, batch, 3 * timeoutMs);
    });
    if (!notify) return;
    await Promise.all(due.map((notification) => attempt(service, notify.url, notification)));
    if (due.length < batch) return;
  }
}

async function attempt(service: Service, url: string, notification: NotificationRow): Promise<void> {
  const { id, runId, schedule, event, attempts } = notification;
  const notice = await noticeOf(service, notification);
  const context = { idempotencyKey: id, signal: AbortSignal.timeout(timeoutMs) };
  const cause = notice && (await postNotice(service.settings, url, notice, context));
  const retryInMs = cause ? retryDelaysMs[attempts - 1] : undefined;
  if (cause) {
    const next = retryInMs === undefined ? 'It is given up.' : 'It will be tried again.';
    service.log.warn({ runId, schedule, event, attempts, cause }, `A notification was not delivered. ${next}`);
  }
  await service.store.write((tx) => releaseNotification(tx, id, retryInMs));
}

/** Nobody is called to a test run, or to a gate that has closed. */
async function runToTellOf({ store }: Service, { runId, round }: NotificationRow): Promise<RunRow | undefined> {
  if (runId === null) return undefined;
  const run = await findRun(store.db, runId);
  if (!run || (await findRun(store.db, run.rootId))?.origin === 'test') return undefined;
  return round === null || (await findRound(store.db, runId, round))?.status === 'waiting' ? run : undefined;
}

/** It holds no prompt, error text or value: those may be private, and a chat service would read them as markup. */
async function noticeOf(
  service: Service,
  notification: NotificationRow,
): Promise<(Notice & { schedule?: string }) | undefined> {
  const { event, status, step, category, schedule } = notification;
  const place = `${step ? ` at ${step}` : ''}${category ? ` (${category})` : ''}`;
  if (schedule !== null) {
    const text = `The schedule ${schedule} could not start a run${place}. See: holdfast schedule list`;
    return { text, runId: null, status, link: `${service.settings.publicUrl}/console/runs`, schedule };
  }
  const run = await runToTellOf(service, notification);
  if (!run) return undefined;
  const happened = { failed: 'failed', blocked: 'is blocked', approval: 'needs a decision', completed: 'completed' };
  const news =
    run.family === 'crewhelm' ? `A Workflow ${happened[event]}` : `${run.workflowKey} ${happened[event]}${place}`;
  const link = consoleLink(service.settings, run.id);
  return { text: `${news.replace(/[<>@]/g, '')}: ${link}`, runId: run.id, status, link };
}
