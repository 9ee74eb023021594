import { z } from 'zod';
import { Refusal } from '../../service/refusal.js';
import { text } from '../arguments.js';

/* Actions share these, since the tool advertises one schema for each name. */

const longestSeconds = 10 * 366 * 24 * 60 * 60;
const advice = 'give a positive number of seconds, or "none"';

/** Parsed to milliseconds. It is advertised as text, the one type that holds both "600" and "none". */
export const deadline = z
  .union(
    [z.string().regex(/^(none|infinity|infinite)$/i, advice), z.number().positive(advice).max(longestSeconds)],
    advice,
  )
  .transform((value) => (typeof value === 'string' ? Number.POSITIVE_INFINITY : Math.ceil(value * 1000)))
  .optional();

export const timeout = deadline.describe('Seconds to hold the reply, or "none". The run goes on afterwards.');
export const defaultTimeoutMs = 15_000;

export const workflow = text(4096).optional().describe('Name, saved KEY@VERSION or local path. Elsewhere a filter.');
export const reason = text(2000).optional();
export const requestId = text().optional().describe('Makes a change safe to send again.');
export const limit = z.int().min(1).optional();
export const offset = z.int().min(0).optional();

/** Arguments of other actions are passed over, which must never turn a preview into the real thing. */
export const noDryRun = { dry_run: 'Only prune and repair_stale have a dry run.' };

export const status = z
  .preprocess(
    (value) => (value === 'complete' ? 'completed' : value),
    z.enum(['running', 'waiting', 'completed', 'failed', 'halted', 'cancelled']),
  )
  .optional();

export const shaping = {
  return: z.enum(['result', 'full', 'steps', 'trace', 'summary']).optional(),
  select: text(10_000)
    .transform((list) => [...new Set(list.split(',').flatMap((name) => name.trim() || []))])
    .refine((names) => names.length > 0, 'give at least one name')
    .optional()
    .describe('Comma-separated step ids (run), names (list_workflows) or fields (list). Overrides return.'),
};
export type Shaping = z.output<z.ZodObject<typeof shaping>>;

export const execution = { id: text(100).optional().describe('Execution id.'), execution_id: text(100).optional() };

export function executionId(args: { id?: string; execution_id?: string }): string {
  const id = args.id ?? args.execution_id;
  if (id !== undefined) return id;
  throw new Refusal('invalid_request', 'Give `id`: the execution_id that "run" gave, or an id from list_executions.');
}
