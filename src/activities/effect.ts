import type { EffectResult } from '../interpreter/effect.js';
import type { Sealed } from '../interpreter/expression.js';
import type { Json, JsonObject } from '../interpreter/json.js';

export interface EffectContext {
  runId: string;
  /** The run's working directory. */
  cwd: string;
  stepKey: string;
  path: string;
  attempt: number;
  /** Unique to this execution within the run. */
  ref: string;
  /** The step's attempt, which all its turns share. */
  attemptRef: string;
  idempotencyKey: string;
  resumedWith?: JsonObject;
  /**
   * Aborted on cancel, timeout and shutdown. The effect ends its work, then returns or throws; the runner replaces
   * the error with the reason for the stop, and keeps a failed result's `value`.
   */
  signal: AbortSignal;
  /** Adds to the output that `holdfast logs` shows while the effect runs. */
  log(text: string): void;
  /** Resolves `${{ secrets.NAME }}` in configuration text, and has those values redacted from the result. */
  fillSecrets(text: string): string;
  /** The sealed values among the arguments. With `unseal` and `redact`, for an effect that keeps text for later turns. */
  sealed: Sealed[];
  unseal(sealed: Sealed): string;
  redact<T extends Json>(value: T): T;
}

/** One kind of step I/O. The runner journals it, resolves sealed values before it, and redacts what it gives. */
export interface Effect {
  /** May throw a `StepFailure` in place of returning a failed result. */
  run(args: JsonObject, context: EffectContext): Promise<EffectResult>;
  /** Whether a call that was cut short may be made again, where the step itself does not say so. */
  isRepeatSafe?(args: JsonObject, context: EffectContext): boolean | Promise<boolean>;
  /** The error for a call that was cut short and is not repeated, where `retry_step` must not repeat it either. */
  forbidsRetry?(args: JsonObject): boolean | Promise<boolean>;
}
