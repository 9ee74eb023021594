import { z } from 'zod';
import { createAgent, disableAgents, inspectAgent, listAgents, replaceAgent } from '../../service/agents/agents.js';
import { action } from '../actions.js';
import { agentFields } from './agent-fields.js';
import { agent, id, label, paging, requestKey, revision } from './fields.js';
import type { OperationTable } from './operations.js';

export const changeAgents: OperationTable = {
  name: 'crewhelm_change_agents',
  description:
    'Create, replace or disable Agents: instructions, a model, Skills and granted tools. create takes {name, instructions, model?, skills?, connections?}.',
  operations: {
    create: action({
      summary: 'Create an Agent.',
      access: 'full',
      args: { ...agentFields, requestKey },
      run: (fields, { service, request }) => createAgent(service, request, fields),
    }),
    replace: action({
      summary: 'Make the next revision of an Agent. Fields left out stay as they are, and so does work under way.',
      access: 'full',
      args: { agent, ...z.object(agentFields).partial().shape, requestKey },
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
