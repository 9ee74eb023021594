import { z } from 'zod';
import { isJsonObject, type Json, preview, readPath } from './json.js';

const id = z
  .string()
  .regex(/^[A-Za-z][A-Za-z0-9_-]{0,63}$/, 'use a letter, then up to 63 letters, digits, "_" or "-"')
  .refine((name) => name !== 'constructor' && name !== 'prototype', 'this id is reserved');
const label = (maxChars: number) => z.string().max(maxChars).regex(/\S/, 'it cannot be blank');
const hasUniqueIds = (items: { id: string }[]) => new Set(items.map((item) => item.id)).size === items.length;

const common = { id, label: label(1000), required: z.boolean().optional() };
const options = z
  .array(z.strictObject({ id, label: label(300) }))
  .min(2)
  .max(20)
  .refine(hasUniqueIds, 'give each option its own id');

export const questionsSchema = z
  .array(
    z.discriminatedUnion('type', [
      z.strictObject({ ...common, type: z.enum(['text', 'yes_no']) }),
      z.strictObject({ ...common, type: z.enum(['single_choice', 'multiple_choice']), options }),
    ]),
  )
  .min(1)
  .max(12)
  .refine(hasUniqueIds, 'give each question its own id');

export type Question = z.infer<typeof questionsSchema>[number];

export function questionsProblem(value: Json): string | undefined {
  const issues = questionsSchema.safeParse(value).error?.issues.slice(0, 5);
  const places = issues?.map(({ path, message }) => `${z.core.toDotPath(['questions', ...path])}: ${message}`);
  return places && `The questions are not valid. ${places.join('; ')}.`;
}

/** Answers map a question's id to `{type, value}`. Any question may be answered in text. */
export function answersProblem(questions: Json, answers: Json): string | undefined {
  const asked = questionsSchema.safeParse(questions).data;
  if (!asked) return questionsProblem(questions);
  if (!isJsonObject(answers)) return `The answers must map question ids to {type, value}, but are ${preview(answers)}.`;
  const ids = asked.map((question) => question.id);
  const stray = Object.keys(answers).find((key) => !ids.includes(key));
  if (stray !== undefined) return `There is no question ${preview(stray)}. The questions are: ${ids.join(', ')}.`;
  const problems = asked.flatMap((question) => {
    const problem = answerProblem(question, readPath(answers, [question.id]));
    return problem ? [`The answer to "${question.id}" ${problem}.`] : [];
  });
  return problems.join(' ') || undefined;
}

function answerProblem(question: Question, answer: Json | undefined): string | undefined {
  const required = question.required ?? true;
  if (answer === undefined) return required ? 'is required' : undefined;
  if (!isJsonObject(answer) || Object.keys(answer).sort().join() !== 'type,value') {
    return `must be {type, value}, but is ${preview(answer)}`;
  }
  const { type, value } = answer;
  if (type === 'text') {
    if (typeof value !== 'string') return `must be text, but is ${preview(value)}`;
    return required && value.trim() === '' ? 'cannot be blank' : undefined;
  }
  if (type !== question.type) return `must have the type ${[...new Set([question.type, 'text'])].join(' or ')}`;
  if (!('options' in question)) return typeof value === 'boolean' ? undefined : 'must be true or false';
  const offered = question.options.map((option) => option.id);
  const isOffered = (choice: Json | undefined) => typeof choice === 'string' && offered.includes(choice);
  if (type === 'single_choice') return isOffered(value) ? undefined : `must be one of: ${offered.join(', ')}`;
  if (!Array.isArray(value) || !value.every(isOffered) || new Set(value).size < value.length) {
    return `must be a list of distinct options from: ${offered.join(', ')}`;
  }
  return required && value.length === 0 ? 'must have at least one option' : undefined;
}
