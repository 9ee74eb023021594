import { waitUlid } from '../../interpreter/derived-ids.js';
import { type JsonObject, readPath } from '../../interpreter/json.js';
import { decodeIfAny } from '../../store/json-text.js';
import type { RunRow } from '../../store/tables.js';
import { type Caller, hasAccess } from '../access.js';
import { bareHandle } from '../actors.js';
import { Refusal } from '../refusal.js';
import { type OpenWait, openWaits, openWaitsUnder } from '../runs/open-waits.js';
import { waitView } from '../runs/run-view.js';
import type { Service } from '../service.js';
import { documentPreviews } from './documents.js';

export const waitsPerPage = 20;

export type ShownWait = Awaited<ReturnType<typeof shownWait>>;

async function shownWait(service: Service, wait: OpenWait, caller: Caller) {
  const { db } = service.store;
  const context = await db
    .selectFrom('runs')
    .leftJoin('attempts', (join) => join.onRef('runId', '=', 'runs.id').on('ref', '=', wait.attemptRef))
    .select(['cwd', 'contextRef', 'attempts.name'])
    .where('runs.id', '=', wait.runId)
    .executeTakeFirst();
  const gate: JsonObject = decodeIfAny(wait.gate) ?? {};
  const handles = decodeIfAny(wait.authorizedHandles)?.map(bareHandle);
  const documents = readPath(gate, ['preview', 'documents']);
  const mayRead = context && hasAccess(caller, 'operator');
  return {
    ...waitView(service, wait, caller),
    gate,
    workflowName: wait.workflowName,
    stepName: context?.name ?? wait.stepKey,
    contextRef: context?.contextRef,
    /** Set where the caller has to say for whom they decide. */
    handles: handles?.some((handle) => handle === caller.name || handle === wait.actor) ? undefined : handles,
    documents: mayRead ? await documentPreviews(db, context.cwd, documents) : [],
  };
}

export async function countOpenGates({ store }: Service): Promise<number> {
  const gates = openWaits(store.db, 'gate').clearSelect().clearOrderBy();
  return (await gates.select(({ fn }) => fn.countAll<number>().as('count')).executeTakeFirstOrThrow()).count;
}

/** Oldest first. */
export async function openGates(service: Service, caller: Caller, offset: number): Promise<ShownWait[]> {
  const gates = openWaits(service.store.db, 'gate').orderBy('waits.runId').orderBy('waits.round');
  const rows = await gates.limit(waitsPerPage).offset(offset).execute();
  return Promise.all(rows.map((wait) => shownWait(service, wait, caller)));
}

/** Of the run and its descendants, those that need a person first. */
export async function waitsOfRun(service: Service, run: RunRow, caller: Caller) {
  const open = await openWaitsUnder(service.store.db, run);
  const first = open.toSorted((a, b) => Number(b.kind === 'gate') - Number(a.kind === 'gate')).slice(0, waitsPerPage);
  return { total: open.length, shown: await Promise.all(first.map((wait) => shownWait(service, wait, caller))) };
}

/** What a gate asked at one opening, which never changes. */
export async function gateOf({ store }: Service, runId: string, ulid: string): Promise<JsonObject> {
  const gates = store.db.selectFrom('waits').where('runId', '=', runId).where('kind', '=', 'gate');
  const opening = (await gates.select('round').execute()).find(({ round }) => waitUlid(runId, round) === ulid);
  if (!opening) throw new Refusal('not_found', `Run ${runId} has no such gate. The run may have been deleted.`);
  const row = await gates.select('gate').where('round', '=', opening.round).executeTakeFirst();
  return decodeIfAny(row?.gate) ?? {};
}
