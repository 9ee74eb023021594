import { z } from 'zod';
import { importAgent, importDefinition, importUserTool } from '../../service/catalog/importing.js';
import { checkUp } from '../../service/checkup.js';
import { action } from '../actions.js';
import { flag, object, text } from '../arguments.js';

export const setupActions = {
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
    summary: 'Create the Agent with this handle, or replace its name and instructions.',
    access: 'full',
    args: { handle: text(80), name: text(80), instructions: text(256 * 1024), overwrite: flag },
    run: (args, { service, request }) => importAgent(service, request, args),
  }),

  doctor: action({
    summary: 'Check Temporal, the store, the configuration, models and connections.',
    access: 'full',
    args: {},
    run: async (_args, { service }) => ({ checks: await checkUp(service) }),
  }),
};
