import { agentEffects } from '../activities/agents/effects.js';
import { builtInTools } from '../activities/built-in-tools.js';
import type { Effect } from '../activities/effect.js';
import { commandEffect } from '../activities/effects/command.js';
import { httpEffect } from '../activities/effects/http.js';
import { type BuiltInTool, toolEffect } from '../activities/effects/tool.js';
import { userToolEffect } from '../activities/effects/user-tool.js';
import type { Supervisor } from '../activities/processes/supervisor.js';
import { requireSession } from '../activities/sessions/session.js';
import { sessionTool } from '../activities/sessions/session-tool.js';
import { findUserTool } from '../activities/user-tools.js';
import { StepFailure } from '../interpreter/failure.js';
import { asText, type Json, readPath } from '../interpreter/json.js';
import { pmWorkflowTool } from '../mcp/pm/tool.js';
import type { Tool } from '../mcp/tool.js';
import type { Service } from '../service/service.js';

/** Every effect that a plan can name, and the tools that need no connection. */
export function createEffects(service: Service, supervisor: Supervisor) {
  const { store, settings, connections } = service;
  const builtIns = {
    ...builtInTools(store, settings),
    pm_session: sessionTool(store),
    pm_workflow: readOnly(pmWorkflowTool(service)),
  };
  const effects: Record<string, Effect> = {
    command: commandEffect(supervisor, settings, async (id) => (await requireSession(store.db, id)).directory),
    http: httpEffect(),
    tool: toolEffect(connections, builtIns),
    userTool: userToolEffect(supervisor, settings, (pin) => findUserTool(store.db, pin)),
    ...agentEffects({ store, settings, connections }, supervisor),
  };
  return { effects, builtInTools: Object.keys(builtIns) };
}

/** A step calls the tool with `view` access, so it can change nothing and sees no token. */
function readOnly(tool: Tool): BuiltInTool {
  return {
    repeatSafe: true,
    async run(inputs, { runId, signal }) {
      const args = ['get_run', 'events'].includes(asText(inputs.action)) ? { runUlid: runId, ...inputs } : inputs;
      const reply: Json = JSON.parse(
        JSON.stringify(await tool.call(args, { caller: { name: `run ${runId}`, access: 'view' }, signal })),
      );
      if (readPath(reply, ['ok'])) return reply;
      throw new StepFailure('tool_failed', asText(readPath(reply, ['error', 'message'])));
    },
  };
}
