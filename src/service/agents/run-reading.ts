import { setTimeout as delay } from 'node:timers/promises';
import {
  type AgentRunStanding,
  type AgentRunStatus,
  agentRunsOf,
  answerOf,
  transcriptOf,
} from '../../store/agents/agent-runs.js';
import type { Assignment, OutputContract } from '../../store/agents/tables.js';
import { hashOf } from '../../store/ids.js';
import { decode } from '../../store/json-text.js';
import { findRun, summaryOf } from '../../store/runs.js';
import { Refusal } from '../refusal.js';
import type { Service } from '../service.js';
import { requireAgent } from './agents.js';
import { type Paging, pageBy } from './listing.js';
import {
  type ContentPage,
  contentView,
  conversationView,
  deliverableView,
  fingerprint,
  isoTime,
  pendingApprovalOf,
  type RunDetails,
  runView,
  timelineOf,
  triggers,
} from './run-view.js';

const lookAgainMs = 200;

function runNotFound(id: string): Refusal {
  return new Refusal('run_not_found', `There is no Run ${id}: the id is wrong, or it was deleted.`);
}

export function requireAgentRun({ store }: Service, id: string): Promise<AgentRunStanding> {
  const runs = agentRunsOf(store.db).where('id', '=', id);
  return runs.executeTakeFirstOrThrow(() => runNotFound(id));
}

export interface RunInspection extends ContentPage {
  runId: string;
  includeDeliverable?: boolean;
  includeUsage: boolean;
  timelineCursor: number;
  timelineLimit: number;
  waitSeconds: number;
}

export async function inspectAgentRun(service: Service, asked: RunInspection, signal?: AbortSignal) {
  const { db } = service.store;
  const run = await heldAgentRun(service, asked, signal);
  const stored = db.selectFrom('agentRuns').select('assignment').where('id', '=', run.id);
  const assignment = decode((await stored.executeTakeFirstOrThrow(() => runNotFound(run.id))).assignment);
  const answer = await answerOf(db, run);
  const host = await findRun(db, run.runId);
  const { usage, error: ownError } = decode(run.progress);
  const error = run.status === 'failed' ? (ownError ?? (host && summaryOf(host).error)) : undefined;
  const timeline = timelineOf(run, await transcriptOf(db, run.id));
  const end = asked.timelineCursor + asked.timelineLimit;
  return {
    run: {
      ...runView(run),
      temporalUrl: host && service.temporal.linkTo(host),
      pendingApproval: await pendingApprovalOf(db, run),
      ...(typeof answer === 'string' && { output: answer, outputTruncated: false }),
      ...(answer !== undefined &&
        typeof answer !== 'string' && {
          deliverable: { ...deliverableView(run, contractOf(assignment), answer), state: 'valid' },
        }),
      ...(error?.category === 'output_validation_failed' && {
        deliverable: { kind: 'json', state: 'invalid', repairAttempted: true },
      }),
    },
    request: { prompt: assignment.prompt },
    diagnosis: error ? { code: error.category, message: error.message } : null,
    usage: asked.includeUsage ? usage : null,
    retention: { expiresAt: isoTime(host?.expiresAt) },
    briefs: detailsOf(assignment).briefs ?? [],
    skills: assignment.persona.skills.map(({ name, text }) => ({ name, ...fingerprint(text) })),
    timeline: timeline.slice(asked.timelineCursor, end),
    timelinePage: { nextCursor: end < timeline.length ? end : null, totalEvents: timeline.length },
    conversation: run.purpose === 'direct' ? conversationView(run) : undefined,
    ...(asked.includeDeliverable && contentView(answer, asked)),
  };
}

/** A stage's or a step's Run may end with no change to its run, so this looks again rather than watch that. */
async function heldAgentRun(service: Service, { runId, waitSeconds }: RunInspection, signal?: AbortSignal) {
  const deadline = Date.now() + waitSeconds * 1000;
  for (;;) {
    const run = await requireAgentRun(service, runId);
    const isOver = run.endedAt !== null || Date.now() >= deadline || signal?.aborted;
    if (isOver || (await pendingApprovalOf(service.store.db, run))) return run;
    await delay(lookAgainMs);
  }
}

function detailsOf({ details }: Assignment): Partial<RunDetails> {
  return details ?? {};
}

/** A pipeline step's schema has no name. */
function contractOf(assignment: Assignment): OutputContract {
  const { schema: jsonSchema = {} } = assignment;
  const unnamed = { name: 'schema', version: '1', digest: hashOf(jsonSchema), jsonSchema };
  return detailsOf(assignment).outputContract ?? { kind: 'json', schema: unnamed };
}

export interface RunFilter extends Paging {
  agentId?: string;
  status?: AgentRunStatus;
  trigger?: string;
  createdAfter?: string;
  createdBefore?: string;
}

export async function listAgentRuns({ store: { db } }: Service, filter: RunFilter) {
  const { agentId, status, trigger, createdAfter, createdBefore } = filter;
  let runs = agentRunsOf(db).where('agentId', 'is not', null);
  if (agentId) runs = runs.where('agentId', '=', (await requireAgent(db, agentId)).id);
  if (status) runs = runs.where('status', '=', status);
  const purpose = Object.entries(triggers).find(([, name]) => name === trigger)?.[0];
  if (trigger === 'step') runs = runs.where('purpose', 'not in', Object.keys(triggers));
  else if (trigger) runs = runs.where('purpose', '=', purpose ?? trigger);
  if (createdAfter) runs = runs.where('createdAt', '>', Date.parse(createdAfter));
  if (createdBefore) runs = runs.where('createdAt', '<', Date.parse(createdBefore));
  const { rows, nextCursor } = await pageBy(runs, 'position', filter);
  return { runs: rows.map(runView), nextCursor };
}
