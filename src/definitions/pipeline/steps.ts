import { literal } from '../../interpreter/expression.js';
import type { Action, Place, Step } from '../../interpreter/plan.js';
import { compileCel } from '../cel-expression.js';
import { effectOf } from './effect-steps.js';
import { type Compilation, Expressions } from './expressions.js';
import { read, roots } from './names.js';
import type { OutlineStep, Position } from './outline.js';
import type { StepOptions, StepType } from './schema.js';
import { approveBehaviour, type Behaviour, waitBehaviour } from './waiting-steps.js';

const defaultTimeoutSeconds: Partial<Record<StepType, number>> = { shell: 300, http: 300, tool: 300 };
const defaultRetryDelayMs = 1000;
const defaultMaxRetryDelayMs = 60_000;

export function sequence(id: string, steps: OutlineStep[], place: Place, compilation: Compilation): Step {
  const compiled = steps.map((step) => compileStep(step, compilation));
  const action: Action = { kind: 'block', steps: compiled, maxConcurrent: 1, gives: 'last' };
  return { id, name: id, place, hidden: true, onError: 'fail', action };
}

function compileStep(step: OutlineStep, compilation: Compilation): Step {
  const options: StepOptions = step.fields;
  const expressions = new Expressions(compilation, step);
  const timeout = options.timeout ?? defaultTimeoutSeconds[step.type];
  const retry = retryOf(step, expressions, compilation);
  refuseUnsafeRetry(step, compilation);
  return {
    id: step.id,
    name: options.name ?? step.id,
    place: compilation.diagnostics.place(step.path),
    ...(options.if !== undefined && { when: expressions.condition(options.if, [...step.path, 'if']) }),
    ...(timeout !== undefined && { timeout: expressions.duration(timeout, [...step.path, 'timeout']) }),
    ...(retry && { retry }),
    onError: options.on_error ?? 'fail',
    ...behaviourOf(step, expressions, compilation),
  };
}

function attemptsOf({ retry = 1 }: StepOptions): number {
  return typeof retry === 'number' ? retry : retry.attempts;
}

function retryOf(step: OutlineStep, expressions: Expressions, { diagnostics }: Compilation): Step['retry'] {
  const options: StepOptions = step.fields;
  const { delay, max_delay } = typeof options.retry === 'object' ? options.retry : {};
  const at = (name: string) => [...step.path, 'retry', name];
  const cap = max_delay === undefined ? undefined : expressions.fixedDurationMs(max_delay, at('max_delay'));
  const initialMs =
    delay === undefined
      ? Math.min(defaultRetryDelayMs, cap ?? Infinity)
      : expressions.fixedDurationMs(delay, at('delay'));
  const maxMs = cap ?? Math.max(initialMs, defaultMaxRetryDelayMs);
  if (maxMs < initialMs) {
    diagnostics.error(
      at('max_delay'),
      'invalid_value',
      '"max_delay" is shorter than "delay". Make it at least as long.',
    );
  }
  const maxAttempts = attemptsOf(options);
  return maxAttempts === 1 ? undefined : { maxAttempts, initialMs, maxMs };
}

/** Outermost first. */
const withEnclosing = (step: OutlineStep) => [...step.enclosing.map((outer) => outer.step), step];

function refuseUnsafeRetry(step: OutlineStep, { diagnostics }: Compilation): void {
  const { idempotent }: StepOptions = step.fields;
  const retried = idempotent === false && withEnclosing(step).findLast(({ fields }) => attemptsOf(fields) > 1);
  if (!retried) return;
  const message = `The "retry" of "${retried.id}" repeats this step, and "idempotent: false" says that this is not safe. Remove one.`;
  diagnostics.error([...step.path, 'idempotent'], 'conflicting_keys', message);
}

/** The step decides, or else the nearest step around it that says anything. Undefined leaves it to the effect. */
function isRepeatSafe(step: OutlineStep): boolean | undefined {
  const verdicts = withEnclosing(step).map(
    ({ fields }: { fields: StepOptions }) => fields.idempotent ?? (attemptsOf(fields) > 1 || undefined),
  );
  return step.type === 'prompt' || verdicts.findLast((verdict) => verdict !== undefined);
}

