import { z } from 'zod';
import { auditLog } from '../../service/audit-log.js';
import { importAgent, importDefinition, importUserTool } from '../../service/catalog/importing.js';
import { catalogOverview } from '../../service/catalog-overview.js';
import { checkUp } from '../../service/checkup.js';
import { action } from '../actions.js';
import { count, flag, object, text } from '../arguments.js';
import { agentFileFields } from '../crewhelm/agent-fields.js';

export const setupActions = {
  catalog: action({
    summary: 'List the workflows that run by name, and the Agents.',
    access: 'view',
    args: {},
    run: (_args, { service }) => catalogOverview(service),
  }),

  import_definition: action({
    summary: 'Save the text of a definition file, alone or as part of a pack.',
    access: 'full',
    args: {
      text: z.string(),
      defaultName: text(),
      pack: z.strictObject({ key: text(), path: text(2000) }).optional(),
      overwrite: flag,
    },
    run: (args, { service, request }) => importDefinition(service, request, args),
  }),

  import_tool: action({
    summary: 'Install a user tool from the text of its manifest and the base64 of its files.',
    access: 'full',
    args: { text: z.string(), files: object, overwrite: flag },
    run: (args, { service, request }) => importUserTool(service, request, args),
  }),

  import_agent: action({
    summary: 'Create the Agent with this handle, or replace the fields that are given.',
    access: 'full',
    args: { ...agentFileFields, overwrite: flag },
    run: (args, { service, request }) => importAgent(service, request, args),
  }),

  audit: action({
    summary: 'List the latest changes to the catalog, Agents, schedules and tokens, and the deletions of runs.',
    access: 'operator',
    args: { limit: count(100_000, 50) },
    run: async ({ limit }, { service }) => ({ entries: await auditLog(service, limit) }),
  }),

  doctor: action({
    summary: 'Check Temporal, the store, the configuration, models and connections.',
    access: 'full',
    args: {},
    run: async (_args, { service }) => ({ checks: await checkUp(service) }),
  }),
};
