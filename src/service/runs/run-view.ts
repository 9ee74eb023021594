import { consoleLink } from '../../activities/notice.js';
import { attemptUlid, waitUlid } from '../../interpreter/derived-ids.js';
import { abridged, asText, clip, clipMiddle, type Json, jsonBytes, readPath } from '../../interpreter/json.js';
import { isEnded, isStopped, type RunError, type RunStatus, shownStatus } from '../../interpreter/state.js';
import { attemptsOf } from '../../store/attempts.js';
import { decode, decodeIfAny } from '../../store/json-text.js';
import { runValues, summaryOf } from '../../store/runs.js';
import type { RunRow, WaitRow } from '../../store/tables.js';
import { anyWorkerAlive } from '../../store/workers.js';
import { type Caller, hasAccess } from '../access.js';
import type { Service } from '../service.js';
import { decidingCommand, openWaitsUnder } from './open-waits.js';
import { explainedError } from './unused-callbacks.js';

const maxWaitingOn = 8;
const maxLoops = 3;
/** Keeps a polling reply under 2 KiB, the output aside. */
const compactBytes = 1950;
/** Ever tighter bounds on the length of a text and on the number of waits shown. */
const compactSizes: [chars: number, waits: number][] = [
  [1100, maxWaitingOn],
  [600, maxWaitingOn],
  [300, maxWaitingOn],
  [300, 4],
  [160, 2],
  [160, 1],
];

export function storedStatuses(shown: RunStatus): RunStatus[] {
  return shown === 'blocked' ? ['blocked', 'halted'] : [shown];
}

export function errorView(error: RunError | undefined, maxChars = Number.POSITIVE_INFINITY) {
  if (!error) return null;
  const { category, message, stepKey, path, details } = error;
  return {
    category,
    message: clipMiddle(message, maxChars),
    stepKey,
    ...(path !== stepKey && { path }),
    details: details && abridged(details, maxChars),
  };
}

/** A run as lists show it, from its row alone. Large inputs and outputs are abridged. */
export function runListing(service: Service, run: RunRow) {
  const summary = summaryOf(run);
  const parentStep = decodeIfAny(run.parentStep);
  return {
    runUlid: run.id,
    workflowKey: run.workflowKey,
    workflowVersion: run.version,
    workflowContentHash: run.contentHash,
    status: shownStatus(run.status),
    currentStepKey: summary.currentStep ?? null,
    taskKey: run.taskKey,
    projectKey: run.projectKey,
    contextRef: run.contextRef,
    rootRunUlid: run.rootId,
    parentRunUlid: run.parentId,
    ...(parentStep && {
      parentStepKey: parentStep.stepKey,
      parentStepRunUlid: attemptUlid(run.parentId ?? '', parentStep.attemptRef),
      itemIndex: parentStep.item?.index ?? null,
      itemJson: parentStep.item?.value ?? null,
    }),
    actorHandle: run.actor,
    inputJson: decode(run.shortInputs),
    outputJson: summary.output ?? null,
    errorJson: errorView(summary.error, 400),
    createdAt: run.createdAt,
    startedAt: run.startedAt,
    updatedAt: run.updatedAt,
    statusSince: run.statusSince,
    endedAt: run.endedAt,
    temporalUrl: service.temporal.linkTo(run),
    ...(summary.paused && { paused: true }),
    ...(run.status === 'halted' && { halted: true }),
    ...(run.origin === 'test' && { test: true }),
    ...(run.rerunOf && { sourceRunUlid: run.rerunOf }),
    ...(run.cancelRequested === 1 && !isEnded(run.status) && { cancelRequested: true }),
  };
}

/** One run, with its whole output. Only `whole` has large inputs and messages uncut, so that polling stays cheap. */
export async function runView(service: Service, run: RunRow, { whole = false } = {}) {
  const error = await explainedError(service, run);
  const isStale = !isEnded(run.status) && !(await anyWorkerAlive(service.store.db, Date.now()));
  const listing = { ...runListing(service, run), ...(isStale && { stale: true }) };
  const waits = isStopped(run.status) ? undefined : await waitingOn(service, run, maxWaitingOn + 1);
  const viewAt = (chars: number, waitCount: number) => ({
    ...listing,
    inputJson: shortened(listing.inputJson, chars),
    ...(listing.itemJson && { itemJson: shortened(listing.itemJson, chars) }),
    outputJson: null,
    errorJson: errorView(error, chars),
    ...(waits && {
      waitingOn: waits
        .slice(0, waitCount)
        .map((wait) =>
          'prompt' in wait && typeof wait.prompt === 'string' ? { ...wait, prompt: clip(wait.prompt, chars) } : wait,
        ),
      ...(waits.length > waitCount && { waitingOnMore: true }),
    }),
  });
  if (whole) {
    const outputJson = run.status === 'completed' ? await outputOf(service, run) : await partialOutput(service, run);
    return { ...viewAt(Number.POSITIVE_INFINITY, maxWaitingOn), inputJson: await inputsOf(service, run), outputJson };
  }
  const roomBytes = compactBytes - jsonBytes(loopProgress(run));
  const [chars, waitCount] = compactSizes.find((size) => jsonBytes(viewAt(...size)) <= roomBytes) ?? [40, 1];
  return { ...viewAt(chars, waitCount), outputJson: run.status === 'completed' ? await outputOf(service, run) : null };
}

