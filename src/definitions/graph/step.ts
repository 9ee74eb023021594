import type { Expr } from '../../interpreter/expression.js';
import type { Action, Step } from '../../interpreter/plan.js';
import { compileChecks } from './checks.js';
import { compileSubworkflow } from './child-step.js';
import { compileLoop } from './loop.js';
import { planId, type Scope } from './scope.js';
import { compileSession } from './session-step.js';
import type { StepBody } from './step-body.js';
import type { StepNode } from './step-graph.js';
import { compileOutputs } from './step-outputs.js';
import type { GraphStep, StepOf } from './step-schema.js';
import { compileSeconds, compileSleep, timeoutOr } from './timing.js';
import { compileTool } from './tool-step.js';
import { compileAwait, compileGate } from './wait-step.js';

export function compileStep({ step, path, needs, loopSource }: StepNode, scope: Scope): Step {
  const { onFailure } = step;
  const outputs = compileOutputs(step, scope);
  const { action, shape, timeout } = compileBody(step, outputs, scope);
  const retry = compileRetry(step, scope);
  const repeatSafe = ('idempotent' in step ? step.idempotent : undefined) ?? (retry && true);
  return {
    id: step.key,
    name: step.name,
    place: scope.diagnostics.place(path),
    needs: [...needs].map((needed) => planId(needed.step)),
    when: step.when && compileChecks(step.when, 'when', scope),
    timeout: timeoutOr(compileSeconds(step.timeoutSeconds, ['timeoutSeconds'], scope), timeout),
    retry,
    onError: onFailure?.action === 'loop_back' ? onFailure.exhausted : (onFailure?.action ?? 'block'),
    shape,
    outputs,
    corridor: loopSource?.step.key,
    action: action.kind === 'effect' && repeatSafe !== undefined ? { ...action, repeatSafe } : action,
  };
}

function compileBody(step: GraphStep, outputs: Expr | undefined, scope: Scope): StepBody {
  switch (step.kind) {
    case 'tool':
      return compileTool(step, outputs, scope);
    case 'session':
    case 'review':
      return compileSession(step, scope);
    case 'condition':
      return { action: compileCondition(step, scope) };
    case 'human_gate':
      return compileGate(step, scope);
    case 'subworkflow':
      return compileSubworkflow(step, scope);
    case 'await_condition':
      return compileAwait(step, scope);
    case 'sleep':
      return { action: compileSleep(step, scope) };
  }
}

function compileCondition(step: StepOf<'condition'>, scope: Scope): Action {
  const { onFailure } = step;
  const checks = compileChecks(step.checks, 'checks', scope);
  if (onFailure?.action === 'loop_back') {
    return { kind: 'check', checks, onMismatch: compileLoop(step, onFailure.to, onFailure.max, scope) };
  }
  if (!onFailure && Object.keys(step.outputs ?? {}).length === 0) {
    const message =
      'This condition does nothing: the run goes on whether or not it matches. Add "onFailure: { action: block }".';
    scope.warning(['checks'], 'idle_condition', message);
  }
  return { kind: 'check', checks, onMismatch: onFailure ? 'stop' : 'continue' };
}

function compileRetry(step: GraphStep, scope: Scope): Step['retry'] {
  const autoRetry = 'autoRetry' in step ? step.autoRetry : undefined;
  if (!autoRetry && (step.retry?.maxAttempts ?? 1) > 1) {
    const message =
      '"retry.maxAttempts" is only reported. To retry a tool or session step automatically, use "autoRetry".';
    scope.warning(['retry'], 'retry_not_automatic', message);
  }
  if (!autoRetry || autoRetry.maxAttempts === 1) return undefined;
  const { maxAttempts, initialSeconds = Math.min(1, autoRetry.maxSeconds ?? 1) } = autoRetry;
  const { maxSeconds = Math.max(60, initialSeconds) } = autoRetry;
  if (maxSeconds < initialSeconds) {
    scope.error(['autoRetry', 'maxSeconds'], 'invalid_value', '"maxSeconds" is below "initialSeconds". Raise it.');
  }
  return { maxAttempts, initialMs: Math.ceil(initialSeconds * 1000), maxMs: Math.ceil(maxSeconds * 1000) };
}
