import { createInterface } from 'node:readline/promises';
import type { JsonObject } from '../interpreter/json.js';
import type { Question } from '../interpreter/questions.js';
import { Refusal } from '../service/refusal.js';
import { note, oneLine } from './terminal.js';

/** What was typed, as an answer of the question's own type. A slip is refused, never sent as a text answer. */
export function answerTo(question: Question, typed: string): JsonObject {
  const { id, type } = question;
  if (type === 'text') return { type, value: typed };
  const refuse = (choices: string[]): never => {
    throw new Refusal('invalid_request', `"${typed}" does not answer "${id}". Choose from: ${choices.join(', ')}.`);
  };
  if (!('options' in question)) {
    const [, yes, no] = /^\s*(?:(y|yes|true)|(n|no|false))\s*$/i.exec(typed) ?? [];
    return yes || no ? { type, value: Boolean(yes) } : refuse(['yes', 'no']);
  }
  const ids = question.options.map((option) => option.id);
  const chosen = (word: string) =>
    ids.includes(word) ? word : (/^\d+$/.test(word) && ids[Number(word) - 1]) || refuse(ids);
  if (type === 'single_choice') return { type, value: chosen(typed.trim()) };
  return {
    type,
    value: [
      ...new Set(
        typed
          .split(/[\s,]+/)
          .filter(Boolean)
          .map(chosen),
      ),
    ],
  };
}

function promptFor(question: Question): string {
  const options = 'options' in question ? question.options : [];
  const hints = [
    { text: '', yes_no: 'y or n', single_choice: 'one', multiple_choice: 'any, with commas between' }[question.type],
    question.required === false ? 'Enter skips' : '',
  ].filter(Boolean);
  return [
    `\n${oneLine(question.label, 1000)}${hints.length > 0 ? ` (${hints.join('; ')})` : ''}`,
    ...options.map(({ label }, index) => `  ${index + 1}. ${oneLine(label, 300)}`),
  ].join('\n');
}

/** Asks each question on the terminal until it has an answer. */
export async function askOnTerminal(questions: Question[]): Promise<JsonObject> {
  const terminal = createInterface({ input: process.stdin, output: process.stderr, prompt: '> ' });
  const lines = terminal[Symbol.asyncIterator]();
  const answers: JsonObject = {};
  try {
    for (const question of questions) {
      note(promptFor(question));
      while (!Object.hasOwn(answers, question.id)) {
        terminal.prompt();
        const line = await lines.next();
        if (line.done) throw new Refusal('invalid_request', 'Nothing was sent: the gate stays open.');
        const isBlank = line.value.trim() === '';
        if (isBlank && question.required === false) break;
        try {
          if (!isBlank) answers[question.id] = answerTo(question, line.value);
        } catch (error) {
          note((error as Error).message);
        }
      }
    }
    return answers;
  } finally {
    terminal.close();
  }
}
