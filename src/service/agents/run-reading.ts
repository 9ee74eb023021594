import {
  type AgentRunStanding,
  type AgentRunStatus,
  agentRunsOf,
  transcriptOf,
} from '../../store/agents/agent-runs.js';
import type { AgentRunRow, Assignment, OutputContract } from '../../store/agents/tables.js';
import { hashOf } from '../../store/ids.js';
import { decode, decodeIfAny } from '../../store/json-text.js';
import { findRun, summaryOf } from '../../store/runs.js';
import { Refusal } from '../refusal.js';
import type { Service } from '../service.js';
import { requireAgent } from './agents.js';
import { type Paging, pageBy } from './listing.js';
import {
  approvalView,
  type ContentPage,
  contentView,
  conversationView,
  deliverableView,
  fingerprint,
  isoTime,
  type RunDetails,
  runView,
  timelineOf,
  triggers,
} from './run-view.js';

export async function requireAgentRun({ store }: Service, id: string): Promise<AgentRunStanding> {
  const run = await agentRunsOf(store.db).where('id', '=', id).executeTakeFirst();
  if (run) return run;
  throw new Refusal('run_not_found', `There is no Run ${id}: the id is wrong, or it was deleted.`);
}

export interface RunInspection extends ContentPage {
  runId: string;
  includeDeliverable?: boolean;
  includeUsage: boolean;
  timelineCursor: number;
  timelineLimit: number;
}

export async function inspectAgentRun(service: Service, asked: RunInspection) {
  const { db } = service.store;
  const run = await requireAgentRun(service, asked.runId);
  const values = db.selectFrom('agentRuns').select(['assignment', 'answer']).where('id', '=', run.id);
  const row: Pick<AgentRunRow, 'assignment' | 'answer'> = await values.executeTakeFirstOrThrow();
  const assignment = decode(row.assignment);
  const answer = run.status === 'completed' ? decodeIfAny(row.answer) : undefined;
  const host = await findRun(db, run.runId);
  const { usage, error = run.status === 'failed' && host ? summaryOf(host).error : undefined } = decode(run.progress);
  const timeline = timelineOf(run, await transcriptOf(db, run.id));
  const end = asked.timelineCursor + asked.timelineLimit;
  return {
    run: {
      ...runView(run),
      temporalUrl: host && service.temporal.linkTo(host),
      pendingApproval: approvalView(run),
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
