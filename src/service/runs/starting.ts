import { join } from 'node:path';
import type { Diagnostic } from '../../definitions/diagnostics.js';
import { bindFields, scopeFrom } from '../../interpreter/fields.js';
import { asText, type Json, type JsonObject, jsonBytes, presentEntries } from '../../interpreter/json.js';
import { limits, overLimit } from '../../interpreter/limits.js';
import type { Plan } from '../../interpreter/plan.js';
import { isEnded, isStopped, type RunOptions } from '../../interpreter/state.js';
import { decode } from '../../store/json-text.js';
import { enterOutbox } from '../../store/outbox.js';
import { findSavedRevision, getRevision, putRevision, type Revision } from '../../store/revisions.js';
import { insertRun, runValues, slotHolder, slotOf } from '../../store/runs.js';
import type { Tx } from '../../store/store.js';
import type { RunRow } from '../../store/tables.js';
import { knownActor } from '../actors.js';
import { invalidDefinition, requireStillActive, resolveChildren } from '../catalog/lookup.js';
import { callErrors } from '../catalog/validation.js';
import { requireShallow } from '../nesting.js';
import { preflight } from '../preflight.js';
import { Refusal } from '../refusal.js';
import { earlierResult, once, type Request } from '../requests.js';
import type { Service } from '../service.js';
import { fromJsonText } from './json-text.js';
import { refuseStaged, requireRun } from './lookup.js';

const scopeKeys = ['taskKey', 'projectKey'] as const;

export interface Start extends Pick<RunRow, 'family' | 'origin'> {
  revision: Revision;
  inputs?: JsonObject;
  taskKey?: string;
  projectKey?: string;
  contextRef?: string;
  actorHandle?: string;
  options?: RunOptions;
  /** In place of the caller's directory and of the children that are installed now. */
  cwd?: string;
  children?: Map<string, Revision>;
  rerunOf?: string;
  /** More to check or store in the transaction that creates the run. */
  alongside?(tx: Tx, run: RunRow): Promise<void>;
}

export type Started = { runId: string; created: boolean; warnings?: Diagnostic[] };

/** `prepare` is not called for a repeated request, which is answered even if its definition has gone since. */
export async function startRun(service: Service, request: Request, prepare: () => Promise<Start>): Promise<Started> {
  const { store, settings } = service;
  const earlier = await earlierResult<string>(store.db, request);
  if (earlier) return { runId: earlier, created: false };

  const start = await prepare();
  const { revision, family, origin, options = {}, rerunOf } = start;
  const { plan } = revision;
  const cwd = start.cwd ?? request.caller.cwd ?? join(settings.home, 'work');
  const { inputs, children, warnings } = await checkStart(service, { ...start, cwd });
  const [taskKey = null, projectKey = null] = scopeKeys.map((key) => scopeOf(key, start[key], inputs[key]));
  const run = {
    revision,
    family,
    origin,
    options,
    rerunOf,
    inputs,
    taskKey,
    projectKey,
    contextRef: start.contextRef ?? taskKey,
    actor: await knownActor(store.db, start.actorHandle ?? 'pm'),
    owner: request.caller.name,
    cwd,
    retentionMs: settings.config().retentionMs ?? null,
    pins: Object.fromEntries([...children].map(([name, { id }]) => [name, id])),
  };

  const { result, isRepeat } = await once(service, request, async (tx) => {
    const revisions = [revision, ...children.values()];
    await requireStillActive(tx, revisions);
    await requireFreeSlot(tx, { ...run, workflowKey: plan.key });
    for (const frozen of revisions) await putRevision(tx.db, frozen);
    const row = await insertRun(tx, run);
    await start.alongside?.(tx, row);
    await enterOutbox(tx, row);
    return row.id;
  });
  return { runId: result, created: !isRepeat, warnings };
}

