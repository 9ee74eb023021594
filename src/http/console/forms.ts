import type { z } from 'zod';
import type { Json, JsonObject } from '../../interpreter/json.js';
import { type Question, questionsSchema } from '../../interpreter/questions.js';
import { parseArguments } from '../../mcp/arguments.js';
import type { ConsoleContext } from './visit.js';

/** Browsers send every line break as CRLF, whatever the text held. */
export async function formOf(c: ConsoleContext): Promise<URLSearchParams> {
  return new URLSearchParams((await c.req.text()).replaceAll('%0D%0A', '%0A'));
}

/** The fields that `shape` names, checked as a tool's arguments are. A blank field counts as left out. */
export function fieldsOf<Shape extends z.ZodRawShape>(given: URLSearchParams, shape: Shape) {
  const filled = Object.keys(shape).map((name) => [name, given.get(name)?.trim() || undefined]);
  return parseArguments(shape, Object.fromEntries(filled), 'this page');
}

export function questionsOf(gate: JsonObject): Question[] {
  return questionsSchema.safeParse(gate.questions).data ?? [];
}

export function answersOf(form: URLSearchParams, gate: JsonObject): JsonObject {
  return Object.fromEntries(
    questionsOf(gate).flatMap((question) => {
      const answer = answerOf(form, question);
      return answer ? [[question.id, answer]] : [];
    }),
  );
}

function answerOf(form: URLSearchParams, { id, type }: Question): Json | undefined {
  const words = form.get(`words.${id}`);
  if (words?.trim()) return { type: 'text', value: words };
  const chosen = form.getAll(`choice.${id}`);
  const [first] = chosen;
  if (first === undefined) return undefined;
  if (type === 'multiple_choice') return { type, value: chosen };
  return { type, value: type === 'yes_no' ? first === 'yes' : first };
}
