import { z } from 'zod';
import { isJsonObject, type Json } from '../interpreter/json.js';
import { schemaProblem } from '../interpreter/json-schema.js';
import type { UserToolManifest } from '../interpreter/user-tool.js';
import { type DataPath, type Diagnostic, Diagnostics } from './diagnostics.js';
import { jsonMap } from './effect-fields.js';
import { anyText, schemaVersion } from './graph/scalar-schemas.js';
import { parseSource } from './source.js';

const text = z.string().regex(/\S/, 'it cannot be blank');
/** Matched exactly, by a pin or by the system. */
const name = anyText.regex(/^\S(.*\S)?$/, 'give one line, with no space at either end');
const byteLimit = z
  .int()
  .min(1)
  .max(1024 * 1024);
const areDistinct = (keys: unknown[]) => new Set(keys.map((key) => JSON.stringify(key))).size === keys.length;

const filePath = z
  .string()
  .refine(
    (path) => !/[\\\0]/.test(path) && path.split('/').every((part) => part !== '' && part !== '..'),
    'use a path below the folder of the manifest, with "/" and no ".."',
  )
  .refine((path) => !/\.tool\.(ya?ml|json)$/i.test(path), 'a tool cannot include another manifest');

const action = z
  .strictObject({
    id: name,
    path: z.array(text).min(1),
    name: text,
    description: z.string(),
    inputSchema: jsonMap.refine((schema) => schema.type === 'object', 'give it "type: object"'),
    outputSchema: z.union([jsonMap, z.boolean()]),
    execution: z.enum(['supported', 'unsupported']),
    unsupportedReason: text.optional(),
    sideEffects: z.enum(['read', 'write', 'unknown']),
    retry: z.enum(['idempotent', 'manual']),
  })
  .refine(({ execution, unsupportedReason }) => execution === 'supported' || unsupportedReason, {
    error: 'an unsupported action needs "unsupportedReason"',
    path: ['execution'],
  });

const manifestSchema = z.strictObject({
  schemaVersion: schemaVersion.transform(() => 1 as const),
  id: z
    .string()
    .regex(/^([a-z0-9][a-z0-9._-]*\.)?user\.[a-z0-9][a-z0-9._-]*$/, 'write it as PACK.user.NAME, in lower case'),
  revision: name,
  name: text,
  description: z.string(),
  icon: z
    .string()
    .regex(/^[a-z0-9-]{1,64}$/, 'use up to 64 lower-case letters, digits and hyphens')
    .optional(),
  files: z
    .array(z.strictObject({ path: filePath, executable: z.boolean().optional() }))
    .refine((files) => areDistinct(files.map(({ path }) => path)), 'list each file once'),
  process: z.strictObject({
    executable: name,
    args: z.array(z.string()),
    inheritEnv: z.array(z.string().regex(/^[A-Za-z_]\w*$/, 'name an environment variable')).optional(),
    cwd: z.string().optional(),
  }),
  limits: z.strictObject({
    timeoutSeconds: z.int().min(1).max(300),
    maxInputBytes: byteLimit,
    maxResultBytes: byteLimit,
    maxLogBytes: byteLimit,
  }),
  actions: z
    .array(action)
    .min(1)
    .refine((actions) => areDistinct(actions.map(({ id }) => id)), 'give each action its own id')
    .refine((actions) => areDistinct(actions.map(({ path }) => path)), 'give each action its own path'),
});

export function parseUserToolManifest(text: string): { manifest: UserToolManifest } | { diagnostics: Diagnostic[] } {
  const parsed = parseSource({ text });
  if (!('source' in parsed)) return parsed;
  const diagnostics = new Diagnostics(parsed.source);
  const manifest = diagnostics.parse(manifestSchema, parsed.source.data);
  if (!manifest) return { diagnostics: diagnostics.list };
  const { cwd: _ignored, ...process } = manifest.process;
  const withoutDot = (path: string) => path.replace(/^\.\//, '');
  const listed = manifest.files.find((file) => withoutDot(file.path) === withoutDot(process.executable));
  if ((listed || /^[^/].*\//.test(process.executable)) && !listed?.executable) {
    const message =
      'A relative executable must be one of the tool\'s files. List it in "files" with "executable: true".';
    diagnostics.error(['process', 'executable'], 'invalid_value', message);
  }
  for (const [index, each] of manifest.actions.entries()) {
    for (const key of ['inputSchema', 'outputSchema'] as const) {
      const path = ['actions', index, key];
      checkKeywords(each[key], path, diagnostics);
      const problem = !diagnostics.hasErrors && schemaProblem(each[key]);
      if (problem) diagnostics.error(path, 'invalid_schema', `"${key}" is not a valid JSON Schema: ${problem}.`);
    }
  }
  return diagnostics.hasErrors ? { diagnostics: diagnostics.list } : { manifest: { ...manifest, process } };
}

const words = (list: string) => list.split(/\s+/);
const holdsSchema = words(`items contains additionalProperties propertyNames unevaluatedItems unevaluatedProperties
  not if then else contentSchema`);
const holdsSchemas = words('properties patternProperties dependentSchemas $defs allOf anyOf oneOf prefixItems');
const keywords = [
  ...holdsSchema,
  ...holdsSchemas,
  ...words(`$schema $ref $comment type enum const multipleOf maximum exclusiveMaximum minimum exclusiveMinimum maxLength
    minLength pattern maxItems minItems uniqueItems maxContains minContains maxProperties minProperties required
    dependentRequired format contentEncoding contentMediaType title description default deprecated readOnly writeOnly
    examples`),
];

/** A pin copies these schemas into definitions, so they must mean the same with no context: no ids, no remote refs. */
function checkKeywords(schema: Json, path: DataPath, diagnostics: Diagnostics): void {
  for (const [keyword, value] of Object.entries(isJsonObject(schema) ? schema : {})) {
    const at = [...path, keyword];
    if (!keywords.includes(keyword)) {
      diagnostics.unknown(at, 'invalid_schema', `A tool's schema cannot use "${keyword}".`, keyword, keywords);
    } else if (keyword === '$ref' && !/^#(\/|$)/.test(String(value))) {
      diagnostics.error(at, 'invalid_schema', 'A "$ref" must point into this schema, as in "#/$defs/name".');
    } else if (holdsSchema.includes(keyword)) {
      checkKeywords(value, at, diagnostics);
    } else if (holdsSchemas.includes(keyword) && typeof value === 'object' && value) {
      for (const [key, inner] of Object.entries(value)) {
        checkKeywords(inner, [...at, Array.isArray(value) ? Number(key) : key], diagnostics);
      }
    }
  }
}
