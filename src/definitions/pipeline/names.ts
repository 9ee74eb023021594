import type { Expr, Source } from '../../interpreter/expression.js';
import type { Json } from '../../interpreter/json.js';
import type { Field } from '../../interpreter/plan.js';
import type { CelBinding, CelProblem } from '../cel-expression.js';
import { didYouMean } from '../diagnostics.js';
import { objectExpr } from '../template.js';
import type { Outline, OutlineStep, Position } from './outline.js';

export const roots = ['params', 'steps', 'meta', 'run', 'index', 'previous', 'secrets', 'callbacks'];

export function read(source: Source, path: string[] = [], otherwise?: Json): Expr {
  return { kind: 'path', source, path, ...(otherwise !== undefined && { otherwise }) };
}

export interface Names {
  outline: Outline;
  params: Record<string, Field>;
}

/** What a name stands for at a position in the file, or why it cannot exist there. */
export function bindName(path: string[], at: Position, { outline, params }: Names): CelBinding {
  const [root = '', name, ...rest] = path;
  switch (root) {
    case 'params':
      if (name === undefined || Object.hasOwn(params, name)) return { value: read({ root: 'inputs' }), depth: 1 };
      return { problem: `The param "${name}" is not declared under "params". ${hint(name, Object.keys(params))}` };
    case 'steps':
    case 'meta': {
      const step = findStep(root, name, outline);
      if ('problem' in step) return step;
      const problem =
        invisibility(step, at) ?? (root === 'steps' ? resultProblem(step, rest) : metaProblem(step, rest));
      if (problem) return { problem };
      return { value: read({ root: root === 'steps' ? 'step' : 'meta', id: step.id }, [], null), depth: 2 };
    }
    case 'run':
      return bindRun(name, at);
    case 'callbacks': {
      const wait = findWait(name, at, outline);
      if ('problem' in wait) return wait;
      if (rest[0] === 'id') return { value: read({ root: 'waitId', id: wait.id }), depth: 3 };
      if (rest[0] === 'url' || rest[0] === 'token') return sealedInExpression(path.slice(0, 3).join('.'));
      return { problem: `Write callbacks.${wait.id}.url, .token or .id.` };
    }
    case 'secrets':
      return sealedInExpression(`secrets.${name ?? 'NAME'}`);
    default:
      return bindLoopName(root, at, outline);
  }
}

function sealedInExpression(name: string): CelProblem {
  const problem = `${name} is sealed, so no expression can read it. Give it a placeholder of its own, as in "Bearer \${{ ${name} }}", in a shell, http, tool, prompt or dispatch step.`;
  return { problem, code: 'sealed_value' };
}

/** `steps.a-b` parses as a subtraction, so a name with a hyphen gets a hint of its own. */
function hint(name: string, valid: string[]): string {
  const hyphenated = valid.find((candidate) => candidate.startsWith(`${name}-`));
  return hyphenated ? `Write a name with a hyphen in brackets: ["${hyphenated}"].` : didYouMean(name, valid);
}

function findStep(root: string, id: string | undefined, { byId }: Outline): OutlineStep | CelProblem {
  if (id === undefined) return { problem: `"${root}" cannot be read as a whole. Name a step: ${root}.<id>.` };
  const step = byId.get(id);
  if (step?.fields.id !== undefined) return step;
  if (step) return { problem: `The name "${id}" changes when a step is added before it. Give that step an "id".` };
  const ids = [...byId.values()].flatMap(({ fields }) => fields.id ?? []);
  return { problem: `No step has the id "${id}". ${hint(id, ids)}` };
}

function isLoop({ type }: OutlineStep): boolean {
  return type === 'each' || type === 'repeat';
}

function loopNotShared(step: OutlineStep, at: Position): OutlineStep | undefined {
  return step.enclosing.find((outer, depth) => isLoop(outer.step) && at.enclosing[depth]?.step !== outer.step)?.step;
}

export function findWait(id: string | undefined, at: Position, outline: Outline): OutlineStep | CelProblem {
  const step = findStep('callbacks', id, outline);
  if ('problem' in step) return step;
  if (step.type !== 'wait')
    return { problem: `Only a wait step has a callback, and "${id}" is of the type ${step.type}.` };
  const loop = loopNotShared(step, at);
  if (!loop) return step;
  return {
    problem: `The wait "${id}" has a new callback in each round of "${loop.id}". Move this step inside that one.`,
  };
}

function invisibility(step: OutlineStep, at: Position): string | undefined {
  if (step.order === at.order || at.enclosing.some((outer) => outer.step === step)) {
    return `The step "${step.id}" has not finished at this point. Read it from a step after it, or use "previous" for a loop's last pass.`;
  }
  const loop = loopNotShared(step, at);
  if (loop && step.order < at.order) {
    return `The step "${step.id}" is inside the loop "${loop.id}", and visible only there. Read the loop's result, steps.${loop.id}.`;
  }
  const shared = step.enclosing.findLast((outer, depth) => at.enclosing[depth]?.step === outer.step);
  if (shared?.step.type === 'parallel') {
    return `The step "${step.id}" runs at the same time as this one. Read it after "${shared.step.id}", or move it before.`;
  }
  if (shared && shared.list !== at.enclosing[shared.step.enclosing.length]?.list) {
    return `The step "${step.id}" is in another arm of "${shared.step.id}", so it never runs with this one. Move it before the branch.`;
  }
  return step.order > at.order ? `The step "${step.id}" runs later. Move it before this point.` : undefined;
}