function behaviourOf(step: OutlineStep, expressions: Expressions, compilation: Compilation): Behaviour {
  const own = [...step.path, step.type];
  switch (step.type) {
    case 'wait':
      return waitBehaviour(step, compilation);
    case 'approve':
      return approveBehaviour(step, compilation);
    case 'set':
      return { action: { kind: 'value', value: expressions.value(step.fields.set, own) } };
    case 'sleep':
      return { action: { kind: 'sleep', duration: expressions.duration(step.fields.sleep, own) } };
    case 'halt':
      return { action: { kind: 'stop', as: 'halt', message: expressions.text(step.fields.halt, own) } };
    case 'fail':
      return { action: { kind: 'stop', as: 'fail', message: expressions.text(step.fields.fail, own) } };
    case 'call': {
      const [key = '', version] = step.fields.call.split('@');
      const inputs = expressions.collection(step.fields.with ?? {}, [...step.path, 'with'], 'map');
      const target = { key, ...(version && { version }) };
      return { action: { kind: 'child', target, inputs }, shape: read({ root: 'raw' }, ['outputs'], null) };
    }
    case 'each':
      return { action: eachAction(step, expressions, compilation) };
    case 'repeat':
      return { action: repeatAction(step, expressions, compilation) };
    case 'branch':
      return { action: branchAction(step, expressions, compilation) };
    case 'parallel': {
      const steps = step.lists.flat().map((inner) => compileStep(inner, compilation));
      const gives = step.fields.first ? 'first' : 'byId';
      return { action: { kind: 'block', steps, maxConcurrent: steps.length, gives } };
    }
    default:
      return { action: { kind: 'effect', ...effectOf(step, compilation), repeatSafe: isRepeatSafe(step) } };
  }
}

function loopBody(step: OutlineStep, compilation: Compilation): Step {
  const place = compilation.diagnostics.place([...step.path, 'steps']);
  return sequence(`${step.id}$body`, step.lists.flat(), place, compilation);
}

function isCelName(name: string): boolean {
  const compiled = compileCel(name, () => ({ value: literal(null), depth: 1 }));
  return 'expr' in compiled && compiled.expr.kind === 'cel' && Object.hasOwn(compiled.expr.variables, name);
}

function eachAction(step: OutlineStep<'each'>, expressions: Expressions, compilation: Compilation): Action {
  const { each, as, concurrency = 1, max_failures = 0 } = step.fields;
  if (as !== undefined && (roots.includes(as) || !isCelName(as))) {
    const message = `"${as}" is reserved in expressions. Give the item another name.`;
    compilation.diagnostics.error([...step.path, 'as'], 'invalid_name', message);
  }
  return {
    kind: 'each',
    items: expressions.items(each, [...step.path, 'each']),
    body: loopBody(step, compilation),
    maxConcurrent: concurrency,
    maxFailures: max_failures,
  };
}

function repeatAction(step: OutlineStep<'repeat'>, expressions: Expressions, compilation: Compilation): Action {
  const { repeat, until, every } = step.fields;
  const endOfPass: Position = {
    section: step.section,
    order: step.lastOrder + 0.5,
    enclosing: [...step.enclosing, { step, list: 0 }],
  };
  const afterPass = new Expressions(compilation, endOfPass);
  return {
    kind: 'repeat',
    body: loopBody(step, compilation),
    maxPasses: repeat,
    ...(until !== undefined && { until: afterPass.condition(until, [...step.path, 'until']) }),
    ...(every !== undefined && { every: expressions.duration(every, [...step.path, 'every']) }),
  };
}

function branchAction(step: OutlineStep<'branch'>, expressions: Expressions, compilation: Compilation): Action {
  const { diagnostics } = compilation;
  const arms = step.fields.branch.map((arm, index, all) => {
    const path = [...step.path, 'branch', index];
    if (arm.if === undefined && index < all.length - 1) {
      const message =
        'This arm has no "if", so the arms after it can never run. Add a condition, or move it to the end.';
      diagnostics.error(path, 'unreachable_arm', message);
    }
    return {
      when: arm.if === undefined ? [] : expressions.condition(arm.if, [...path, 'if']),
      body: sequence(`${step.id}$arm${index}`, step.lists[index] ?? [], diagnostics.place(path), compilation),
    };
  });
  return { kind: 'branch', arms };
}
