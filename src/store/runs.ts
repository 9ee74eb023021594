import { abridged, type JsonObject } from '../interpreter/json.js';
import type { RunSummary } from '../interpreter/protocol.js';
import { isStopped, type RunOptions } from '../interpreter/state.js';
import { appendEvents } from './events.js';
import { newId } from './ids.js';
import { decode, decodeIfAny, encode } from './json-text.js';
import type { Revision } from './revisions.js';
import type { Db, Tx } from './store.js';
import type { RunRow, RunValuesRow } from './tables.js';

export function findRun(db: Db, id: string): Promise<RunRow | undefined> {
  return db.selectFrom('runs').selectAll().where('id', '=', id).executeTakeFirst();
}

/**
 * Every change to a run starts here. One lock covers a whole tree, because parents and children write to each other
 * and would otherwise deadlock.
 */
export async function lockRun(tx: Tx, id: string): Promise<RunRow | undefined> {
  const known = await tx.db.selectFrom('runs').select('rootId').where('id', '=', id).executeTakeFirst();
  if (!known) return undefined;
  await tx.lock(known.rootId);
  return findRun(tx.db, id);
}

/** Also brings `run` itself up to date. */
export async function updateRun(tx: Tx, run: RunRow, changes: Partial<RunRow>): Promise<void> {
  const isNewStatus = changes.status !== undefined && changes.status !== run.status;
  const all = { ...changes, updatedAt: tx.now, ...(isNewStatus && { statusSince: tx.now }) };
  await tx.db.updateTable('runs').set(all).where('id', '=', run.id).execute();
  Object.assign(run, all);
  tx.changed.add(run.rootId);
}

export function runValues<Column extends keyof RunValuesRow>(db: Db, runId: string, columns: Column[]) {
  const row = db.selectFrom('runValues').select(columns).where('runId', '=', runId).executeTakeFirstOrThrow();
  return row as unknown as Promise<Pick<RunValuesRow, Column>>;
}

export function childrenOf(db: Db, parentId: string) {
  return db.selectFrom('runs').selectAll().where('parentId', '=', parentId);
}

/** The run and all its descendants, parents first. */
export async function subtreeOf(db: Db, top: RunRow): Promise<RunRow[]> {
  const tree = db.selectFrom('runs').selectAll().where('rootId', '=', top.rootId);
  const deeper = await tree.where('depth', '>', top.depth).orderBy('depth').execute();
  const ids = new Set([top.id]);
  return [top, ...deeper.filter((run) => run.parentId !== null && ids.has(run.parentId) && ids.add(run.id))];
}

/** The name under which a run holds its context until it ends. Children and tests hold none. */
export function slotOf(run: Pick<RunRow, 'origin' | 'workflowKey' | 'contextRef'>): string | null {
  const holdsOne = run.contextRef !== null && run.origin !== 'child' && run.origin !== 'test';
  return holdsOne ? JSON.stringify([run.workflowKey, run.contextRef]) : null;
}

export async function slotHolder(tx: Tx, slot: string): Promise<RunRow | undefined> {
  await tx.lock(slot);
  return tx.db.selectFrom('runs').selectAll().where('slot', '=', slot).executeTakeFirst();
}

type Inherited =
  'family' | 'origin' | 'taskKey' | 'projectKey' | 'contextRef' | 'actor' | 'owner' | 'cwd' | 'retentionMs';

export interface NewRun extends Pick<RunRow, Inherited> {
  revision: Revision;
  inputs: JsonObject;
  options: RunOptions;
  pins: Record<string, string>;
  rerunOf?: string;
  lineage?: Pick<RunRow, 'rootId' | 'parentId' | 'parentRef' | 'parentStep' | 'depth'>;
}

/** The caller puts the run in the outbox, in the same transaction. */
export async function insertRun(
  tx: Tx,
  { revision, inputs, options, pins, lineage, ...facts }: NewRun,
): Promise<RunRow> {
  const id = newId();
  const { key: workflowKey, version, name } = revision.plan;
  const summary: RunSummary = { status: 'pending', waitingOn: [], loops: [], stops: 0, era: '' };
  const run: RunRow = {
    ...facts,
    ...(lineage ?? { rootId: id, parentId: null, parentRef: null, parentStep: null, depth: 0 }),
    id,
    workflowKey,
    version,
    name,
    contentHash: revision.contentHash,
    revisionId: revision.id,
    slot: slotOf({ ...facts, workflowKey }),
    rerunOf: facts.rerunOf ?? null,
    status: 'pending',
    category: null,
    summary: encode(summary),
    shortInputs: encode(abridged(inputs, 512)),
    epoch: 1,
    executionId: null,
    reportedAtLength: 0,
    cancelRequested: 0,
    dismissed: 0,
    createdAt: tx.now,
    updatedAt: tx.now,
    statusSince: tx.now,
    startedAt: null,
    endedAt: null,
    expiresAt: null,
  };
  await tx.db.insertInto('runs').values(run).execute();
  const values = { runId: id, inputs: encode(inputs), options: encode(options), pins: encode(pins) };
  await tx.db.insertInto('runValues').values(values).execute();
  const payload = { actor: run.actor, caller: run.owner };
  await appendEvents(tx, run, [{ type: 'workflow_started', identity: '', detail: { payload } }]);
  return run;
}

export function summaryOf(run: RunRow): RunSummary {
  return { ...decode(run.summary), status: run.status };
}

/** A retry has been taken, and the run has not reported since it stopped. */
export function isBeingRetried(run: RunRow): boolean {
  return run.status === 'running' && isStopped(decode(run.summary).status);
}

/** The parent that waits for this run. Nothing waits for a root or a detached child. */
export function awaitingParentId(run: RunRow): string | null {
  return decodeIfAny(run.parentStep)?.detached ? null : run.parentId;
}