/** Follows a path into the result of a parallel step to the step that it reads. */
export function stepBehind(step: OutlineStep, path: string[]): { step: OutlineStep; field?: string } {
  const inner = step.type === 'parallel' && step.lists[0]?.find(({ id }) => id === path[0]);
  return inner ? stepBehind(inner, path.slice(1)) : { step, field: path[0] };
}

/** The fields of a result whose form is fixed, or what it is instead and how to read it. */
export function resultForm(step: OutlineStep): string[] | { type: 'string' | 'array'; fix: string } | undefined {
  const itself = `Read steps.${step.id} itself`;
  const list = { type: 'array' as const, fix: `${itself}, or an item as steps.${step.id}[0].` };
  switch (step.type) {
    case 'http':
      return ['status', 'headers', 'body'];
    case 'wait':
      return ['outcome', 'payload'];
    case 'approve':
      return ['by', 'comment', 'answers'];
    case 'parallel':
      return step.lists.flat().map(({ id }) => id);
    case 'each':
      return list;
    case 'shell':
      if (step.fields.parse) return step.fields.parse === 'lines' ? list : undefined;
      return { type: 'string', fix: `${itself}, add "parse: json", or see meta.${step.id} for exit_code and stderr.` };
    case 'prompt':
    case 'dispatch':
      return step.fields.schema ? undefined : { type: 'string', fix: `${itself}, or add a "schema".` };
    default:
      return undefined;
  }
}

function resultProblem(outer: OutlineStep, path: string[]): string | undefined {
  const { step, field } = stepBehind(outer, path);
  const form = resultForm(step);
  if (field === undefined || form === undefined) return undefined;
  if ('type' in form) {
    const what = form.type === 'string' ? 'text' : 'a list';
    return `The result of "${step.id}" is ${what}, so it has no field "${field}". ${form.fix}`;
  }
  return form.includes(field) ? undefined : `The result of "${step.id}" has no field "${field}". ${hint(field, form)}`;
}

export function ownMeta({ type }: OutlineStep): string[] {
  return type === 'shell' ? ['exit_code', 'stderr'] : type === 'each' ? ['failures'] : [];
}

function metaProblem(step: OutlineStep, [field]: string[]): string | undefined {
  const fields = ['status', 'attempt', 'error', ...ownMeta(step)];
  if (field === undefined || fields.includes(field)) return undefined;
  return `meta.${step.id} has no field "${field}". ${didYouMean(field, fields)}`;
}

function bindRun(field: string | undefined, { section }: Position): CelBinding {
  const run = (name: string, otherwise?: Json) => read({ root: 'run' }, [name], otherwise);
  const fields: Record<string, Expr> = {
    id: run('id'),
    started_at: { kind: 'cel', text: 'timestamp(ms / 1000)', variables: { ms: run('startedAt') } },
    dir: run('dir'),
    ...(section === 'finally' && { status: run('status'), error: run('error', null) }),
  };
  if (field === undefined) return { value: objectExpr(fields), depth: 1 };
  const value = Object.hasOwn(fields, field) && fields[field];
  if (value) return { value, depth: 2, convert: field === 'started_at' ? 'timestamp' : undefined };
  if (field === 'status' || field === 'error')
    return { problem: `run.${field} exists only in the steps of "finally".` };
  return { problem: `"run" has no field "${field}". ${didYouMean(field, Object.keys(fields))}` };
}

function itemName(step: OutlineStep): string | undefined {
  return step.type === 'each' ? (step.fields.as ?? 'item') : undefined;
}

function bindLoopName(name: string, at: Position, outline: Outline): CelBinding {
  const loops = at.enclosing.map(({ step }) => step).filter(isLoop);
  const bind = ({ id }: OutlineStep, field: string) => ({ value: read({ root: 'iteration', id }, [field]), depth: 1 });
  if (name === 'index' || name === 'previous') {
    const loop = loops.at(-1);
    if (!loop) return { problem: `"${name}" exists only in the steps of "each" and "repeat", and in "until".` };
    if (name === 'index' || loop.type !== 'each' || (loop.fields.concurrency ?? 1) === 1) return bind(loop, name);
    return { problem: `"${loop.id}" runs several items at once, so none is the previous one. Remove "concurrency".` };
  }
  const loop = loops.findLast((candidate) => itemName(candidate) === name);
  if (loop) return bind(loop, 'item');
  const valid = [...loops.flatMap((candidate) => itemName(candidate) ?? []), ...roots];
  const fix = outline.byId.has(name) ? `Did you mean "steps.${name}"?` : didYouMean(name, valid);
  return { problem: `The name "${name}" does not exist here. ${fix} Text inside an expression needs quotes.` };
}