/** Of many loops, a compact view has those around the first that has yet to end. */
export function loopProgress(run: RunRow, { whole = false } = {}) {
  const { loops } = summaryOf(run);
  if (whole || loops.length <= maxLoops) return loops;
  const current = loops.findIndex(({ lastRoute }) => lastRoute !== 'matched');
  return current === -1 ? loops.slice(-maxLoops) : loops.slice(Math.max(0, current - 1)).slice(0, maxLoops);
}

/** A value that is abridged already keeps its note of the true size. */
function shortened(value: Json, maxBytes: number): Json {
  return readPath(value, ['truncated']) === true ? value : abridged(value, maxBytes);
}

export async function inputsOf({ store }: Service, run: RunRow): Promise<Json> {
  return decode((await runValues(store.db, run.id, ['inputs'])).inputs);
}

export async function outputOf({ store }: Service, run: RunRow): Promise<Json> {
  return decodeIfAny((await runValues(store.db, run.id, ['output'])).output) ?? null;
}

async function partialOutput({ store }: Service, run: RunRow): Promise<Json> {
  const { error } = summaryOf(run);
  if (!error) return null;
  const kept = attemptsOf(store.db, run.id).select(['path', 'output']).where('output', 'is not', null);
  const rows = await kept.orderBy('seq', 'desc').limit(20).execute();
  const partial = rows.reverse().map(({ path, output }) => [path, abridged(decodeIfAny(output) ?? null, 1024)]);
  const { category, message } = error;
  return { status: shownStatus(run.status), partial: Object.fromEntries(partial), error: { category, message } };
}

/**
 * What the run and its descendants wait for, gates first, since nothing else needs the reader to find a person.
 * Callback URLs are shown only to a `caller` who may use them.
 */
export async function waitingOn(service: Service, run: RunRow, limit: number, caller?: Caller) {
  const own = summaryOf(run).waitingOn;
  if (own.length === 0) return [];
  const open = (await openWaitsUnder(service.store.db, run)).toSorted((a, b) => Number(!a.gate) - Number(!b.gate));
  const waits = open.slice(0, limit).map((wait) => ({
    stepKey: wait.stepKey,
    kind: wait.kind,
    ...(wait.path !== wait.stepKey && { path: wait.path }),
    ...(wait.runId !== run.id && { runUlid: wait.runId }),
    until: wait.runId === run.id ? own.find(({ path }) => path === wait.path)?.until : undefined,
    ...(wait.gate
      ? gateHints(service, wait)
      : caller && { outcomes: decode(wait.outcomes), ...callbackOf(service, wait, caller) }),
  }));
  const rest = own.filter(({ kind }) => kind !== 'callback' && kind !== 'gate');
  const others = rest.map(({ path, ...other }) => ({ ...other, ...(path !== other.stepKey && { path }) }));
  return [...waits, ...others].slice(0, limit);
}

function gateHints({ settings }: Service, wait: WaitRow) {
  const prompt = clip(asText(decodeIfAny(wait.gate)?.prompt), 500);
  return { prompt, consoleUrl: consoleLink(settings, wait.runId), command: decidingCommand(wait) };
}

function callbackOf({ callbacks }: Service, wait: WaitRow, caller: Caller) {
  if (wait.kind !== 'callback' || wait.status !== 'waiting' || !hasAccess(caller, 'use')) return undefined;
  return { callbackToken: callbacks.token(wait), callbackUrl: callbacks.url(wait) };
}

export function waitView(service: Service, wait: WaitRow, caller: Caller) {
  const { runId, stepKey, path, status, waitId } = wait;
  return {
    waitUlid: waitUlid(runId, wait.round),
    runUlid: runId,
    stepKey,
    path,
    waitId,
    status,
    stepRunUlid: attemptUlid(runId, wait.attemptRef),
    kind: 'workflow_input',
    awaits: wait.kind,
    expectedOutcomesJson: decode(wait.outcomes),
    authorizedHandlesJson: decodeIfAny(wait.authorizedHandles) ?? [],
    humanGate: decodeIfAny(wait.gate),
    ...(wait.gate && status === 'waiting' && gateHints(service, wait)),
    ...callbackOf(service, wait, caller),
    createdAt: wait.openedAt,
    closedAt: wait.closedAt,
  };
}
