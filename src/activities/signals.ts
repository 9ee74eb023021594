import { z } from 'zod';
import { clip, type Json } from '../interpreter/json.js';
import { misnamesWait, stepKeyOf } from '../interpreter/wait-id.js';
import { appendEvents, hasEvent } from '../store/events.js';
import { getRevision } from '../store/revisions.js';
import type { Tx } from '../store/store.js';
import type { RunRow } from '../store/tables.js';
import { receiveCallback } from './deliveries.js';

/** A Temporal signal as it came. `id` stays the same when Temporal repeats the task that saw it. */
export type RawSignal = { id: string; name: string; args: Json[]; problem?: string };

const name = z.string().regex(/^[^\0]{1,1000}$/);
const inputSignal = z.tuple([
  z.strictObject({
    stepKey: name.nullish(),
    waitId: name.nullish(),
    outcome: name.nullish(),
    payload: z.json().optional(),
  }),
]);

/** A signal that cannot be used changes nothing, and leaves an event that says why. */
export async function receiveSignal(tx: Tx, run: RunRow, signal: RawSignal, era: string): Promise<void> {
  for (const type of ['signal_received', 'signal_rejected']) if (await hasEvent(tx, run.id, type, signal.id)) return;
  const problem = signal.problem ?? (await deliver(tx, run, signal, era));
  const detail = { payload: { signal: clip(signal.name, 100), ...(problem && { reason: clip(problem, 1000) }) } };
  await appendEvents(tx, run, [{ type: problem ? 'signal_rejected' : 'signal_received', identity: signal.id, detail }]);
}

async function deliver(tx: Tx, run: RunRow, signal: RawSignal, era: string): Promise<string | undefined> {
  if (signal.name !== 'input') return 'The only signal that a run takes is `input`.';
  const parsed = inputSignal.safeParse(signal.args);
  if (!parsed.success) return `It takes one argument, {stepKey, outcome, payload?}. ${z.prettifyError(parsed.error)}`;
  const [{ stepKey, waitId, outcome, payload = null }] = parsed.data;
  const key = stepKey ?? (waitId && stepKeyOf(waitId));
  if (!key) return 'It names no wait: give `stepKey` or `waitId`.';
  const { plan } = await getRevision(tx.db, run.revisionId);
  const id = waitId ?? key + era;
  if (misnamesWait(plan, key, id)) {
    return `"${id}" is not the id of a wait of the step "${key}". Give \`waitId\`, the value of callbacks.${key}.id.`;
  }
  const receipt = await receiveCallback(tx, run, {
    waitId: id,
    kind: 'signal',
    outcome: outcome ?? undefined,
    payload,
  });
  return receipt.is === 'refused' ? receipt.message : undefined;
}
