import type { Json, JsonObject } from '../../interpreter/json.js';
import { valueProblem } from '../../interpreter/json-schema.js';
import { parseJsonText } from '../json-text.js';

export function schemaDemand(schema: JsonObject): string {
  return `Your final answer must be bare JSON, with no other text, that fits this JSON Schema:\n${JSON.stringify(schema)}`;
}

export function repairPrompt(answer: string, problem: string): string {
  return `This answer does not fit the schema: ${problem}. Reply with the corrected JSON alone.\n\n${answer}`;
}

/** The JSON that a whole message is, with one enclosing code fence dropped. JSON amid prose is not picked out. */
export function parseAnswer(text: string): Json | undefined {
  return parseJsonText(/^```(?:json)?(.*)```$/is.exec(text.trim())?.[1] ?? text);
}

export function readTypedAnswer(text: string, schema: JsonObject): { value: Json } | { problem: string } {
  const value = parseAnswer(text);
  if (value === undefined) return { problem: 'it is not JSON, or has text around the JSON' };
  const problem = valueProblem(schema, value);
  return problem ? { problem } : { value };
}
