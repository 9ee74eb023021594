import { Redactor } from '../../activities/redaction.js';
import { asText, clip } from '../../interpreter/json.js';
import { limits } from '../../interpreter/limits.js';
import { isEnded, type RunError } from '../../interpreter/state.js';
import { stepKeyOf } from '../../interpreter/wait-id.js';
import { appendEvents } from '../../store/events.js';
import { decodeIfAny } from '../../store/json-text.js';
import { lockRun, summaryOf } from '../../store/runs.js';
import type { RunRow } from '../../store/tables.js';
import type { Service } from '../service.js';
import { requireCallbackToken } from './callbacks.js';

/* Only its sender sees that a callback was refused. Whoever reads the run would think that none had come. */

export async function noteRejection(service: Service, token: string, message: string): Promise<void> {
  const { runId, waitId } = requireCallbackToken(service, token);
  const detail = { payload: { reason: clip(new Redactor().text(message), limits.errorChars) } };
  await service.store.write(async (tx) => {
    const run = await lockRun(tx, runId);
    if (!run || isEnded(run.status)) return;
    await appendEvents(tx, run, [{ type: 'callback_rejected', stepKey: stepKeyOf(waitId), detail }]);
  });
}

/** The run's error. That of a wait that timed out also says why its last callback was not used. */
export async function explainedError({ store }: Service, run: RunRow): Promise<RunError | undefined> {
  const { error } = summaryOf(run);
  if (error?.category !== 'timeout' || !error.stepKey) return error;
  const last = await store.db
    .selectFrom('events')
    .select('detail')
    .where((where) => where.and({ runId: run.id, stepKey: error.stepKey }))
    .where('type', 'in', ['callback_rejected', 'callback_ignored', 'callback_received'])
    .orderBy('seq', 'desc')
    .limit(1)
    .executeTakeFirst();
  const reason = asText(decodeIfAny(last?.detail)?.payload?.reason);
  return reason ? { ...error, message: `${error.message} A callback came and was not used: ${reason}` } : error;
}
