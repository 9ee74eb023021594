import { z } from 'zod';
import { createAgent, disableAgents, inspectAgent, listAgents, replaceAgent } from '../../service/agents/agents.js';
import { action } from '../actions.js';
import { object, text } from '../arguments.js';
import { agent, id, label, paging, prose, requestKey, revision } from './fields.js';
import type { OperationTable } from './operations.js';

const calls = z.int().min(0).max(100);
const names = z.array(text(200)).max(200);
const grant = z.strictObject({
  name: text(200).describe('A key of `connections` in config.yaml.'),
  tools: names.optional().describe('The tools that the Agent sees. Default: all.'),
  allow: z
    .union([names, z.literal('*').transform((all) => [all])])
    .optional()
    .describe('The tools that run without approval, besides read-only ones; "*" for all.'),
});

const agentFields = {
  name: label,
  instructions: prose(8192),
  handle: z
    .string()
    .regex(/^[\p{L}\p{N}][\p{L}\p{M}\p{N}._-]{0,99}$/u, 'use letters, digits, dots, dashes and underscores')
    .optional()
    .describe('What workflow steps call it. Default: from the name.'),
  model: text(200).optional().describe('A key of `models` in config.yaml. Default: "default".'),
  skills: z
    .array(z.string().regex(/^[^./\\\0][^/\\\0]{0,99}$/, 'give the name of a folder in skills/'))
    .max(32)
    .optional()
    .describe("Folders with a SKILL.md, under the home's skills/."),
  connections: z
    .array(grant)
    .max(32)
    .refine((grants) => new Set(grants.map(({ name }) => name)).size === grants.length, 'name each connection once')
    .optional(),
  allow: names
    .optional()
    .describe('For a coding agent: the kinds of permission granted unasked, such as read and edit.'),
  executionLimits: z
    .strictObject({
      maxDurationSeconds: z.int().min(1).max(3600),
      maxModelTokens: z.int().min(1).max(1_000_000),
      maxToolCalls: calls,
      maxTurns: z.int().min(1).max(100),
      integrations: z
        .strictObject({ maxCallsPerRun: calls, maxCallsPerToolPerRun: calls, duplicateToolCallLimit: calls })
        .partial(),
    })
    .partial()
    .optional()
    .describe('For each Run.'),
  capabilities: z.array(object).max(16).optional().describe('Stored and returned. It has no effect.'),
  requestKey,
};

export const changeAgents: OperationTable = {
  name: 'crewhelm_change_agents',
  description:
    'Create, replace or disable Agents: instructions, a model, Skills and granted tools. create takes {name, instructions, model?, skills?, connections?}.',
  operations: {
    create: action({
      summary: 'Create an Agent.',
      access: 'full',
      args: agentFields,
      run: (fields, { service, request }) => createAgent(service, request, fields),
    }),
    replace: action({
      summary: 'Make the next revision of an Agent. Fields left out stay as they are, and so does work under way.',
      access: 'full',
      args: { agent, ...agentFields },
      run: ({ agent, ...fields }, { service, request }) => replaceAgent(service, request, agent, fields),
    }),
    disable: action({
      summary: 'Disable Agents for good. Their Workflows stop before the next Run.',
      access: 'full',
      args: { agents: z.array(agent).min(1).max(25), requestKey },
      run: ({ agents }, { service, request }) => disableAgents(service, request, agents),
    }),
  },
};

export const inspectAgents: OperationTable = {
  name: 'crewhelm_inspect_agents',
  description: 'List Agents, or inspect one by {id}, which may be its handle.',
  readOnly: true,
  operations: {
    list: action({
      summary: 'List Agents, newest first. `name` matches a part of the name.',
      access: 'view',
      args: {
        name: label.optional(),
        model: id.optional(),
        status: z.enum(['active', 'disabled']).optional(),
        ...paging(25),
      },
      run: (filter, { service }) => listAgents(service, filter),
    }),
    inspect: action({
      summary: 'An Agent in full, by id or handle, at its current revision or an earlier one.',
      access: 'view',
      args: { id, revision: revision.optional() },
      run: async (ref, { service }) => ({ agent: await inspectAgent(service, ref) }),
    }),
  },
};
