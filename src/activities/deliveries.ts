import { evaluate } from '../interpreter/expression.js';
import { messageOf } from '../interpreter/failure.js';
import { type Json, jsonBytes, preview, readPath } from '../interpreter/json.js';
import { valueProblem } from '../interpreter/json-schema.js';
import { limits, overLimit } from '../interpreter/limits.js';
import { allSteps, type Plan, stepsWithin, type WaitAction } from '../interpreter/plan.js';
import type { Delivery } from '../interpreter/protocol.js';
import { isEnded, isRetryable } from '../interpreter/state.js';
import { rewindsOf, stepKeyOf } from '../interpreter/wait-id.js';
import { latestAttempt } from '../store/attempts.js';
import { appendEvents } from '../store/events.js';
import { hashOf, newId } from '../store/ids.js';
import { encode } from '../store/json-text.js';
import { getRevision } from '../store/revisions.js';
import { awaitingParentId, findRun, isBeingRetried, summaryOf } from '../store/runs.js';
import type { Tx } from '../store/store.js';
import type { DeliveryRow, RunRow, WaitRow } from '../store/tables.js';
import { deliveriesOf, keptDeliveries, latestOpening, useDelivery } from '../store/waits.js';
import { Redactor } from './redaction.js';

/** A callback, however it came: by its URL, by `pm_workflow input` or by a Temporal signal. */
export interface Callback {
  waitId: string;
  kind: 'callback' | 'signal';
  origin?: string;
  by?: string;
  outcome?: string;
  payload: Json;
}

export type Receipt =
  | { is: 'accepted' | 'duplicate' | 'kept'; delivery: DeliveryRow }
  | { is: 'ignored' }
  | {
      is: 'refused';
      code: 'not_found' | 'too_large' | 'invalid_request' | 'input_conflict' | 'wait_closed';
      message: string;
    };

/** The wait of an effect whose pauses a callback can end. It recurs for as long as its step lasts. */
const wakeUp: WaitAction = { kind: 'wait', outcomes: ['ok'], outcomesListed: false };
/** A sender may report "running" and then "passed" during one check. Each ends one pause, in order. */
const maxKeptWakeUps = 16;

function callbackWaitOf(plan: Plan, stepKey: string): WaitAction | undefined {
  const action = allSteps(plan).find((step) => step.id === stepKey)?.action;
  if (action?.kind === 'effect') return action.wakes ? wakeUp : undefined;
  return action?.kind === 'wait' && !action.gate ? action : undefined;
}

/** The run must be locked. */
export async function receiveCallback(tx: Tx, run: RunRow, callback: Callback): Promise<Receipt> {
  const { waitId } = callback;
  const stepKey = stepKeyOf(waitId);
  const { plan } = await getRevision(tx.db, run.revisionId);
  const action = callbackWaitOf(plan, stepKey);
  if (!action) return refused('not_found', `The run has no step "${stepKey}" that waits for a callback.`);
  const bytes = jsonBytes(callback.payload);
  // A body at the limit grows a little as JSON text.
  if (bytes > limits.callbackBytes + 2)
    return refused('too_large', overLimit('The payload', bytes, limits.callbackBytes));

  // Senders often echo the URL that they were given.
  const payload = new Redactor().json(callback.payload);
  const outcome = callback.outcome ?? impliedOutcome(action, payload);
  const hash = hashOf([outcome, payload]);
  const wait = await latestOpening(tx.db, run.id, waitId);
  if (!wait && wasRenewed(run, plan, waitId)) {
    return refused('wait_closed', 'The run was repeated from an earlier step, and this wait has a new callback now.');
  }
  const isPast = action === wakeUp && (await latestAttempt(tx.db, run.id, stepKey))?.status === 'completed';
  const isCutShort = wait?.status === 'timed_out' || wait?.status === 'cancelled';
  const isReopening = isCutShort && (await isRetryOnItsWay(tx, run));
  // The sender of a signal cannot be told to send it again after a retry.
  const mayGoOn = !isEnded(run.status) || (run.status === 'failed' && callback.kind === 'signal');
  const mayOpen = isReopening || (mayGoOn && !isPast && (!wait || wait.recurs === 1));
  const isOpen = wait?.status === 'waiting';
  const room = action === wakeUp ? maxKeptWakeUps : 1;
  const earlier = isOpen
    ? undefined
    : await earlierDelivery(tx, run, { waitId, hash, room }, mayOpen ? undefined : wait);
  if (earlier?.hash === hash && (earlier.round !== null || mayOpen)) return { is: 'duplicate', delivery: earlier };
  if (!isOpen && !mayOpen && wait?.status !== 'resolved')
    return refused('wait_closed', closedMessage(run, wait, isPast));

  const passedOver = whyPassedOver(action, payload);
  if (passedOver) {
    await appendEvents(tx, run, [{ type: 'callback_ignored', stepKey, detail: { payload: { reason: passedOver } } }]);
    return { is: 'ignored' };
  }
  if (earlier)
    return refused('input_conflict', `The wait "${waitId}" already has a different input. This one was not used.`);
  if (typeof outcome !== 'string' || !action.outcomes.includes(outcome)) {
    const got = outcome === undefined ? 'none was given' : `got ${preview(outcome)}`;
    const how = 'Give it as `outcome`, or in a callback URL as ?outcome=.';
    return refused('invalid_request', `The outcome must be one of ${action.outcomes.join(', ')}, but ${got}. ${how}`);
  }
  const problem = action.payloadSchema !== undefined && valueProblem(action.payloadSchema, payload);
  if (problem) return refused('invalid_request', `The payload does not fit the wait's schema: ${problem}`);

  const source = { waitId, stepKey, kind: callback.kind, origin: callback.origin ?? null };
  const delivery = await recordDelivery(
    tx,
    run,
    source,
    { outcome, payload, by: callback.by },
    isOpen ? wait : undefined,
  );
  return { is: isOpen ? 'accepted' : 'kept', delivery };
}

