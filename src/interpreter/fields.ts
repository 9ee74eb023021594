import { isJsonObject, type Json, type JsonObject, jsonIncludes, presentEntries, preview, readPath } from './json.js';
import { indexedName } from './limits.js';
import type { Field, FieldType } from './plan.js';

const isOfType: Record<FieldType, (value: Json) => boolean> = {
  string: (value) => typeof value === 'string',
  integer: Number.isInteger,
  number: (value) => typeof value === 'number',
  boolean: (value) => typeof value === 'boolean',
  object: isJsonObject,
  array: Array.isArray,
};

/** Why the value does not fit the field, as the rest of a sentence that starts with the field's name. */
export function fieldProblem(field: Field, value: Json): string | undefined {
  if (!isOfType[field.type](value)) return `must be of type ${field.type}, but is ${preview(value)}`;
  const { itemType } = field;
  if (itemType && Array.isArray(value)) {
    const index = value.findIndex((item) => !isOfType[itemType](item));
    if (index >= 0) return `must hold items of type ${itemType}, but item ${index} is ${preview(value[index])}`;
  }
  if (field.enum && !jsonIncludes(field.enum, value)) {
    return `must be one of ${preview(field.enum)}, but is ${preview(value)}`;
  }
  return undefined;
}

/** Checks the inputs or outputs of a run and fills in defaults. Null counts as omitted. */
export function bindFields(
  noun: 'input' | 'output',
  fields: Record<string, Field>,
  given: JsonObject,
): { values: JsonObject; problems: string[] } {
  const declared = Object.keys(fields);
  const problems = Object.keys(given)
    .filter((name) => !Object.hasOwn(fields, name) && given[name] !== null)
    .map((name) => `The ${noun} "${name}" is not declared (declared: ${declared.join(', ') || 'none'}).`);
  const entries = Object.entries(fields).map(([name, field]): [string, Json | undefined] => {
    const value = readPath(given, [name]) ?? field.default ?? undefined;
    const problem = value === undefined ? field.required && `(${field.type}) is required` : fieldProblem(field, value);
    if (problem) problems.push(`The ${noun} "${name}" ${problem}.`);
    return [name, value];
  });
  return { values: presentEntries(entries), problems };
}

/** An input named `taskKey` or `projectKey` is also the run's scope, if it can be one. */
export function scopeFrom(input: Json | undefined): string | undefined {
  return typeof input === 'string' && indexedName.test(input) ? input : undefined;
}
