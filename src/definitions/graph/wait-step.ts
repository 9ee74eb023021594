import { type Expr, literal } from '../../interpreter/expression.js';
import { schemaProblem } from '../../interpreter/json-schema.js';
import type { Step } from '../../interpreter/plan.js';
import { objectExpr, textExpr } from '../template.js';
import { pathExpr, planId, type Scope } from './scope.js';
import { requireDecidableOutcome } from './session-step.js';
import type { StepBody } from './step-body.js';
import type { StepOf } from './step-schema.js';

function deliveryShape(...fields: string[]): Expr {
  return objectExpr({
    input: objectExpr(Object.fromEntries(fields.map((name) => [name, pathExpr({ root: 'raw' }, name)]))),
  });
}

export function compileAwait({ waitsFor }: StepOf<'await_condition'>, scope: Scope): StepBody {
  if (waitsFor.sourceSessionUlid ?? waitsFor.sourceTurnClientRequestId) return compileJoin(waitsFor, scope);
  const { expected, payloadSchema } = waitsFor;
  const problem = payloadSchema !== undefined && schemaProblem(payloadSchema);
  if (problem)
    scope.error(['waitsFor', 'payloadSchema'], 'invalid_schema', `This is not a valid JSON Schema: ${problem}.`);
  const authorizedHandles = scope.value(waitsFor.authorizedHandles, ['waitsFor', 'authorizedHandles']);
  const references = scope.value(waitsFor.references, ['waitsFor', 'references']);
  const outcomes = [...new Set(expected)];
  return {
    action: { kind: 'wait', outcomes, outcomesListed: true, payloadSchema, authorizedHandles, references },
    shape: deliveryShape('outcome', 'payload'),
  };
}

function compileJoin(waitsFor: StepOf<'await_condition'>['waitsFor'], scope: Scope): StepBody {
  const required = (key: 'sourceSessionUlid' | 'sourceTurnClientRequestId') => {
    if (!waitsFor[key])
      scope.error(['waitsFor', key], 'missing_key', `To wait for a detached turn, "${key}" is required. Add it.`);
    return scope.value(waitsFor[key], ['waitsFor', key]);
  };
  for (const key of ['authorizedHandles', 'payloadSchema', 'references'] as const) {
    if (waitsFor[key] === undefined) continue;
    scope.error(['waitsFor', key], 'conflicting_keys', `Only its session ends a wait for a turn. Remove "${key}".`);
  }
  requireDecidableOutcome(waitsFor.expected, 'Expect one outcome.', scope);
  const args = objectExpr({
    sessionUlid: required('sourceSessionUlid'),
    turnClientRequestId: required('sourceTurnClientRequestId'),
    expected: literal(waitsFor.expected),
  });
  return { action: { kind: 'effect', effect: 'sessionJoin', args, repeatSafe: true } };
}

function acceptedOutcome({ humanGate }: StepOf<'human_gate'>): string {
  return humanGate.questions ? 'answered' : 'approved';
}

function bypass(step: StepOf<'human_gate'>): Step['action'] {
  const payload = step.humanGate.questions ? { answers: {} } : undefined;
  return { kind: 'value', value: literal({ outcome: acceptedOutcome(step), ...(payload && { payload }) }) };
}

export function compileGate(step: StepOf<'human_gate'>, scope: Scope): StepBody {
  const { enabled, prompt, ...details } = step.humanGate;
  const { expected, authorizedHandles } = step.waitsFor;
  const accepted = acceptedOutcome(step);
  if (!expected.includes(accepted) || expected.some((outcome) => outcome !== accepted && outcome !== 'rejected')) {
    const gateKind = details.questions ? 'A gate with questions' : 'An approval gate';
    scope.error(
      ['waitsFor', 'expected'],
      'invalid_gate',
      `${gateKind} ends in "${accepted}" or "rejected". Expect [${accepted}, rejected].`,
    );
  }
  if (authorizedHandles.length === 0) {
    const message = 'Nobody may decide this gate. List a handle, or "${runtime.actorHandle}" for any operator.';
    scope.error(['waitsFor', 'authorizedHandles'], 'invalid_gate', message);
  }
  const gate = objectExpr({
    prompt: textExpr(scope.plain(prompt, scope.at('humanGate', 'prompt'))),
    ...Object.fromEntries(Object.entries(details).map(([key, value]) => [key, scope.value(value, ['humanGate', key])])),
  });
  const handles = scope.value(authorizedHandles, ['waitsFor', 'authorizedHandles']);
  const shape = deliveryShape('outcome', 'payload', 'questions', 'by', 'comment');
  if (enabled === false) {
    const message =
      'This gate is switched off: the run goes on as if a person had agreed. Remove "enabled" to ask one.';
    scope.warning(['humanGate', 'enabled'], 'gate_disabled', message);
    return { action: bypass(step), shape };
  }
  return {
    action: { kind: 'wait', outcomes: [...new Set(expected)], outcomesListed: true, authorizedHandles: handles, gate },
    shape,
  };
}

/**
 * Wraps a gate whose `enabled` is a reference. Only `false` bypasses it: an absent or mistyped value still asks.
 * The wait keeps the author's key, since that is what an operator decides and a test mocks.
 */
export function switchable(gate: Step, step: StepOf<'human_gate'>, scope: Scope): Step {
  const { enabled } = step.humanGate;
  if (typeof enabled !== 'string') return gate;
  const { needs, when, onError, ...inner } = gate;
  const arm = (only: Omit<Step, 'onError'>): Step => ({
    id: `${only.id}$arm`,
    name: only.name,
    place: only.place,
    hidden: true,
    onError: 'fail',
    action: { kind: 'block', steps: [{ ...only, onError: 'fail' }], maxConcurrent: 1, gives: 'last' },
  });
  const isOff = {
    kind: 'equals',
    value: scope.value(enabled, ['humanGate', 'enabled']),
    equals: literal(false),
  } as const;
  const bypassed = { ...inner, id: `${gate.id}$bypassed`, name: `${gate.name} (switched off)`, action: bypass(step) };
  const arms = [
    { when: [isOff], body: arm(bypassed) },
    { when: [], body: arm(inner) },
  ];
  const { name, place, corridor } = gate;
  return {
    id: planId(step),
    name,
    place,
    hidden: true,
    needs,
    when,
    corridor,
    onError,
    action: { kind: 'branch', arms },
  };
}
