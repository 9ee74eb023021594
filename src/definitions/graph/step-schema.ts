import { z } from 'zod';
import { limits } from '../../interpreter/limits.js';
import { anyJson, jsonMap } from '../effect-fields.js';
import { humanGateSchema } from './gate-schema.js';
import {
  exactReference,
  fieldName,
  jsonSchema,
  seconds,
  stepKey,
  text,
  textList,
  version,
  workflowKey,
} from './scalar-schemas.js';
import { outputGateSchema, reviewSchema, sessionSchema } from './session-schema.js';

const listOrReference = z.union([z.array(anyJson), exactReference('a list')]);

const check = z.discriminatedUnion('kind', [
  z.strictObject({
    kind: z.literal('value_equals'),
    value: anyJson,
    equals: anyJson,
    domain: z.array(anyJson).optional(),
    allowNull: z.boolean().optional(),
  }),
  z.strictObject({ kind: z.literal('value_in'), value: anyJson, allowed: listOrReference }),
  z.strictObject({ kind: z.literal('array_unique_nonempty_strings'), value: anyJson }),
  z.strictObject({ kind: z.literal('array_permutation_equals'), value: anyJson, expected: listOrReference }),
  z.strictObject({ kind: z.literal('expression'), test: text }),
]);

const stopAction = z.enum(['block', 'fail']);
const stop = z.strictObject({ action: stopAction });
const loopBack = z.strictObject({
  action: z.literal('loop_back'),
  to: text,
  max: z.int().min(1).max(10),
  exhausted: stopAction.default('block'),
});

const common = {
  key: stepKey,
  name: text,
  needs: z.array(text).default([]),
  when: z.array(check).optional(),
  outputs: jsonMap.optional(),
  onFailure: stop.optional(),
  retry: z.strictObject({ maxAttempts: z.int().min(1) }).optional(),
  timeoutSeconds: seconds.optional(),
};

const delaySeconds = z.number().positive().max(86_400);
const effect = {
  ...common,
  idempotent: z.boolean().optional(),
  autoRetry: z
    .strictObject({
      maxAttempts: z.int().min(1).max(1000),
      initialSeconds: delaySeconds.optional(),
      maxSeconds: delaySeconds.optional(),
    })
    .optional(),
};

const waitKind = z.literal('workflow_input').optional();
const outcomes = z.array(text).min(1, 'list at least one outcome');
const turn = {
  ...effect,
  waitsFor: z.strictObject({ kind: waitKind, expected: z.array(text).optional() }).optional(),
  gates: z.array(outputGateSchema).max(1, 'a step takes one gate').optional(),
  detached: z.boolean().optional(),
};

export const stepSchema = z.discriminatedUnion('kind', [
  z.strictObject({
    ...effect,
    kind: z.literal('tool'),
    tool: z.strictObject({
      id: z.string().regex(/^[^\s${}]+$/, 'name a tool, with no spaces or references'),
      action: z.string().regex(/^[^${}]+$/, 'name an action, with no references'),
      revision: text.optional(),
      contentHash: text.optional(),
      inputSchema: jsonMap.optional(),
      outputSchema: jsonSchema.optional(),
    }),
    inputs: jsonMap.default({}),
    cwd: text.optional(),
  }),
  z.strictObject({ ...turn, kind: z.literal('session'), session: sessionSchema }),
  z.strictObject({ ...turn, kind: z.literal('review'), review: reviewSchema }),
  z.strictObject({
    ...common,
    kind: z.literal('condition'),
    checks: z.array(check).min(1, 'list at least one check'),
    onFailure: z.discriminatedUnion('action', [stop, loopBack]).optional(),
  }),
  z.strictObject({
    ...common,
    kind: z.literal('human_gate'),
    humanGate: humanGateSchema,
    waitsFor: z.strictObject({ kind: waitKind, expected: outcomes, authorizedHandles: textList }),
  }),
  z.strictObject({
    ...common,
    kind: z.literal('subworkflow'),
    workflow: z.strictObject({ key: workflowKey, version }),
    inputs: jsonMap.default({}),
    forEach: z
      .strictObject({
        items: exactReference(),
        itemName: fieldName,
        maxConcurrent: z.int().min(1).max(limits.concurrency).default(1),
      })
      .optional(),
    detached: z.boolean().optional(),
  }),
  z.strictObject({
    ...common,
    kind: z.literal('await_condition'),
    waitsFor: z.strictObject({
      kind: waitKind,
      expected: outcomes,
      authorizedHandles: textList.optional(),
      payloadSchema: jsonSchema.optional(),
      references: z.strictObject({ sourceSessionUlid: text, reviewId: text, assignmentId: text }).partial().optional(),
      sourceSessionUlid: text.optional(),
      sourceTurnClientRequestId: text.optional(),
    }),
  }),
  z.strictObject({
    ...common,
    kind: z.literal('sleep'),
    seconds: seconds.optional(),
    until: z.union([text, z.number()]).optional(),
  }),
]);

export type GraphCheck = z.infer<typeof check>;
export type GraphStep = z.infer<typeof stepSchema>;
export type StepOf<Kind extends GraphStep['kind']> = Extract<GraphStep, { kind: Kind }>;
