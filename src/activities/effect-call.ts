import type { EffectRequest, EffectResult } from '../interpreter/effect.js';
import { evaluate, type Sealed } from '../interpreter/expression.js';
import { clipError, type StepError, StepFailure, toStepError } from '../interpreter/failure.js';
import { isJsonObject, type JsonObject } from '../interpreter/json.js';
import { nestingProblem } from '../interpreter/limits.js';
import { isStoreFault } from '../store/faults.js';
import type { EffectLog } from '../store/tables.js';
import type { CallbackTokens } from './callback-tokens.js';
import type { Effect, EffectContext } from './effect.js';
import { fillSecrets, Redactor, redactResult } from './redaction.js';
import { secretOf } from './secrets.js';
import type { Settings } from './settings.js';

const logTailChars = 256 * 1024;
const longestTimerMs = 2 ** 31 - 1;

export interface CallDependencies {
  effects: Record<string, Effect>;
  settings: Settings;
  callbacks: CallbackTokens;
}

/** One execution of an effect in this process. Sealed values exist only in here, and are redacted on the way out. */
export class EffectCall {
  hasBegun = false;
  hasNewOutput = false;
  private readonly controller = new AbortController();
  private readonly redactor = new Redactor();
  private readonly sealedArgs: Sealed[] = [];
  private stoppedBy?: StepError;
  private timer?: NodeJS.Timeout;
  private output = '';
  private outputCut = 0;

  constructor(
    private readonly dependencies: CallDependencies,
    readonly runId: string,
    readonly request: EffectRequest,
  ) {}

  stop(error: StepError): void {
    this.stoppedBy ??= error;
    this.controller.abort();
  }

  async run(cwd: string): Promise<EffectResult> {
    this.hasBegun = true;
    if (this.request.timeoutMs) this.timeOutIn(this.request.timeoutMs);
    let result: EffectResult;
    try {
      this.controller.signal.throwIfAborted();
      result = await this.effect().run(this.args(), this.context(cwd));
      const problem = nestingProblem("The step's result", result.status === 'continues' ? result.args : result.value);
      if (problem) throw new StepFailure('output_too_large', problem, { retry: 'manual' });
    } catch (thrown) {
      result = { status: 'failed', error: toStepError(thrown, isStoreFault(thrown) ? 'interrupted' : 'effect_failed') };
    }
    clearTimeout(this.timer);
    // Redacted before the message is cut, or the cut could leave half a secret.
    result = redactResult(result, (value) => this.redactor.json(value));
    if (result.status !== 'failed') return result;
    const retry = result.error.retry === 'never' ? 'never' : this.stoppedBy?.retry;
    return { ...result, error: clipError(this.stoppedBy ? { ...this.stoppedBy, retry } : result.error) };
  }

  /** What may follow an execution that was cut short. An effect that cannot say is left to a person. */
  async afterInterruption(cwd: string): Promise<'repeat' | 'manual' | 'never'> {
    try {
      const [effect, args] = [this.effect(), this.args()];
      if (await effect.forbidsRetry?.(args)) return 'never';
      const isSafe = this.request.repeatSafe ?? (await effect.isRepeatSafe?.(args, this.context(cwd)));
      return isSafe ? 'repeat' : 'manual';
    } catch {
      return this.request.repeatSafe ? 'repeat' : 'manual';
    }
  }

  log(): EffectLog | undefined {
    this.hasNewOutput = false;
    return this.output === '' ? undefined : { offset: this.outputCut, text: this.output };
  }

  private timeOutIn(leftMs: number): void {
    const message = `The step did not finish within ${(this.request.timeoutMs ?? 0) / 1000} s.`;
    this.timer =
      leftMs > longestTimerMs
        ? setTimeout(() => this.timeOutIn(leftMs - longestTimerMs), longestTimerMs)
        : setTimeout(() => this.stop({ category: 'timeout', message }), leftMs);
  }

  private effect(): Effect {
    const effect = this.dependencies.effects[this.request.effect];
    if (effect) return effect;
    throw new StepFailure('effect_unknown', `This worker cannot run "${this.request.effect}" steps. Upgrade it.`);
  }

  private args(): JsonObject {
    const unseal = (sealed: Sealed) => {
      this.sealedArgs.push(sealed);
      return this.unseal(sealed);
    };
    const args = evaluate(this.request.args, { read: () => undefined, unseal });
    return isJsonObject(args) ? args : {};
  }

  private unseal(sealed: Sealed): string {
    const { settings, callbacks } = this.dependencies;
    if (sealed.kind === 'secret') {
      const value = secretOf(settings, sealed.name);
      this.redactor.add(value);
      return value;
    }
    const address = { runId: sealed.runId ?? this.runId, waitId: sealed.wait };
    this.redactor.add(callbacks.token(address));
    return callbacks[sealed.field](address);
  }

  private context(cwd: string): EffectContext {
    const { stepKey, path, attempt, ref, attemptRef, idempotencyKey, resumedWith } = this.request;
    return {
      runId: this.runId,
      cwd,
      stepKey,
      path,
      attempt,
      ref,
      attemptRef,
      idempotencyKey,
      resumedWith,
      signal: this.controller.signal,
      fillSecrets: (text) => fillSecrets(text, (name) => this.unseal({ kind: 'secret', name })),
      sealed: this.sealedArgs,
      unseal: (sealed) => this.unseal(sealed),
      redact: (value) => this.redactor.json(value),
      log: (text) => {
        this.hasNewOutput = true;
        this.output += this.redactor.text(text);
        if (this.output.length < 2 * logTailChars) return;
        this.outputCut += this.output.length - logTailChars;
        this.output = this.output.slice(-logTailChars);
      },
    };
  }
}
