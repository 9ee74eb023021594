import semver from 'semver';
import { z } from 'zod';
import { jsonMap } from '../effect-fields.js';

/** PostgreSQL cannot store a NUL in a name or a description. */
export const anyText = z.string().refine((typed) => !typed.includes('\0'), 'remove the NUL character');
export const text = anyText.min(1, 'it cannot be empty');
export const schemaVersion = z.literal([1, '1', '1.0']);

export const workflowKey = z
  .string()
  .max(200)
  .regex(/^[a-z0-9][a-z0-9._-]*$/, 'use lower-case letters, digits, ".", "-" and "_", as in team.deploy-site');

const versionHint = 'use one exact three-part version, as in 1.0.0';
export const version = z
  .string()
  .regex(/^\d+\.\d+\.\d+(-[\w.-]+)?$/, { error: versionHint, abort: true })
  .refine((typed) => semver.valid(typed) !== null, versionHint);

const isFree = (name: string) => !(name in Object.prototype);

export const stepKey = z
  .string()
  .max(100)
  .regex(/^\w[\w-]*$/, 'use the letters A to Z, digits, "_" and "-", as in run_tests')
  .refine(isFree, 'this name is reserved');

export const fieldName = z
  .string()
  .regex(/^[^\s.[\]{}$]+$/, 'use a name with no spaces, dots, brackets or "$"')
  .refine(isFree, 'this name is reserved');

export function exactReference(otherwise?: string) {
  const choices = [otherwise, 'one reference and nothing else, as in "${workflow.inputs.name}"'].filter(Boolean);
  return z.string().regex(/^\$\{[^{}]+\}$/, `use ${choices.join(', or ')}`);
}

export const flag = z.union([z.boolean(), exactReference('true or false')]);
export const seconds = z.union([z.number().min(0), text]);
export const textList = z.union([z.array(text), exactReference('a list')]);
export const jsonSchema = z.union([jsonMap, z.boolean()]);

/** A choice among fixed words, which a reference may also make. */
export function wordOf(...words: string[]) {
  const pattern = new RegExp(`^(${words.join('|')})$|\\$\\{`);
  return z.string().regex(pattern, `use one of ${words.join(', ')}, or a reference`);
}
