import type { JsonObject } from '../../interpreter/json.js';
import type { OfferedTool } from '../../store/agents/tables.js';
import type { RuntimeTool } from '../agents/purpose.js';
import { callConnection, callOwn } from '../agents/tool-turn.js';
import type { AgentTurn } from '../agents/turn.js';
import type { Operator } from './operator.js';
import type { ServedTool, ToolAnswer } from './tool-server.js';

/** Holdfast's own tools and the Agent's granted ones, behind the same gate as for a model. */
export function servedTools(turn: AgentTurn, operator: Operator): ServedTool[] {
  const { sealed, context } = turn;
  const cutShort = new Set<string>();
  let calls = 0;
  let isOver = false;

  async function own(tool: RuntimeTool, input: JsonObject): Promise<ToolAnswer> {
    const answer = await callOwn(tool, input);
    isOver ||= tool.isFinal === true && !answer.isError;
    return answer;
  }

  async function granted(tool: OfferedTool, input: JsonObject, withdrawn: AbortSignal): Promise<ToolAnswer> {
    if (isOver) return { isError: true, text: 'No tool may be called any more.' };
    if (tool.needsApproval || cutShort.has(tool.name)) {
      const decision = await operator.ask(`call ${tool.connection}.${tool.tool}.`, input, withdrawn);
      if (!decision) return { isError: true, text: 'The call was not made.' };
      if (!decision.isApproved)
        return { isError: true, text: `An operator rejected this call. ${decision.comment}`.trim() };
    }
    // The call's deadline is only right while the clock runs.
    await operator.idle();
    const answer = await callConnection(turn, tool, input, `${context.idempotencyKey}/${++calls}`);
    if ('verdict' in answer) cutShort.add(tool.name);
    return { isError: answer.isError, text: sealed.forModel(sealed.stored(answer.text)) };
  }

  return [
    ...turn.runtimeTools.map((tool) => ({ ...tool, call: (input: JsonObject) => own(tool, sealed.stored(input)) })),
    ...turn.tools.map((tool) => ({
      ...tool,
      call: (input: JsonObject, withdrawn: AbortSignal) => granted(tool, sealed.masked(input), withdrawn),
    })),
  ];
}
