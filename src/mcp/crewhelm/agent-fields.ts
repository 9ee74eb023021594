import { z } from 'zod';
import { object, text } from '../arguments.js';
import { handle, label, prose } from './fields.js';

const calls = z.int().min(0).max(100);
const names = z.array(text(200)).max(200);
const grant = z.strictObject({
  name: text(200).describe('A key of `connections` in config.yaml.'),
  tools: names.optional().describe('The tools that the Agent sees. Default: all.'),
  allow: z
    .union([names, z.literal('*').transform((all) => [all])])
    .optional()
    .describe('The tools that run without approval, besides read-only ones; "*" for all.'),
});

export const agentFields = {
  name: label,
  instructions: prose(8192),
  handle: handle.optional().describe('What workflow steps call it. Default: from the name.'),
  model: text(200).optional().describe('A key of `models` in config.yaml. Default: "default".'),
  skills: z
    .array(z.string().regex(/^[^./\\\0][^/\\\0]{0,99}$/, 'give the name of a folder in skills/'))
    .max(32)
    .optional()
    .describe("Folders with a SKILL.md, under the home's skills/."),
  connections: z
    .array(grant)
    .max(32)
    .refine((grants) => new Set(grants.map(({ name }) => name)).size === grants.length, 'name each connection once')
    .optional(),
  allow: names
    .optional()
    .describe('For a coding agent: the kinds of permission granted unasked, such as read and edit.'),
  executionLimits: z
    .strictObject({
      maxDurationSeconds: z.int().min(1).max(3600),
      maxModelTokens: z.int().min(1).max(1_000_000),
      maxToolCalls: calls,
      maxTurns: z.int().min(1).max(100),
      integrations: z
        .strictObject({ maxCallsPerRun: calls, maxCallsPerToolPerRun: calls, duplicateToolCallLimit: calls })
        .partial(),
    })
    .partial()
    .optional()
    .describe('For each Run.'),
  capabilities: z.array(object).max(16).optional().describe('Stored and returned. It has no effect.'),
};

/** An import finds its Agent by the handle. Instructions that are joined from several files may be long. */
export const agentFileFields = { ...agentFields, handle, instructions: prose(256 * 1024) };
