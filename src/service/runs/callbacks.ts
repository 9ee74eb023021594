import { type Callback, type Receipt, receiveCallback } from '../../activities/deliveries.js';
import { waitUlid } from '../../interpreter/derived-ids.js';
import { stepKeyOf } from '../../interpreter/wait-id.js';
import { decode } from '../../store/json-text.js';
import { lockRun } from '../../store/runs.js';
import type { Tx } from '../../store/store.js';
import type { RunRow } from '../../store/tables.js';
import { waitsOf } from '../../store/waits.js';
import { requireShallow } from '../nesting.js';
import { Refusal } from '../refusal.js';
import { once, type Request } from '../requests.js';
import type { Service } from '../service.js';
import { mismatch, type References, requireMatching } from './input-references.js';
import { requireLockedRun } from './lookup.js';
import { decidingCommand } from './open-waits.js';

export type InputReceipt = {
  accepted: boolean;
  duplicate: boolean;
  /** The wait has not opened yet, and the input is kept for it. */
  early?: true;
  ignored?: true;
  inputUlid?: string;
  runUlid: string;
  waitUlid?: string | null;
  stepKey: string;
  outcome?: string;
};

function receiptOf(run: RunRow, waitId: string, receipt: Receipt): InputReceipt {
  if (receipt.is === 'refused') throw new Refusal(receipt.code, receipt.message);
  const place = { runUlid: run.id, stepKey: stepKeyOf(waitId) };
  if (receipt.is === 'ignored') return { accepted: false, duplicate: false, ignored: true, ...place };
  const { id, round, body } = receipt.delivery;
  return {
    accepted: true,
    duplicate: receipt.is === 'duplicate',
    inputUlid: id,
    ...place,
    outcome: decode(body).outcome,
    ...(round === null ? { early: true, waitUlid: null } : { waitUlid: waitUlid(run.id, round) }),
  };
}

const wrongToken = () =>
  new Refusal('not_found', 'This callback token is not one that was issued. Check that it was copied whole.');

/** Lets a route refuse a wrong token before it reads the body. */
export function requireCallbackToken({ callbacks }: Service, token: string) {
  const address = callbacks.verify(token);
  if (!address) throw wrongToken();
  return address;
}

/** A delivery to a callback URL, where the token is the only credential. */
export function deliverCallback(
  service: Service,
  token: string,
  input: Pick<Callback, 'outcome' | 'payload'>,
): Promise<InputReceipt> {
  const { runId, waitId } = requireCallbackToken(service, token);
  requireShallow(input.payload, 'The payload');
  return service.store.write(async (tx) => {
    const run = await lockRun(tx, runId);
    if (!run) throw new Refusal('wait_closed', 'The wait is closed: its run has been deleted.');
    return receiptOf(run, waitId, await receiveCallback(tx, run, { ...input, waitId, kind: 'callback' }));
  });
}

export interface Input extends Pick<Callback, 'outcome' | 'payload' | 'origin'>, References {
  runId: string;
  callbackToken?: string;
}

/** The same through a tool call, where whatever else names the wait must agree with the token. */
export async function recordInput(service: Service, request: Request, input: Input): Promise<InputReceipt> {
  const { result, isRepeat } = await once(service, request, async (tx) => {
    const run = await requireLockedRun(tx, input.runId);
    const waitId = await addressedWait(service, tx, run, input);
    const { outcome, payload, origin } = input;
    return receiptOf(
      run,
      waitId,
      await receiveCallback(tx, run, { waitId, kind: 'callback', outcome, payload, origin, by: request.caller.name }),
    );
  });
  return isRepeat ? { ...result, duplicate: true } : result;
}

async function addressedWait(service: Service, tx: Tx, run: RunRow, input: Input): Promise<string> {
  const { stepKey = '', callbackToken } = input;
  const address = callbackToken === undefined ? undefined : service.callbacks.verify(callbackToken);
  if (!address || stepKeyOf(address.waitId) !== stepKey) {
    const gates = waitsOf(tx.db, run.id).where('kind', '=', 'gate').where('stepKey', '=', stepKey);
    const gate = await gates.orderBy('openedAt', 'desc').limit(1).executeTakeFirst();
    if (gate) {
      const message = `"${stepKey}" is a human gate, which no input can decide. Ask an operator to run \`${decidingCommand(gate)}\`.`;
      throw new Refusal('forbidden', message);
    }
  }
  if (callbackToken === undefined)
    throw new Refusal('invalid_request', 'callbackToken is required. get_run with includeWaits shows it.');
  if (!address) throw wrongToken();
  if (address.runId !== run.id) throw mismatch('runUlid');
  await requireMatching(tx.db, run, address.waitId, input);
  return address.waitId;
}
