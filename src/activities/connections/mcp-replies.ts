import { z } from 'zod';
import type { Json, JsonObject } from '../../interpreter/json.js';
import { jsonEquals } from '../../interpreter/json.js';
import { parseJsonText } from '../json-text.js';
import type { ToolResult } from './tool-call.js';

/*
 * Only what Holdfast reads is checked. The SDK's schemas refuse a whole list for one tool's `outputSchema` or for a
 * property whose schema is `true`, and refuse the result of a finished call for structured content that is an array.
 */

const orElse = <T>(schema: z.ZodType<T>, absent: T) => schema.nullish().transform((value) => value ?? absent);
const flag = orElse(z.boolean(), false);

export const toolPage = z.object({
  tools: z.array(
    z.object({
      name: z.string(),
      description: orElse(z.string(), ''),
      inputSchema: z.looseObject({}).transform((schema): JsonObject => ({ ...(schema as JsonObject), type: 'object' })),
      annotations: orElse(z.object({ readOnlyHint: flag, idempotentHint: flag }).partial(), {}),
    }),
  ),
  nextCursor: z.string().nullish(),
});

const block = z.looseObject({
  type: z.string(),
  text: z.string().nullish(),
  resource: z.looseObject({ text: z.string().nullish() }).nullish(),
});

export const toolReply = z.object({
  content: orElse(z.array(block), []),
  structuredContent: z.unknown().optional(),
  isError: flag,
});

export function toolResultOf({ content, structuredContent, isError }: z.output<typeof toolReply>): ToolResult {
  // A file often comes as an embedded resource, beside a text block that only says so.
  const texts = content.flatMap(({ text, resource }) => resource?.text ?? text ?? []);
  const text = texts.join('\n');
  const parsed = parseJsonText(text);
  if (structuredContent !== undefined && structuredContent !== null) {
    // The SDK's HTTP transport rounds a 64-bit id. The copy in the text, which servers are told to send, still has it.
    const isCopy = parsed !== undefined && jsonEquals(JSON.parse(text.trim()), structuredContent);
    return { isError, text, value: isCopy ? parsed : (structuredContent as Json) };
  }
  if (texts.length === 0 && content.length > 0) return { isError, text, value: content as Json };
  return { isError, text, value: parsed === undefined ? text : parsed };
}