/** Refuses a start that cannot work, and changes nothing. */
export async function checkStart(service: Service, start: Start) {
  const { plan } = start.revision;
  const { options = {} } = start;
  const inputs = boundInputs(plan, start);
  const children = start.children ?? (await resolveChildren(service, plan));
  const errors = callErrors(plan, children);
  if (errors.length > 0) throw invalidDefinition(errors);
  const findings = await preflight(service, { plan, children, inputs, options, cwd: start.cwd });
  const missing = findings.filter(({ tolerable }) => !tolerable);
  if (missing.length > 0) {
    const diagnostics = missing.map((finding) => ({ ...finding, severity: 'error' }));
    throw new Refusal('preflight_failed', `Nothing was started. ${missing.map(({ message }) => message).join(' ')}`, {
      diagnostics,
    });
  }
  return { inputs, children, warnings: findings };
}

export async function requireFreeSlot(
  tx: Tx,
  run: Pick<RunRow, 'origin' | 'workflowKey' | 'contextRef'>,
): Promise<void> {
  const slot = slotOf(run);
  const holder = slot && (await slotHolder(tx, slot));
  if (!holder) return;
  const advice = isStopped(holder.status) ? 'Retry it' : 'Wait for it to end';
  const message = `Run ${holder.id} of ${run.workflowKey} is ${holder.status} in the context "${run.contextRef}". ${advice}, or cancel it.`;
  throw new Refusal('context_busy', message, { runUlid: holder.id });
}

function boundInputs(plan: Plan, start: Start): JsonObject {
  const bytes = jsonBytes(start.inputs);
  if (bytes > limits.inputBytes)
    throw new Refusal('too_large', overLimit('The total of the inputs', bytes, limits.inputBytes));
  const scope = presentEntries(
    scopeKeys.map((key) => [key, plan.inputs[key]?.type === 'string' ? start[key] : undefined]),
  );
  const given = Object.entries(start.inputs ?? {}).map(([name, value]): [string, Json] => {
    const takesText = !Object.hasOwn(plan.inputs, name) || plan.inputs[name]?.type === 'string';
    const decoded = takesText ? value : fromJsonText(value);
    requireShallow(decoded, `The input "${name}"`);
    return [name, decoded];
  });
  const { values, problems } = bindFields('input', plan.inputs, { ...scope, ...Object.fromEntries(given) });
  if (problems.length > 0)
    throw new Refusal('invalid_inputs', `Nothing was started. ${problems.slice(0, 20).join(' ')}`);
  return values;
}

function scopeOf(key: string, argument: string | undefined, input: Json | undefined): string | undefined {
  const fromInput = scopeFrom(input);
  if (argument === undefined || fromInput === undefined || argument === fromInput) return argument ?? fromInput;
  throw new Refusal(
    'invalid_inputs',
    `${key} is "${argument}", but the input ${key} is "${asText(input)}". Make them agree.`,
  );
}

/** A separate run, on the revisions, in the scope and in the directory of an ended one. */
export function rerun(
  service: Service,
  request: Request,
  sourceId: string,
  changes: Pick<Start, 'inputs' | 'actorHandle'>,
): Promise<Started> {
  const { db } = service.store;
  return startRun(service, request, async () => {
    const source = await requireRun(service, sourceId);
    refuseStaged(source, 'run again');
    if (source.parentId)
      throw new Refusal('invalid_request', `Only a root run can be run again. Use ${source.rootId}.`);
    if (!isEnded(source.status)) {
      throw new Refusal(
        'run_active',
        `Run ${sourceId} is ${source.status}. Cancel it, or let it end, before running it again.`,
      );
    }
    const values = await runValues(db, sourceId, ['inputs', 'options', 'pins']);
    const pinned = async (id: string): Promise<Revision> => {
      const revision = await getRevision(db, id);
      return { ...revision, fromCatalog: (await findSavedRevision(db, revision.contentHash)) !== undefined };
    };
    const revision = await (source.origin === 'test' ? getRevision(db, source.revisionId) : pinned(source.revisionId));
    const children = new Map<string, Revision>();
    for (const [name, id] of Object.entries(decode(values.pins))) children.set(name, await pinned(id));
    return {
      revision,
      children,
      family: source.family,
      cwd: source.cwd,
      rerunOf: sourceId,
      options: decode(values.options),
      origin: source.origin === 'test' ? 'test' : 'start',
      inputs: changes.inputs ?? decode(values.inputs),
      actorHandle: changes.actorHandle,
      taskKey: source.taskKey ?? undefined,
      projectKey: source.projectKey ?? undefined,
      contextRef: source.contextRef ?? undefined,
    };
  });
}
