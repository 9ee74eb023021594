import { StepFailure } from '../../interpreter/failure.js';
import type { Grant, OfferedTool } from '../../store/agents/tables.js';
import { hashOf } from '../../store/ids.js';
import type { Connections } from '../connections/connections.js';
import { isRepeatSafeTool } from '../connections/tool-call.js';
import { portableTool } from './portable-tool.js';

/** The tools that the grants give, under names that every provider takes and that are not among `taken`. */
export async function grantedTools(
  connections: Connections,
  grants: Grant[],
  fillSecrets: (text: string) => string,
  taken: string[] = [],
): Promise<OfferedTool[]> {
  const tools = (await Promise.all(grants.map((grant) => toolsOf(connections, grant, fillSecrets)))).flat();
  const isShared = (name: string) => tools.filter(({ tool }) => tool === name).length > 1 || taken.includes(name);
  const used = new Set(taken);
  return tools.map((tool) => {
    const wanted = (isShared(tool.tool) ? `${tool.connection}_${tool.tool}` : tool.tool).replace(/[^\w-]/g, '_');
    const isUsable = wanted.length <= 64 && !used.has(wanted);
    const name = isUsable ? wanted : `${wanted.slice(0, 55)}_${hashOf([tool.connection, tool.tool]).slice(0, 8)}`;
    used.add(name);
    return { ...tool, name };
  });
}

async function toolsOf(connections: Connections, grant: Grant, fillSecrets: (text: string) => string) {
  const { name: connection, allow = [] } = grant;
  const listed = await connections.listTools(connection, fillSecrets);
  const names = listed.map(({ name }) => name);
  const unknown = [...(grant.tools ?? []), ...allow].filter((name) => name !== '*' && !names.includes(name));
  if (unknown.length > 0) {
    const message = `The Agent is granted ${unknown.join(', ')}, which the connection "${connection}" does not have. It has: ${names.join(', ')}.`;
    throw new StepFailure('capability_unavailable', message, { retry: 'manual' });
  }
  const covers = (list: string[], name: string) => list.includes('*') || list.includes(name);
  return listed
    .filter(({ name }) => covers(grant.tools ?? ['*'], name))
    .map((tool) => ({
      connection,
      tool: tool.name,
      ...portableTool(tool),
      needsApproval: tool.annotations.readOnlyHint !== true && !covers(allow, tool.name),
      repeatSafe: isRepeatSafeTool(tool),
    }));
}
