import { z } from 'zod';
import { asText, type Json, readPath } from '../../interpreter/json.js';
import {
  cancelAgentRun,
  deleteConversation,
  listConversations,
  startDirectRun,
} from '../../service/agents/direct-runs.js';
import { inspectAgentRun, listAgentRuns } from '../../service/agents/run-reading.js';
import { startWorkflow } from '../../service/agents/workflow-start.js';
import { workflowStatuses } from '../../service/agents/workflow-view.js';
import { cancelWorkflow, deleteWorkflow, inspectWorkflow, listWorkflows } from '../../service/agents/workflows.js';
import { Refusal } from '../../service/refusal.js';
import { action } from '../actions.js';
import { count, flag } from '../arguments.js';
import {
  agent,
  briefs,
  id,
  label,
  outputContract,
  paging,
  prose,
  requestKey,
  revision,
  trimmed,
  workflow,
} from './fields.js';
import type { OperationTable } from './operations.js';

const weekSeconds = 604_800;
const maxPlanChars = 49_152;

const stage = z.strictObject({
  name: label,
  prompt: prose(11_264),
  delayBeforeSeconds: z.int().min(0).max(weekSeconds).default(0),
  deferral: z
    .strictObject({ maxWaitSeconds: z.int().min(1).max(weekSeconds).default(3600) })
    .optional()
    .describe('Lets the stage sleep and check again. Say in the prompt what counts as done.'),
});
const stages = z
  .array(stage)
  .min(2, 'give 2 to 8 stages, or use "run" for one')
  .max(8)
  .refine(
    (all) => all.reduce((sum, { delayBeforeSeconds }) => sum + delayBeforeSeconds, 0) <= 4 * weekSeconds,
    'the delays total more than 28 days',
  );

const amount = z.int().min(1);
const budget = z
  .strictObject({
    maxDurationSeconds: amount,
    maxModelTokens: amount,
    maxTurns: amount,
    maxInputTokens: amount,
    maxToolCalls: z.int().min(0),
  })
  .partial()
  .optional()
  .describe('Lowers the total for all stages.');

const conversation = z.object({ id, expectedRevision: revision });
const confirm = flag.describe('True once the owner has agreed.');
const content = { includeDeliverable: flag, offset: z.int().min(0).optional(), limitChars: amount.optional() };
const waitSeconds = z
  .number()
  .min(0)
  .max(300)
  .default(0)
  .describe('Hold the reply until it ends or needs an approval. Keep it under your call timeout.');
const instant = z.iso.datetime({ offset: true }).optional();

export const changeWork: OperationTable = {
  name: 'crewhelm_change_work',
  description:
    'Start, cancel or delete the work of an Agent, which goes on if you disconnect. start_workflow takes {agent, objective, stages: [{name, prompt}], briefs?, outputContract?} for 2 to 8 ordered stages; run takes {agent, message}. Keep the returned objects to pass back.',
  operations: {
    start_workflow: action({
      summary: 'Start a durable Workflow of 2 to 8 ordered stages. The last one gives the deliverable.',
      access: 'use',
      args: { agent, objective: trimmed(4096), stages, briefs, outputContract, budget, requestKey },
      async run(start, { service, request }) {
        const chars = start.stages.reduce(
          (sum, { name, prompt }) => sum + name.length + prompt.length,
          start.objective.length,
        );
        if (chars <= maxPlanChars) return startWorkflow(service, request, start);
        const message = `The objective, names and prompts total ${chars} characters; the limit is ${maxPlanChars}. Move reference material into Briefs.`;
        throw new Refusal('invalid_request', message);
      },
    }),
    cancel_workflow: action({
      summary: 'Stop a Workflow and its later stages. What its tools have already done stays done.',
      access: 'use',
      args: { workflow, requestKey },
      run: (args, { service, request }) => cancelWorkflow(service, request, args.workflow),
    }),
    delete_workflow: action({
      summary: 'Delete an ended Workflow with its session, prompts and deliverable. Ask the owner first.',
      access: 'full',
      args: { workflow, confirm, requestKey },
      run: (args, { service, request }) => deleteWorkflow(service, request, args.workflow, args.confirm),
    }),
    run: action({
      summary: 'Start one bounded Run, in a new conversation or a returned one. Read its result with inspect_run.',
      access: 'use',
      args: {
        agent,
        message: prose(16_384),
        conversation: conversation.optional(),
        briefs,
        outputContract,
        requestKey,
      },
      run: (args, { service, request }) => startDirectRun(service, request, args),
    }),
    cancel_run: action({
      summary: "Stop a Run. Stopping a stage's Run cancels its Workflow.",
      access: 'use',
      args: { runId: id, requestKey },
      run: ({ runId }, { service, request }) => cancelAgentRun(service, request, runId),
    }),
    delete_conversation: action({
      summary: 'Delete a conversation of direct Runs, with those Runs. Ask the owner first.',
      access: 'full',
      args: { conversation, confirm, requestKey },
      run: (args, { service, request }) => deleteConversation(service, request, args.conversation, args.confirm),
    }),
  },
};

