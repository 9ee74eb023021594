import { sql } from 'kysely';
import type { Json } from '../../interpreter/json.js';
import { newId } from '../ids.js';
import { decode, decodeIfAny, encode } from '../json-text.js';
import type { Db, Tx } from '../store.js';
import { prefixedId } from './agents.js';
import type { AgentRunRow, Assignment, Entry, Progress, Usage } from './tables.js';

export type AgentRunStatus = AgentRunRow['status'] | 'cancelling' | 'cancelled';

const noUsage: Usage = { turns: 0, toolCalls: 0, inputTokens: 0, outputTokens: 0, durationMs: 0 };

export interface NewAgentRun extends Pick<AgentRunRow, 'runId' | 'openedBy' | 'attemptRef' | 'purpose'> {
  /** Without one, it begins a conversation. */
  conversationId?: string;
  assignment: Assignment;
}

/** Joins the end of its conversation's queue. */
export async function insertAgentRun(tx: Tx, { assignment, ...facts }: NewAgentRun): Promise<AgentRunRow> {
  const conversationId = facts.conversationId ?? prefixedId('session');
  await tx.lock(conversationId);
  const last = await lastOfConversation(tx.db, conversationId);
  const { agent } = assignment.persona;
  const row: AgentRunRow = {
    ...facts,
    id: prefixedId('run'),
    position: newId(),
    conversationId,
    seq: (last?.seq ?? 0) + 1,
    agentId: agent?.id ?? null,
    agentRevision: agent?.revision ?? null,
    status: 'queued',
    createdAt: tx.now,
    startedAt: null,
    endedAt: null,
    version: 0,
    receipt: null,
    answer: null,
    progress: encode<Progress>({ usage: noUsage, retries: 0, notes: {} }),
    tools: encode([]),
    assignment: encode(assignment),
  };
  await tx.db.insertInto('agentRuns').values(row).execute();
  return row;
}

/**
 * An agent run that is cancelled, times out or loses its run writes no end, and nor does one whose result ends its run.
 * Their end is read from the step and the run, so that whoever sees it can act on the run at once.
 */
const status = sql<AgentRunStatus>`case
  when "agentRuns"."endedAt" is not null then "agentRuns"."status"
  when coalesce("attempts"."status", '') in ('failed', 'blocked', 'halted') or "runs"."status" = 'failed' then 'failed'
  when "agentRuns"."status" = 'completed' and coalesce("attempts"."status", "runs"."status") = 'completed' then 'completed'
  when "attempts"."endedAt" is not null or "runs"."endedAt" is not null or "runs"."id" is null then 'cancelled'
  when "runs"."cancelRequested" = 1 then 'cancelling'
  when "agentRuns"."status" = 'queued' then 'queued'
  else 'running' end`;

/** Agent runs without their large values, and with their true status. */
export function agentRunsOf(db: Db) {
  const standing = db
    .selectFrom('agentRuns')
    .leftJoin('runs', 'runs.id', 'agentRuns.runId')
    .leftJoin('attempts', (join) =>
      join
        .onRef('attempts.runId', '=', 'agentRuns.runId')
        .onRef('attempts.ref', '=', 'agentRuns.attemptRef')
        // A stage is never stopped alone, and its step's end may be stored ahead of its run's.
        .on('purpose', '!=', 'stage'),
    )
    .select(['agentRuns.id', 'position', 'agentRuns.runId', 'conversationId', 'agentRuns.seq', 'purpose', 'progress'])
    .select([
      'agentId',
      'agentRevision',
      'agentRuns.createdAt',
      'agentRuns.startedAt',
      'attemptRef',
      status.as('status'),
    ])
    .select(({ fn }) => fn.coalesce('agentRuns.endedAt', 'attempts.endedAt', 'runs.endedAt').as('endedAt'));
  return db.selectFrom(standing.as('standing')).selectAll();
}

export type AgentRunStanding = Awaited<ReturnType<ReturnType<typeof agentRunsOf>['executeTakeFirstOrThrow']>>;

export function lastOfConversation(db: Db, conversationId: string): Promise<AgentRunStanding | undefined> {
  const runs = agentRunsOf(db).where('conversationId', '=', conversationId);
  return runs.orderBy('seq', 'desc').limit(1).executeTakeFirst();
}

export async function isNextInConversation(db: Db, { conversationId, seq }: AgentRunRow): Promise<boolean> {
  if (seq === 1) return true;
  const earlier = agentRunsOf(db).where('conversationId', '=', conversationId).where('seq', '<', seq);
  return !(await earlier.where('endedAt', 'is', null).limit(1).executeTakeFirst());
}

/** An answer counts only once its agent run is completed: a cancel may yet overtake it. */
export async function answerOf(db: Db, { id, status }: AgentRunStanding): Promise<Json | undefined> {
  if (status !== 'completed') return undefined;
  const row = await db.selectFrom('agentRuns').select('answer').where('id', '=', id).executeTakeFirst();
  return decodeIfAny(row?.answer);
}

export async function transcriptOf(db: Db, agentRunId: string): Promise<(Entry & { at: number })[]> {
  const entries = db.selectFrom('transcripts').select(['at', 'entry']).where('agentRunId', '=', agentRunId);
  return (await entries.orderBy('seq').execute()).map(({ at, entry }) => ({ ...decode(entry), at }));
}

/** All that was said in the conversation before this run. */
export async function historyBefore(db: Db, { conversationId, seq }: AgentRunRow): Promise<Entry[]> {
  if (seq === 1) return [];
  const rows = await db
    .selectFrom('agentRuns')
    .innerJoin('transcripts', 'agentRunId', 'agentRuns.id')
    .select('entry')
    .where('conversationId', '=', conversationId)
    .where('agentRuns.seq', '<', seq)
    .orderBy('agentRuns.seq')
    .orderBy('transcripts.seq')
    .execute();
  return rows.map(({ entry }) => decode(entry));
}

export function totalUsage(runs: Pick<AgentRunRow, 'progress'>[]): Usage {
  const total = { ...noUsage };
  for (const { usage } of runs.map(({ progress }) => decode(progress))) {
    for (const name of ['turns', 'toolCalls', 'inputTokens', 'outputTokens', 'durationMs'] as const)
      total[name] += usage[name];
    if (usage.unknownToolCalls) total.unknownToolCalls = (total.unknownToolCalls ?? 0) + usage.unknownToolCalls;
    total.estimated ||= usage.estimated;
  }
  return total;
}
