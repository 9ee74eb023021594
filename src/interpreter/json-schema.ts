import { Ajv, type ErrorObject, type FuncKeywordDefinition, type Options, type ValidateFunction } from 'ajv';
import { Ajv2020 } from 'ajv/dist/2020.js';
import formats from 'ajv-formats';
import { LRUCache } from 'lru-cache';
import { RE2JS, RE2JSException } from 're2js';
import { stringify } from 'safe-stable-stringify';
import { messageOf } from './failure.js';
import { clip, isJsonObject, type Json, preview } from './json.js';

/** RE2 matches in linear time, so no pattern can stall the process. Ajv tells patterns apart by `toString`. */
function linearRegExp(pattern: string) {
  const compiled = RE2JS.compile(RE2JS.translateRegExp(pattern));
  return { test: (text: string) => compiled.matcher(text).find(), toString: () => pattern };
}

const options: Options = {
  strict: false,
  allErrors: true,
  logger: false,
  ownProperties: true,
  // In binary, 19.99 is no exact multiple of 0.01.
  multipleOfPrecision: 6,
  code: { regExp: Object.assign(linearRegExp, { code: 'linearRegExp' }) },
};

/** Ajv's own keyword compares every pair of items, which takes minutes for a payload of 1 MiB. */
const uniqueItems: FuncKeywordDefinition = {
  keyword: 'uniqueItems',
  type: 'array',
  errors: false,
  error: { message: 'must NOT have duplicate items' },
  validate: (wanted: boolean, items: Json[]) =>
    !wanted || new Set(items.map((item) => stringify(item))).size === items.length,
};

const dialects = { draft07: Ajv, draft2020: Ajv2020 };
const metaCheckers: Partial<Record<keyof typeof dialects, Ajv>> = {};
const validators = new LRUCache<string, ValidateFunction | string>({
  max: 500,
  maxSize: 16_000_000,
  sizeCalculation: (_, text) => text.length,
});

/** Gives the reason when the schema cannot be compiled. */
function compile(schema: Json): ValidateFunction | string {
  if (typeof schema !== 'boolean' && !isJsonObject(schema)) return `it must be an object, but is ${preview(schema)}`;
  const { $schema, $async, ...keywords } = isJsonObject(schema) ? schema : {};
  if ($async) return '"$async" is not supported';
  const body = isJsonObject(schema) ? keywords : schema;
  const isDraft07 = typeof $schema === 'string' ? /draft-0[4-7]/.test($schema) : false;
  const dialect = isDraft07 ? 'draft07' : 'draft2020';
  try {
    metaCheckers[dialect] ??= new dialects[dialect](options);
    const checker = metaCheckers[dialect];
    if (!checker.validateSchema(body)) return describe(checker.errors ?? []);
    // An instance keeps every schema and `$id` that it has seen, so each schema gets its own.
    const ajv = new dialects[dialect]({ ...options, meta: false, validateSchema: false });
    ajv.removeKeyword('uniqueItems').addKeyword(uniqueItems);
    // The "url" format is not part of JSON Schema, and its regular expression can backtrack for minutes.
    return formats.default(ajv).addFormat('url', URL.canParse).compile(body);
  } catch (thrown) {
    const hint =
      thrown instanceof RE2JSException ? ' (patterns are RE2, which has no lookaround or backreference)' : '';
    return clip(messageOf(thrown), 300) + hint;
  }
}

function validatorOf(schema: Json): ValidateFunction | string {
  const text = JSON.stringify(schema);
  const validator = validators.get(text) ?? compile(schema);
  validators.set(text, validator);
  return validator;
}

function describe(errors: ErrorObject[]): string {
  const places = errors.slice(0, 5).map(({ instancePath, message, params }) => {
    const detail: Json | undefined = params.additionalProperty ?? params.unevaluatedProperty ?? params.allowedValues;
    return `${clip(instancePath, 200) || 'the value'} ${message}${detail === undefined ? '' : ` (${preview(detail)})`}`;
  });
  return [...new Set(places), ...(errors.length > 5 ? [`and ${errors.length - 5} more`] : [])].join('; ');
}

/** Why this is not a usable JSON Schema (2020-12, or draft-07 where `$schema` says so), as a clause. */
export function schemaProblem(schema: Json): string | undefined {
  const validator = validatorOf(schema);
  return typeof validator === 'string' ? validator : undefined;
}

/** The places where the value does not fit the schema, as a clause: `/age must be integer; ...`. */
export function valueProblem(schema: Json, value: Json): string | undefined {
  const validator = validatorOf(schema);
  if (typeof validator === 'string') return `the schema is not valid: ${validator}`;
  try {
    return validator(value) ? undefined : describe(validator.errors ?? []);
  } catch (thrown) {
    return `the schema could not be applied: ${messageOf(thrown)}`;
  }
}
