import { z } from 'zod';
import { jsonObject, name, optional } from '../effects/arguments.js';

const text = z.string().regex(/\S/, 'it is empty');
/** A reference to an input that was left out may give empty text. */
const optionalName = z.preprocess((value) => (value === '' ? undefined : value), optional(name));
const flag = optional(z.boolean());

export const worktreeWish = z.object({
  disabled: flag,
  requireLinked: flag,
  baseRef: optionalName,
  branchPrefix: optionalName,
});

const launchRequest = z.object({
  action: z.enum(['launch_task', 'launch_prompt', 'launch_reviewer']),
  taskKey: optionalName,
  agentHandle: optionalName,
  agentId: optionalName,
  launcherConfigKey: optionalName,
  role: optionalName,
  prompt: optional(z.string()),
  additionalInstructions: optional(z.string()),
  run: flag,
  sourceSessionUlid: optionalName,
  worktree: optional(worktreeWish),
  config: optional(jsonObject),
  maxRuntimeSeconds: optional(z.int().min(1).max(86_400)),
  reviewId: optionalName,
  assignmentId: optionalName,
});

const inputRequest = z.object({
  action: z.literal('input'),
  sessionUlid: name,
  prompt: text,
  expectAgentHandle: optionalName,
  expectTaskKey: optionalName,
  reviewPublication: optional(z.object({ reviewId: optionalName, assignmentId: optionalName })),
});

const outputGate = z.object({
  key: z.string(),
  extract: z.object({ path: z.string() }),
  outcomes: z.record(z.string(), z.string()),
  payload: optional(z.object({ includeParsed: flag, includeSession: flag })),
});

export const sessionArguments = z.object({
  request: z.discriminatedUnion('action', [launchRequest, inputRequest]),
  expected: z.array(z.string()).default([]),
  gates: z.array(outputGate).default([]),
  detached: flag,
});

export const joinArguments = z.object({
  sessionUlid: name,
  turnClientRequestId: name,
  expected: z.array(z.string()),
  since: optional(z.number()),
});

export const toolArguments = z.discriminatedUnion('action', [
  z.object({
    action: z.literal('list'),
    taskKey: optionalName,
    role: optionalName,
    agentHandle: optionalName,
    limit: optional(z.int().min(1).max(200)),
    before: optionalName,
  }),
  z.object({ action: z.enum(['get', 'config', 'abort']), sessionUlid: name, reason: optional(z.string()) }),
]);

export type LaunchRequest = z.infer<typeof launchRequest>;
export type InputRequest = z.infer<typeof inputRequest>;
export type OutputGate = z.infer<typeof outputGate>;
