import { createHash } from 'node:crypto';
import { stringify } from 'safe-stable-stringify';
import { asText, type Json } from '../../interpreter/json.js';
import type { AgentRunStanding } from '../../store/agents/agent-runs.js';
import { awaitedCallOf } from '../../store/agents/approvals.js';
import type { BriefRef, Entry, OutputContract } from '../../store/agents/tables.js';
import { decode } from '../../store/json-text.js';
import type { Db } from '../../store/store.js';
import { textPage } from '../paging.js';

const maxPageChars = 8000;

/** What a Run's assignment keeps for these views. */
export type RunDetails = { briefs: BriefRef[]; outputContract: OutputContract };

export const triggers = { direct: 'manual', stage: 'workflow' } as const;

export function isoTime(at: number | null | undefined): string | null {
  return at === null || at === undefined ? null : new Date(at).toISOString();
}

export function fingerprint(text: string) {
  return { digest: createHash('sha256').update(text).digest('hex'), sizeBytes: Buffer.byteLength(text) };
}

export function sessionView({ conversationId, seq }: AgentRunStanding) {
  return { sessionId: conversationId, branchId: conversationId.replace(/^session/, 'branch'), branchRevision: seq };
}

export function conversationView({ conversationId, seq }: AgentRunStanding) {
  return { id: conversationId, expectedRevision: seq };
}

export function runView(run: AgentRunStanding) {
  const { id, agentId, agentRevision, status, purpose } = run;
  return {
    runId: id,
    runUlid: run.runId,
    agentId,
    agentRevision,
    status,
    trigger: purpose === 'direct' || purpose === 'stage' ? triggers[purpose] : 'step',
    createdAt: isoTime(run.createdAt),
    startedAt: isoTime(run.startedAt) ?? undefined,
    completedAt: isoTime(run.endedAt) ?? undefined,
    session: sessionView(run),
  };
}

export function contractView(contract: OutputContract) {
  if (contract.kind === 'markdown') return contract;
  const { jsonSchema: _, ...schema } = contract.schema;
  return { kind: contract.kind, schema };
}

export function deliverableView(run: AgentRunStanding, contract: OutputContract, answer: Json) {
  const facts = { createdAt: isoTime(run.endedAt), truncated: false, ...contractView(contract) };
  if (contract.kind === 'markdown') return { ...facts, ...fingerprint(asText(answer)), mediaType: 'text/markdown' };
  const { repairAttempted = false } = decode(run.progress);
  return { ...facts, ...fingerprint(stringify(answer)), mediaType: 'application/json', repairAttempted };
}

export type ContentPage = { offset?: number; limitChars?: number };

/** The whole answer or, for one that is too large for a reply, a page of its text. */
export function contentView(answer: Json | undefined, { offset, limitChars }: ContentPage) {
  if (answer === undefined || (offset ?? limitChars) === undefined) return { deliverableContent: answer };
  return { deliverablePage: textPage(answer, offset ?? 0, Math.min(limitChars ?? maxPageChars, maxPageChars)) };
}

/** The call that an operator can decide now. */
export async function pendingApprovalOf(db: Db, { id, runId }: AgentRunStanding) {
  const toolCall = await awaitedCallOf(db, runId, id);
  return toolCall && { ...toolCall, decideWith: `holdfast approve|reject ${runId}` };
}

const toolEvents = {
  allowed: 'tool.authorization_allowed',
  approved: 'tool.approval_approved',
  rejected: 'tool.approval_rejected',
  blocked: 'tool.authorization_blocked',
  unknown: 'tool.outcome_unknown',
};

export function timelineOf(run: AgentRunStanding, entries: (Entry & { at: number })[]) {
  const event = (name: string, at: number | null, more = {}) =>
    at === null ? [] : [{ event: name, occurredAt: isoTime(at), ...more }];
  const steps = entries.flatMap((entry) => {
    if (entry.role !== 'tool') return entry.role === 'assistant' ? event('model.replied', entry.at) : [];
    return event(toolEvents[entry.verdict], entry.at, { tool: entry.call.name, isError: entry.isError });
  });
  const start = [...event('run.admitted', run.createdAt), ...event('run.started', run.startedAt)];
  return [...start, ...steps, ...event(`run.${run.status}`, run.endedAt)];
}
