import { z } from 'zod';
import { nearestName } from '../definitions/diagnostics.js';
import { isJsonObject, type JsonObject } from '../interpreter/json.js';
import { requireShallow } from '../service/nesting.js';
import { Refusal } from '../service/refusal.js';
import { fromJsonText } from '../service/runs/json-text.js';

/** For names and reasons, none of which needs a NUL. */
export function text(maxChars = 500) {
  return z
    .string()
    .min(1)
    .max(maxChars)
    .refine((value) => !value.includes('\0'), 'remove the NUL character');
}

/** Taken as it is: copying would be slow for large inputs, and would drop a key named `__proto__`. */
export const object = z
  .custom<JsonObject>(isJsonObject, {
    error: ({ input }) =>
      `expected an object${typeof input === 'string' ? ', but the text is not valid JSON of one' : ''}`,
  })
  .meta({ type: 'object' });
export const flag = z.boolean().optional();

export const cursorLike = (pattern: RegExp) =>
  z.string().regex(pattern, 'give the nextCursor of the page before').optional();
export const ulidCursor = cursorLike(/^[0-9A-Z]{26}$/);

export function count(max: number, byDefault: number) {
  return z.int().min(1).max(max).default(byDefault);
}

/** A sentence with a space before it, or nothing, for a message that goes on to list every name. */
export function suggestion(name: string, names: string[]): string {
  const nearest = nearestName(name, names);
  return nearest ? ` Did you mean "${nearest}"?` : '';
}

/** Where zod's own message leaves out what would be right. */
const wording: z.core.$ZodErrorMap = (issue) => {
  if (issue.code === 'unrecognized_keys') {
    const [key = ''] = issue.keys;
    const valid = Object.keys((issue.inst as z.ZodObject | undefined)?.shape ?? {});
    return `there is no key "${key}".${suggestion(key, valid)} It takes: ${valid.join(', ')}`;
  }
  if (issue.input !== undefined) return undefined;
  return issue.code === 'invalid_value' ? `it is required, as one of ${issue.values.join(', ')}` : 'it is required';
};

/** Hosts send null for what they leave out, and JSON text for what is not text. */
export function parseArguments<Shape extends z.ZodRawShape>(
  shape: Shape,
  given: Record<string, unknown>,
  what: string,
) {
  const entries = Object.entries(given).filter(([, value]) => value !== null && value !== undefined);
  const decoded = entries.map(([name, value]) => {
    const schema = Object.hasOwn(shape, name) ? shape[name] : undefined;
    if (!schema) {
      const names = Object.keys(shape);
      throw new Refusal(
        'invalid_request',
        `${what} does not take "${name}".${suggestion(name, names)} It takes: ${names.join(', ')}.`,
      );
    }
    const isEncoded = typeof value === 'string' && !z.safeParse(schema, value).success;
    const argument = isEncoded ? fromJsonText(value) : value;
    requireShallow(argument, `The argument ${name}`);
    return [name, argument];
  });
  const parsed = z.object(shape).safeParse(Object.fromEntries(decoded), { error: wording });
  if (parsed.success) return parsed.data;
  const problems = parsed.error.issues.slice(0, 10).map(({ path, message }) => `${z.core.toDotPath(path)}: ${message}`);
  throw new Refusal('invalid_request', `Wrong arguments for ${what}. ${problems.join('; ')}.`);
}

/** An argument as hosts are told of it: one plain type, since unions and references break some of them. */
export function advertised(schema: z.core.$ZodType): Record<string, unknown> {
  const full = z.toJSONSchema(schema, { io: 'input', unrepresentable: 'any' });
  const { type = full.anyOf?.[0]?.type, enum: choices, items, description } = full;
  const itemType = isJsonObject(items) ? { type: items.type } : undefined;
  return { type, enum: choices, items: itemType, description };
}

/** The parsed arguments without their defaults, which a later release may change while a request's hash is kept. */
export function withoutDefaults(args: object, given: Record<string, unknown>): object {
  return Object.fromEntries(Object.entries(args).filter(([name]) => (given[name] ?? null) !== null));
}
