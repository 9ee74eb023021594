import type { Service } from '../../service/service.js';
import { actionTool } from '../actions.js';
import type { Tool } from '../tool.js';
import { consoleActions } from './console-actions.js';
import { followActions } from './follow-actions.js';
import { runActions } from './run-actions.js';
import { sessionActions } from './session-actions.js';
import { setupActions } from './setup-actions.js';
import { tokenActions } from './token-actions.js';

/** What the CLI needs beyond the agents' tools. It is served under /api, and never over MCP. */
export function adminTool(service: Service): Tool {
  return actionTool(service, {
    name: 'admin',
    description: 'Operator and command-line actions.',
    requestId: { name: 'clientRequestId', ignores: ['waitSeconds'] },
    actions: {
      ...runActions,
      ...followActions,
      ...sessionActions,
      ...setupActions,
      ...tokenActions,
      ...consoleActions,
    },
  });
}
