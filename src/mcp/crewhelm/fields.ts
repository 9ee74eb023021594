import { z } from 'zod';
import { isJsonObject, type Json, jsonBytes } from '../../interpreter/json.js';
import { schemaProblem } from '../../interpreter/json-schema.js';
import { count, object, text, ulidCursor } from '../arguments.js';

const maxSchemaBytes = 16_384;
const maxSchemaDepth = 32;

export const id = text(200);
export const revision = z.int().min(1);
export const requestKey = z
  .string()
  .regex(/^[\w.~-]{1,128}$/, 'use 1 to 128 of A-Z a-z 0-9 . _ ~ -')
  .optional()
  .describe('Sending the same request again with this key changes nothing.');

export const trimmed = (maxChars: number) => z.string().trim().min(1).max(maxChars);
export const label = trimmed(80).refine((value) => !/\p{Cc}/u.test(value), 'remove the control characters');
export const prose = (maxChars: number) => text(maxChars).refine((value) => value.trim() !== '', 'it is blank');
export const paging = (byDefault = 10) => ({ cursor: ulidCursor, limit: count(25, byDefault) });

export const handle = z
  .string()
  .regex(/^[\p{L}\p{N}][\p{L}\p{M}\p{N}._-]{0,99}$/u, 'use letters, digits, dots, dashes and underscores');

/* Other fields of an object are passed over, so that what a tool returned can be sent back as it is. */

export const agent = z
  .union([z.object({ id, revision }), handle], 'give an Agent as it was returned, {id, revision}, or its handle')
  .transform((given) => (typeof given === 'string' ? { id: given } : given))
  .describe('An Agent as it was returned, at its current revision; or its handle.');
export const workflow = z
  .object({ workflowId: id, revision }, 'give a Workflow as it was returned, or {workflowId, revision}')
  .describe('A Workflow as it was returned.');

const current = z.object({ id, currentRevision: revision });
export const brief = z
  .union(
    [z.object({ brief: current }), current, z.object({ id, revision })],
    'give {id, revision}, or a Brief as it was returned',
  )
  .transform((given) => {
    const ref = 'brief' in given ? given.brief : given;
    return { id: ref.id, revision: 'revision' in ref ? ref.revision : ref.currentRevision };
  });

export const briefs = z
  .array(brief)
  .max(8)
  .refine((refs) => new Set(refs.map((ref) => ref.id)).size === refs.length, 'name each Brief once')
  .default([]);

function isDeeperThan(value: Json, depth: number): boolean {
  if (!isJsonObject(value) && !Array.isArray(value)) return false;
  return depth === 0 || Object.values(value).some((member) => isDeeperThan(member, depth - 1));
}

const jsonSchema = object
  .superRefine((schema, context) => {
    const problemOf = () => {
      if (isDeeperThan(schema, maxSchemaDepth)) return `it is nested deeper than ${maxSchemaDepth}`;
      const bytes = jsonBytes(schema);
      if (bytes > maxSchemaBytes) return `it is ${bytes} bytes; the limit is ${maxSchemaBytes}`;
      return schema.type === 'object' ? schemaProblem(schema) : 'its root needs "type": "object"';
    };
    const problem = problemOf();
    if (problem) context.addIssue(problem);
  })
  .meta({ type: 'object' });

export const outputContract = z
  .discriminatedUnion('kind', [
    z.strictObject({ kind: z.literal('markdown') }),
    z.strictObject({
      kind: z.literal('json'),
      schema: z.strictObject({
        name: z.string().regex(/^[A-Za-z][\w-]{0,63}$/, 'use a letter, then up to 63 of A-Z a-z 0-9 _ -'),
        version: z
          .string('give text, such as "1"')
          .regex(/^[A-Za-z\d][\w.-]{0,31}$/, 'use up to 32 of A-Z a-z 0-9 . _ -'),
        jsonSchema,
      }),
    }),
  ])
  .optional()
  .describe('Leave it out for Markdown.');
