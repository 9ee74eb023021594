import { z } from 'zod';
import { asText, clip, type Json, type JsonObject } from '../../interpreter/json.js';
import type { Connections, FoundTool } from '../connections/connections.js';
import { isRepeatSafeTool } from '../connections/tool-call.js';
import type { Effect, EffectContext } from '../effect.js';
import { jsonObject, optional, parseArguments } from './arguments.js';
import { unlessStopped } from './stopping.js';

export interface BuiltInTool {
  repeatSafe: boolean | ((inputs: JsonObject) => boolean);
  /** The step's `action` is among the inputs. */
  run(inputs: JsonObject, context: EffectContext): Promise<Json>;
}

const toolArguments = z.object({
  id: z.string().min(1),
  action: optional(z.string()),
  inputs: optional(jsonObject),
  defaults: optional(jsonObject),
});

export function toolEffect(connections: Connections, builtIns: Record<string, BuiltInTool>): Effect {
  const builtIn = (id: string) => (Object.hasOwn(builtIns, id) ? builtIns[id] : undefined);
  const find = (id: string, context: EffectContext) =>
    unlessStopped(
      connections.findTool(id, (text) => context.fillSecrets(text)),
      context.signal,
    );

  return {
    async isRepeatSafe(args, context) {
      const id = asText(args.id);
      const repeatSafe = builtIn(id)?.repeatSafe;
      if (typeof repeatSafe === 'function') return repeatSafe({ action: args.action ?? null });
      return repeatSafe ?? find(id, context).then(isRepeatSafeTool, () => false);
    },

    async run(args, context) {
      const { id, action, inputs = {}, defaults = {} } = parseArguments(toolArguments, args);
      const authored = action === undefined ? inputs : { action, ...inputs };
      const own = builtIn(id);
      if (own) return { status: 'succeeded', value: await own.run(authored, context) };

      const tool = await find(id, context);
      const { idempotencyKey, signal } = context;
      const call = { tool: tool.name, inputs: { ...requiredBy(tool, defaults), ...authored }, idempotencyKey, signal };
      const calling = connections.call(tool.connection, call, (text) => context.fillSecrets(text));
      const { isError, value, text } = await unlessStopped(calling, signal);
      if (!isError) return { status: 'succeeded', value };
      const message = `The tool "${id}" failed: ${clip(text || asText(value) || 'it gave no reason.', 1500)}`;
      return { status: 'failed', error: { category: 'tool_failed', message }, value };
    },
  };
}

function requiredBy({ inputSchema: { required } }: FoundTool, defaults: JsonObject): JsonObject {
  return Object.fromEntries(
    Object.entries(defaults).filter(([name]) => Array.isArray(required) && required.includes(name)),
  );
}