export const inspectWork: OperationTable = {
  name: 'crewhelm_inspect_work',
  description:
    'Read the Workflows and Runs of Agents. inspect_workflow takes {workflowId, includeDeliverable?, waitSeconds?}; inspect_run takes {runId, waitSeconds?}.',
  readOnly: true,
  operations: {
    list_workflows: action({
      summary: 'List Workflows, newest first.',
      access: 'view',
      args: { agentId: id.optional(), status: z.enum([...workflowStatuses, 'active']).optional(), ...paging() },
      run: (filter, { service, caller }) => listWorkflows(service, caller, filter),
    }),
    inspect_workflow: action({
      summary: "A Workflow's stages, usage, failure and deliverable. Prompts and content come only when asked for.",
      access: 'view',
      args: { workflowId: id, includePrompts: flag, ...content, waitSeconds },
      run: async (asked, { service, caller, signal }) => ({
        workflow: await inspectWorkflow(service, caller, asked, signal),
      }),
    }),
    list_runs: action({
      summary: 'List Runs, newest first, without their output.',
      access: 'view',
      args: {
        agentId: id.optional(),
        status: z.enum(['queued', 'running', 'cancelling', 'completed', 'cancelled', 'failed']).optional(),
        trigger: z.enum(['manual', 'workflow', 'step', 'schedule', 'event_trigger']).optional(),
        createdAfter: instant,
        createdBefore: instant,
        ...paging(),
      },
      run: (filter, { service }) => listAgentRuns(service, filter),
    }),
    inspect_run: action({
      summary: "A Run's output, usage, timeline of model and tool calls, and why it failed.",
      access: 'view',
      args: {
        runId: id,
        includeUsage: z.boolean().default(true),
        ...content,
        timelineCursor: z.int().min(0).default(0),
        timelineLimit: count(50, 20),
        waitSeconds,
      },
      run: (asked, { service, signal }) => inspectAgentRun(service, asked, signal),
    }),
    list_conversations: action({
      summary: 'List the conversations of direct Runs, most recent first.',
      access: 'view',
      args: { agentId: id.optional(), ...paging() },
      run: (filter, { service }) => listConversations(service, filter),
    }),
  },
  pageHint(reply, path) {
    if (!path.includes('deliverableContent') && !path.includes('output')) return undefined;
    const idAt = (...place: string[]) => asText(readPath(reply as Json, place));
    const target = reply.workflow
      ? { kind: 'inspect_workflow', workflowId: idAt('workflow', 'workflowId') }
      : { kind: 'inspect_run', runId: idAt('run', 'runId') };
    return { operation: { ...target, includeDeliverable: true, offset: 0 } };
  },
};
