import { attemptUlid, waitUlid } from '../../interpreter/derived-ids.js';
import { type Json, type JsonObject, presentEntries, readPath } from '../../interpreter/json.js';
import { attemptsOf } from '../../store/attempts.js';
import { effectsOf } from '../../store/journal.js';
import { decodeIfAny } from '../../store/json-text.js';
import type { Db } from '../../store/store.js';
import type { AttemptRow, EventRow, RunRow } from '../../store/tables.js';
import { pageOf } from '../paging.js';
import type { Service } from '../service.js';
import { errorView } from './run-view.js';

export interface EventQuery {
  afterSeq?: number;
  eventTypes?: string[];
  includePayload?: boolean;
  limit: number;
}

export function pathOf({ attemptRef }: EventRow): string | undefined {
  return attemptRef?.replace(/[~#].*/, '');
}

export async function listEvents({ store }: Service, run: RunRow, query: EventQuery) {
  const { afterSeq = 0, eventTypes, includePayload, limit } = query;
  let later = store.db.selectFrom('events').selectAll().where('runId', '=', run.id).where('seq', '>', afterSeq);
  if (eventTypes?.length) later = later.where('type', 'in', eventTypes);
  const { rows, page } = pageOf(
    await later
      .orderBy('seq')
      .limit(limit + 1)
      .execute(),
    limit,
    (row) => row.seq,
  );
  const events = [];
  for (const row of rows) {
    const { round, payload, ...links } = decodeIfAny(row.detail) ?? {};
    const path = pathOf(row);
    events.push({
      seq: row.seq,
      eventType: row.type,
      runUlid: run.id,
      createdAt: row.at,
      ...(row.stepKey && { stepKey: row.stepKey }),
      ...(row.attemptRef && {
        stepRunUlid: attemptUlid(run.id, row.attemptRef),
        ...(path !== row.stepKey && { path }),
      }),
      ...(round && { waitUlid: waitUlid(run.id, round) }),
      ...links,
      ...(includePayload && { payloadJson: { ...(await stepPayload(store.db, row)), ...payload } }),
    });
  }
  return { events, page };
}

/** What an effect gave, before the step's `outputs` selected from it. */
export async function envelopeOf(db: Db, { runId, ref }: AttemptRow): Promise<Json | undefined> {
  const effect = await effectsOf(db, runId).select('result').where('ref', '=', ref).executeTakeFirst();
  const result = decodeIfAny(effect?.result);
  return result?.status === 'succeeded' ? result.value : undefined;
}

/** Step events have no payload of their own: it is read from the attempt and the journal, and so stored once. */
async function stepPayload(db: Db, { runId, type, attemptRef }: EventRow): Promise<JsonObject> {
  if (!attemptRef || !/^(step|workflow)_/.test(type)) return {};
  const row = await attemptsOf(db, runId).selectAll().where('ref', '=', attemptRef).executeTakeFirst();
  if (!row) return {};
  const input = decodeIfAny(row.input);
  const toolName =
    row.kind === 'command' || row.kind === 'http'
      ? row.kind
      : (readPath(input, ['id']) ?? readPath(input, ['pin', 'id']));
  const action =
    { command: 'run', http: 'request' }[row.kind] ?? readPath(input, ['action']) ?? readPath(input, ['pin', 'action']);
  const isTool = ['command', 'http', 'tool', 'userTool'].includes(row.kind);
  const start: [string, Json | undefined][] = [
    ['attempt', row.attempt],
    ['toolName', isTool ? toolName : undefined],
    ['action', isTool ? action : undefined],
  ];
  if (type === 'step_started') return presentEntries(start);
  return presentEntries([
    ...start,
    ['outputs', decodeIfAny(row.output)],
    ['normalized', await envelopeOf(db, row)],
    ['loopTransition', decodeIfAny(row.evidence)?.loopTransition],
    ['error', (errorView(decodeIfAny(row.error)) as Json) ?? undefined],
  ]);
}
