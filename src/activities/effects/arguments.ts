import { z } from 'zod';
import { StepFailure } from '../../interpreter/failure.js';
import { isJsonObject, type Json, type JsonObject } from '../../interpreter/json.js';
import { indexedName } from '../../interpreter/limits.js';

/** Arguments are JSON already, so these neither walk nor copy them. */
export const anyJson = z.custom<Json>();
export const jsonObject = z.custom<JsonObject>(isJsonObject, 'expected an object');

/** An expression that gives null leaves the argument out. */
export function optional<T>(schema: z.ZodType<T>) {
  return schema.nullish().transform((value) => value ?? undefined);
}

export function invalidArguments(message: string): StepFailure {
  return new StepFailure('invalid_arguments', message, { retry: 'manual' });
}

export function parseArguments<T>(schema: z.ZodType<T>, args: JsonObject): T {
  const parsed = schema.safeParse(args);
  if (parsed.success) return parsed.data;
  const problems = parsed.error.issues.map(
    ({ path, message }) => `"${path.join('.')}" is invalid: ${message.replace(/^Invalid input: /, '')}.`,
  );
  throw invalidArguments(problems.join(' '));
}

export const name = z.string().regex(indexedName, 'give text of 1 to 500 characters');
