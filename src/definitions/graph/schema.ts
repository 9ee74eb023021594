import { z } from 'zod';
import { limits } from '../../interpreter/limits.js';
import { anyJson, jsonMap } from '../effect-fields.js';
import { anyText, fieldName, schemaVersion, text, version, workflowKey } from './scalar-schemas.js';
import { stepSchema } from './step-schema.js';

const field = z.strictObject({
  type: z.enum(['string', 'number', 'integer', 'boolean', 'object', 'array']),
  required: z.boolean().default(false),
  default: anyJson.optional(),
  description: z.string().optional(),
});

export const graphSchema = z.strictObject({
  schemaVersion,
  workflow: z.strictObject({
    key: workflowKey,
    name: text,
    version,
    description: anyText.optional(),
    pack: text.optional(),
    source: z.strictObject({ kind: z.literal('capability'), capabilityKey: text }).optional(),
    start: z.strictObject({ mode: z.literal('manual') }).optional(),
    maxConcurrent: z.int().min(1).max(limits.concurrency).default(1),
    inputs: z.record(fieldName, field).default({}),
    outputs: z.record(fieldName, field).default({}),
    outputMappings: jsonMap.default({}),
    steps: z.array(stepSchema).max(limits.definitionSteps),
  }),
});

export type GraphWorkflow = z.infer<typeof graphSchema>['workflow'];
