import { clipMiddle, type Json, jsonBytes, readPath } from '../../interpreter/json.js';
import { authoredId } from '../../interpreter/plan.js';
import { isEnded, isStopped, type RunError, type RunStatus } from '../../interpreter/state.js';
import { isoTime } from '../../service/agents/run-view.js';
import { stepLines, stepResults, traceOf } from '../../service/executions/step-results.js';
import { summaryOf } from '../../service/runs/listing.js';
import { inputsOf, outputOf, waitingOn } from '../../service/runs/run-view.js';
import { explainedError } from '../../service/runs/unused-callbacks.js';
import type { Service } from '../../service/service.js';
import type { RunRow } from '../../store/tables.js';
import type { ActionContext } from '../actions.js';
import type { Shaping } from './arguments.js';

const maxMessageChars = 1100;

const statusNames = {
  pending: 'running',
  running: 'running',
  waiting: 'waiting',
  blocked: 'failed',
  halted: 'halted',
  failed: 'failed',
  completed: 'completed',
  cancelled: 'cancelled',
} as const satisfies Record<RunStatus, string>;

type ExecutionStatus = (typeof statusNames)[RunStatus];

export const statusName = (status: RunStatus): ExecutionStatus => statusNames[status];

/** The filter `running` includes waiting runs. */
export function statusesNamed(name: ExecutionStatus): RunStatus[] {
  const named = (Object.keys(statusNames) as RunStatus[]).filter((status) => statusNames[status] === name);
  return name === 'running' ? [...named, 'waiting'] : named;
}

export function executionRow({ id, workflowKey, status, createdAt, updatedAt, dismissed }: RunRow) {
  return {
    id,
    workflow: workflowKey,
    status: statusName(status),
    started_at: isoTime(createdAt),
    updated_at: isoTime(updatedAt),
    ...(dismissed === 1 && { hidden: true }),
  };
}

export function errorOf({ stepKey, path, category, message, details }: RunError, lines: Map<string, number>) {
  return {
    step: stepKey === undefined ? null : authoredId(stepKey),
    ...(path !== undefined && path !== stepKey && { path }),
    line: lines.get(stepKey ?? ''),
    category,
    message: clipMiddle(message, maxMessageChars),
    details,
  };
}

interface Stop {
  message?: string;
  error?: ReturnType<typeof errorOf>;
  reason?: string;
}

/** Why a run has stopped, where it has not completed. */
export async function stopOf(service: Service, run: RunRow): Promise<Stop> {
  const error = await explainedError(service, run);
  if (!error) return {};
  if (statusName(run.status) !== 'failed') return { message: clipMiddle(error.message, maxMessageChars) };
  const wasInFlight = [error.category, readPath(error.details, ['category'])].includes('interrupted');
  return { error: errorOf(error, await stepLines(service, run)), ...(wasInFlight && { reason: 'crashed-resume' }) };
}

/** The room for `waiting_on`. That of a polling reply keeps the whole under 2 KiB. */
export const waitRoom = { polling: { waits: 8, bytes: 1700 }, whole: { waits: 100, bytes: 32 * 1024 } };

/** What an unfinished run is waiting for. */
export async function standingOf({ service, caller }: ActionContext, run: RunRow, room = waitRoom.polling) {
  const waits = isStopped(run.status) ? [] : await waitingOn(service, run, room.waits + 1, caller);
  const shown = waits.slice(0, room.waits).map(waitOf);
  while (shown.length > 1 && jsonBytes(shown) > room.bytes) shown.pop();
  return {
    ...(shown.length > 0 && { waiting_on: shown }),
    ...(waits.length > shown.length && { waiting_on_more: true }),
    ...(run.cancelRequested === 1 && !isEnded(run.status) && { cancel_requested: true }),
  };
}

function waitOf(wait: Record<string, unknown> & { until?: number }) {
  return {
    step: wait.stepKey,
    path: wait.path,
    kind: wait.kind,
    execution_id: wait.runUlid,
    until: isoTime(wait.until) ?? undefined,
    outcomes: wait.outcomes,
    callback_url: wait.callbackUrl,
    prompt: wait.prompt,
    console_url: wait.consoleUrl,
    command: wait.command,
  };
}

function lastStepOf(run: RunRow): string | null {
  const { lastStep, currentStep, error } = summaryOf(run);
  const step = lastStep ?? error?.stepKey ?? currentStep;
  return step === undefined ? null : authoredId(step);
}

export async function runResult(service: Service, run: RunRow): Promise<Json> {
  return run.status === 'completed' ? outputOf(service, run) : null;
}

/** The kinds of attempt that the pipeline format calls something else. */
const typeNames: Record<string, string> = {
  command: 'shell',
  value: 'set',
  gate: 'approve',
  child: 'call',
  block: 'parallel',
};

type Traced = Awaited<ReturnType<typeof traceOf>>[number];

export function traceEntry({ stepKey, path, kind, status, attempt, startedAt, endedAt }: Traced) {
  const stopType = status === 'failed' ? 'fail' : 'halt';
  return {
    step: stepKey,
    ...(path !== stepKey && { path }),
    type: kind === 'stop' ? stopType : (typeNames[kind] ?? kind),
    status: status === 'blocked' ? 'failed' : status,
    attempt,
    started_at: isoTime(startedAt),
    duration_ms: endedAt === null ? null : endedAt - startedAt,
  };
}

/** About as many as fit in one reply. `detail` pages the rest. */
const maxTraced = 250;

async function traceView(service: Service, run: RunRow) {
  const attempts = await traceOf(service, run, maxTraced + 1);
  return {
    trace: attempts.slice(0, maxTraced).map(traceEntry),
    ...(attempts.length > maxTraced && { trace_truncated: true }),
  };
}

export async function runtimeOf(service: Service, run: RunRow) {
  return {
    params: await inputsOf(service, run),
    last_step: lastStepOf(run),
    result: await runResult(service, run),
    steps: Object.fromEntries(await stepResults(service, run)),
    ...(await traceView(service, run)),
  };
}

async function shapedResults(service: Service, run: RunRow, { select, return: shape }: Shaping) {
  if (select) {
    const results = await stepResults(service, run);
    const [only] = select;
    if (only === undefined || select.length > 1) {
      return { selected: Object.fromEntries(select.map((id) => [id, results.get(id) ?? null])) };
    }
    return { ...(results.has(only) && { last_step: only }), selected_step: only, result: results.get(only) ?? null };
  }
  if (shape === 'trace') return traceView(service, run);
  return {
    result: await runResult(service, run),
    ...((shape === 'steps' || shape === 'full') && { steps: Object.fromEntries(await stepResults(service, run)) }),
    ...(shape === 'full' && (await traceView(service, run))),
  };
}

/** The reply of `run`, `resume` and `wait`. A failed run is a failed call, so that no host takes it for a success. */
export async function outcomeReply(context: ActionContext, run: RunRow, shaping: Shaping) {
  const stop = await stopOf(context.service, run);
  return {
    ok: !stop.error,
    execution_id: run.id,
    status: run.status === 'completed' ? 'complete' : statusName(run.status),
    last_step: lastStepOf(run),
    ...(await shapedResults(context.service, run, shaping)),
    ...stop,
    ...(stop.error && { error: { code: 'execution_failed', ...stop.error } }),
    ...(await standingOf(context, run)),
  };
}
