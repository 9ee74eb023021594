import { clip, type Json } from './json.js';
import { limits } from './limits.js';

export type StepError = {
  /** A stable snake_case name: `command_failed`, `timeout`, `cancelled`, `interrupted`, `expression_error`, ... */
  category: string;
  message: string;
  details?: Json;
  /** `manual` rules out automatic retries, `never` rules out `retry_step` too. */
  retry?: 'manual' | 'never';
  /** The least time to wait before an automatic retry. */
  retryAfterMs?: number;
};

/** Thrown by expressions, steps and effects to fail the step at hand. */
export class StepFailure extends Error {
  readonly error: StepError;

  constructor(category: string, message: string, extra: Omit<StepError, 'category' | 'message'> = {}) {
    super(message);
    this.error = { category, message, ...extra };
  }
}

export function messageOf(thrown: unknown): string {
  return thrown instanceof Error ? thrown.message : String(thrown);
}

export function toStepError(thrown: unknown, category: string): StepError {
  return thrown instanceof StepFailure ? thrown.error : { category, message: messageOf(thrown) };
}

/** Temporal cannot offload a failure message, and a large one wedges the workflow task. */
export function clipError<E extends StepError>(error: E): E {
  // With room for the note of the cut, or each enclosing step would cut it again and misstate its length.
  return error.message.length > limits.errorChars
    ? { ...error, message: clip(error.message, limits.errorChars - 50) }
    : error;
}
