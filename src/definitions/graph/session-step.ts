import { literal } from '../../interpreter/expression.js';
import { objectExpr } from '../template.js';
import type { Scope } from './scope.js';
import type { StepBody } from './step-body.js';
import type { StepOf } from './step-schema.js';

type TurnStep = StepOf<'session' | 'review'>;

const reviewOutcomes = ['review_approved', 'review_changes_requested'];

export function compileSession(step: TurnStep, scope: Scope): StepBody {
  const request = step.kind === 'session' ? step.session : step.review;
  const runsTurn = request.action === 'input' || request.run !== false;
  const waits = runsTurn && !step.detached;
  const expected = step.waitsFor?.expected ?? [];
  if (waits) checkWait(step, expected, scope);
  else if (expected.length > 0 || step.gates?.length) {
    const message = `With ${runsTurn ? '"detached: true"' : '"run: false"'} the step waits for nothing. Remove "waitsFor" and "gates".`;
    scope.warning([step.waitsFor ? 'waitsFor' : 'gates'], 'unused_wait', message);
  }
  if (runsTurn && request.action !== 'input' && request.prompt === undefined) {
    if (request.action === 'launch_prompt') {
      scope.error([step.kind], 'missing_key', 'launch_prompt has nothing to send. Add "prompt", or "run: false".');
    } else if (request.additionalInstructions !== undefined) {
      const message = '"additionalInstructions" is only appended to a prompt. Put the instructions in "prompt".';
      scope.warning([step.kind, 'additionalInstructions'], 'missing_prompt', message);
    }
  }
  if (runsTurn && request.action === 'launch_reviewer') {
    const unbound = (['reviewId', 'assignmentId', 'sourceSessionUlid'] as const).filter((key) => !request[key]);
    const message = `The review is not bound to what it reviews. Add ${unbound.join(', ')}.`;
    if (unbound.length > 0) scope.warning(['review'], 'unbound_review', message);
  }
  const args = objectExpr({
    request: scope.value(request, [step.kind], scope.effect),
    expected: waits && expected.length > 0 ? literal(expected) : undefined,
    gates: waits && step.gates?.length ? scope.value(step.gates, ['gates']) : undefined,
    detached: step.detached ? literal(true) : undefined,
  });
  return { action: { kind: 'effect', effect: 'session', args } };
}

/** A turn that ends gives one outcome. Only a gate or a published review can choose among several. */
export function requireDecidableOutcome(expected: string[], fix: string, scope: Scope): void {
  if (new Set(expected).size < 2 || expected.every((outcome) => reviewOutcomes.includes(outcome))) return;
  const message = `Nothing chooses among these outcomes, so the wait could never end. ${fix}`;
  scope.error(['waitsFor', 'expected'], 'unresolvable_wait', message);
}

function checkWait(step: TurnStep, expected: string[], scope: Scope): void {
  const [gate] = step.gates ?? [];
  if (!gate) {
    requireDecidableOutcome(expected, 'Expect one outcome, or add "gates" to read it from the final message.', scope);
    return;
  }
  const refuse = (path: string[], message: string) => scope.error(['gates', 0, ...path], 'invalid_gate', message);
  const mapped = Object.entries(gate.outcomes);
  if (mapped.length === 0) refuse(['outcomes'], 'The gate accepts no value. Map at least one to an outcome.');
  const known = new Set(expected);
  for (const [value, outcome] of mapped) {
    if (!known.has(outcome))
      refuse(['outcomes', value], `The outcome "${outcome}" is not in "waitsFor.expected". Add it there.`);
  }
  const target = step.kind === 'session' && step.session.action === 'input' ? step.session.sessionUlid : undefined;
  if (gate.source.sessionUlid === target) return;
  const fix = target
    ? `Set "sessionUlid" to ${target}.`
    : 'Remove "sessionUlid", since the step launches that session.';
  refuse(['source', 'sessionUlid'], `A gate reads the session of its own step. ${fix}`);
}