/** The summary may lag behind the run, so a wait of a later era than it knows is one to come. */
function wasRenewed(run: RunRow, plan: Plan, waitId: string): boolean {
  if (rewindsOf(waitId) >= rewindsOf(summaryOf(run).era)) return false;
  return stepsWithin(plan.body).some(({ id }) => id === stepKeyOf(waitId));
}

/** A retry of a parent's step reaches its stopped child only once the parent has read it. */
async function isRetryOnItsWay(tx: Tx, run: RunRow): Promise<boolean> {
  if (isBeingRetried(run)) return true;
  const parentId = isRetryable(run.status) && awaitingParentId(run);
  const parent = parentId && (await findRun(tx.db, parentId));
  return parent ? isRetryOnItsWay(tx, parent) : false;
}

/** Stores a delivery, and settles the wait with it if that is open. */
export async function recordDelivery(
  tx: Tx,
  run: RunRow,
  source: Pick<DeliveryRow, 'waitId' | 'stepKey' | 'kind' | 'origin'>,
  body: Delivery,
  open: WaitRow | undefined,
): Promise<DeliveryRow> {
  const facts = {
    id: newId(),
    runId: run.id,
    round: null,
    hash: hashOf([body.outcome, body.payload]),
    receivedAt: tx.now,
  };
  const delivery = { ...source, ...facts, body: encode(body) };
  await tx.db.insertInto('deliveries').values(delivery).execute();
  if (open) await useDelivery(tx, run, open, delivery);
  return { ...delivery, round: open?.round ?? null };
}

/** The body's own `outcome` counts only where the author listed outcomes; elsewhere it is just data. */
function impliedOutcome(action: WaitAction, payload: Json): Json | undefined {
  const named = action.outcomesListed ? readPath(payload, ['outcome']) : undefined;
  return named ?? (action.outcomes.length === 1 ? action.outcomes[0] : undefined);
}

/** The delivery that this one repeats, or that leaves no room for it. */
async function earlierDelivery(
  tx: Tx,
  run: RunRow,
  { waitId, hash, room }: { waitId: string; hash: string; room: number },
  settled: WaitRow | undefined,
): Promise<DeliveryRow | undefined> {
  if (settled) return deliveriesOf(tx.db, run.id, waitId).where('round', '=', settled.round).executeTakeFirst();
  const kept = await keptDeliveries(tx.db, run.id, waitId).execute();
  return kept.at(-1)?.hash === hash ? kept.at(-1) : kept[room - 1];
}

/** A webhook also sends events of other shapes, so a filter that cannot read one passes it over. */
function whyPassedOver({ accepts }: WaitAction, payload: Json): string | undefined {
  try {
    return !accepts || evaluate(accepts, { read: () => payload }) === true ? undefined : '`when` is not true for it.';
  } catch (thrown) {
    return messageOf(thrown);
  }
}

function closedMessage(run: RunRow, wait: WaitRow | undefined, isPast: boolean): string {
  if (isPast) return 'The wait is closed: its step has completed. The input was not used.';
  const why = wait ? { timed_out: 'it timed out', skipped: 'its step was skipped' }[wait.status as string] : undefined;
  return `The wait is closed: ${why ?? (isEnded(run.status) ? `the run is ${run.status}` : 'it was cancelled')}. The input was not used.`;
}

function refused(code: Extract<Receipt, { is: 'refused' }>['code'], message: string): Receipt {
  return { is: 'refused', code, message };
}
