import { recordDelivery } from '../../activities/deliveries.js';
import { waitUlid } from '../../interpreter/derived-ids.js';
import { isJsonObject, type Json, type JsonObject, jsonBytes, readPath } from '../../interpreter/json.js';
import { limits, overLimit } from '../../interpreter/limits.js';
import type { Delivery } from '../../interpreter/protocol.js';
import { answersProblem } from '../../interpreter/questions.js';
import { decode, decodeIfAny } from '../../store/json-text.js';
import type { Tx } from '../../store/store.js';
import type { WaitRow } from '../../store/tables.js';
import { requireAccess } from '../access.js';
import { attribution, bareHandle } from '../actors.js';
import { Refusal } from '../refusal.js';
import { once, type Request } from '../requests.js';
import type { Service } from '../service.js';
import { requireLockedRun } from './lookup.js';
import { type OpenWait, openWaitsUnder } from './open-waits.js';

export interface WaitChoice {
  /** The wait may be in a descendant of this run. */
  runId: string;
  /** An id or a path. It may be left out when only one wait is open. */
  stepKey?: string;
  /** Ties the decision to the very opening that the operator has read. */
  waitUlid?: string;
  outcome: string;
  actorHandle?: string;
}

export interface Decision extends WaitChoice {
  comment?: string;
  answers?: JsonObject;
  /** The operator's edits to a pull request proposal. */
  proposal?: { title?: string; body?: string; draft?: boolean };
}

export type Decided = { runUlid: string; stepKey: string; outcome: string; inputUlid: string; waitUlid: string };

export async function decideGate(service: Service, request: Request, decision: Decision): Promise<Decided> {
  requireAccess(request.caller, 'operator', 'Deciding a human gate');
  const { result } = await once(service, request, async (tx) => {
    const wait = await chosenWait(tx, decision, 'gate');
    const by = bareHandle(decision.actorHandle ?? request.caller.name);
    const handles = (decodeIfAny(wait.authorizedHandles) ?? []).map(bareHandle);
    if (wait.authorizedHandles && !handles.includes(by) && !handles.includes(wait.actor)) {
      throw new Refusal(
        'forbidden',
        `"${wait.path}" may be decided by ${handles.join(', ') || 'nobody'}, not by ${by}. Use --as, or override the wait.`,
      );
    }
    const { outcome, comment } = decision;
    const origin = attribution(request.caller, decision.actorHandle);
    return settle(tx, wait, 'decision', origin, {
      outcome,
      by,
      comment,
      ...contentOf(decodeIfAny(wait.gate) ?? {}, decision),
    });
  });
  return result;
}

/** Settles a wait of either kind whose normal way is closed. */
export async function overrideWait(
  service: Service,
  request: Request,
  override: WaitChoice & { reason: string; payload?: Json },
): Promise<Decided> {
  requireAccess(request.caller, 'operator', 'Overriding a wait');
  const { result } = await once(service, request, async (tx) => {
    const { outcome, payload = null, reason: comment, actorHandle } = override;
    const bytes = jsonBytes(payload);
    if (bytes > limits.callbackBytes)
      throw new Refusal('too_large', overLimit('The payload', bytes, limits.callbackBytes));
    const by = bareHandle(actorHandle ?? request.caller.name);
    const wait = await chosenWait(tx, override);
    const questions = decodeIfAny(wait.gate)?.questions;
    const origin = attribution(request.caller, actorHandle);
    return settle(tx, wait, 'override', origin, { outcome, payload, by, comment, questions });
  });
  return result;
}

async function chosenWait(tx: Tx, choice: WaitChoice, kind?: WaitRow['kind']): Promise<OpenWait> {
  const run = await requireLockedRun(tx, choice.runId);
  const open = await openWaitsUnder(tx.db, run, kind);
  const { stepKey, outcome } = choice;
  const named = open.filter((wait) => stepKey === undefined || wait.stepKey === stepKey || wait.path === stepKey);
  const [wait, other] = named.filter(
    ({ runId, round }) => choice.waitUlid === undefined || choice.waitUlid === waitUlid(runId, round),
  );
  const listed = open
    .slice(0, 10)
    .map(({ runId, path }) => (runId === run.id ? path : `${path} of run ${runId}`))
    .join(', ');
  const noun = kind ?? 'wait';
  if (!wait) {
    const [callback] = await openWaitsUnder(tx.db, run, 'callback');
    const cause = callback ? `: "${callback.path}" takes a callback, or \`holdfast override\`` : '';
    const state = open.length > 0 ? `Open now: ${listed}.` : `The run is ${run.status}${cause}.`;
    const name = stepKey ?? choice.waitUlid;
    throw new Refusal('wait_closed', `Run ${run.id} has no open ${noun}${name ? ` "${name}"` : ''}. ${state}`);
  }
  if (other)
    throw new Refusal('invalid_request', `More than one ${noun} is open. Name the run and the step: ${listed}.`);
  const outcomes = decode(wait.outcomes);
  if (outcomes.includes(outcome)) return wait;
  const hint =
    outcomes.includes('answered') && outcome === 'approved' ? ' It asks questions: use `holdfast answer`.' : '';
  throw new Refusal(
    'invalid_request',
    `"${wait.path}" takes the outcomes ${outcomes.join(', ')}, not "${outcome}".${hint}`,
  );
}

function contentOf(
  gate: JsonObject,
  { outcome, answers = {}, proposal, comment }: Decision,
): Pick<Delivery, 'payload' | 'questions'> {
  const { questions } = gate;
  if (questions !== undefined && outcome === 'answered') {
    const problem = answersProblem(questions, answers);
    if (problem) throw new Refusal('invalid_request', problem);
    return { payload: { answers }, questions };
  }
  const initial = readPath(gate, ['pullRequestProposal', 'initial']);
  if (!isJsonObject(initial) || outcome !== 'approved') return { payload: comment ? { comment } : {}, questions };
  const {
    title = initial.title ?? '',
    body = initial.body ?? '',
    draft = (initial.draft ?? initial.draftFrom) === true,
  } = proposal ?? {};
  return { payload: { title, body, draft } };
}

async function settle(
  tx: Tx,
  wait: OpenWait,
  kind: 'decision' | 'override',
  origin: string,
  body: Delivery,
): Promise<Decided> {
  const { runId, waitId, stepKey, round } = wait;
  const { id } = await recordDelivery(
    tx,
    await requireLockedRun(tx, runId),
    { waitId, stepKey, kind, origin },
    body,
    wait,
  );
  return { runUlid: runId, stepKey, outcome: body.outcome, inputUlid: id, waitUlid: waitUlid(runId, round) };
}
