import { z } from 'zod';
import { jsonMap } from '../effect-fields.js';
import { exactReference, flag, text, textList, wordOf } from './scalar-schemas.js';

const optionalText = z.string().optional();

const launch = {
  taskKey: optionalText,
  agentHandle: optionalText,
  agentId: optionalText,
  launcherConfigKey: optionalText,
  provider: optionalText,
  capabilityKeys: textList.optional(),
  actor: optionalText,
  role: wordOf('executor', 'reviewer', 'planner', 'orchestrator', 'auditor').optional(),
  prompt: optionalText,
  additionalInstructions: optionalText,
  run: flag.optional(),
  sourceSessionUlid: optionalText,
  worktree: z
    .strictObject({
      disabled: flag.optional(),
      requireLinked: flag.optional(),
      baseRef: optionalText,
      branchPrefix: optionalText,
      projectKey: optionalText,
      repoId: optionalText,
    })
    .optional(),
  config: z.union([jsonMap, exactReference('a map')]).optional(),
  maxRuntimeSeconds: z.union([z.int().min(1).max(86_400), exactReference('a number')]).optional(),
};

export const sessionSchema = z.discriminatedUnion('action', [
  z.strictObject({ action: z.enum(['launch_task', 'launch_prompt']), ...launch }),
  z.strictObject({
    action: z.literal('input'),
    sessionUlid: text,
    prompt: text,
    delivery: z.literal('queue').optional(),
    expectAgentHandle: optionalText,
    expectTaskKey: optionalText,
    reviewPublication: z
      .strictObject({ taskKey: text, reviewId: text, assignmentId: text, sourceSessionUlid: text })
      .optional(),
  }),
]);

export const reviewSchema = z.strictObject({
  action: z.literal('launch_reviewer'),
  ...launch,
  reviewId: optionalText,
  assignmentId: optionalText,
});

export const outputGateSchema = z.strictObject({
  key: text,
  kind: z.literal('session_output'),
  source: z.strictObject({ event: z.literal('final_agent_message'), sessionUlid: text.optional() }),
  extract: z.strictObject({
    format: z.literal('json'),
    path: z
      .string()
      .max(1000)
      .regex(/^\$(\.[^\s.[\]{}$]+|\[\d+\])+$/, 'use a path into the message, as in $.outcome'),
  }),
  outcomes: z.record(z.string(), text),
  onInvalid: z.strictObject({ action: z.literal('block') }).optional(),
  payload: z.strictObject({ includeParsed: z.boolean().optional(), includeSession: z.boolean().optional() }).optional(),
});
