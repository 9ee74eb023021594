import { type Expr, literal, nodesOf } from '../interpreter/expression.js';
import { fieldProblem } from '../interpreter/fields.js';
import { isJsonObject } from '../interpreter/json.js';
import { limits } from '../interpreter/limits.js';
import {
  type ActionOf,
  allSteps,
  type ChildTarget,
  childTargetName,
  operandsOf,
  type Plan,
  type Step,
  stepsWithin,
} from '../interpreter/plan.js';
import { type DataPath, type Diagnostic, didYouMean } from './diagnostics.js';

type ChildStep = Step<ActionOf<'child'>>;
type Resolve = (target: ChildTarget) => Plan | undefined;
type Problem = { code: string; message: string };

/** Checks a plan's calls against the children that they name, and the tree of calls below it. */
export function checkChildren(plan: Plan, resolve: Resolve): Diagnostic[] {
  const resolved = new Map<string, Plan | undefined>();
  const resolveOnce: Resolve = (target) => {
    const name = childTargetName(target);
    const isSelf = target.key === plan.key && target.version === plan.version;
    if (!resolved.has(name)) resolved.set(name, isSelf ? plan : resolve(target));
    return resolved.get(name);
  };
  const treeProblems = treeChecker(plan, resolveOnce);
  const retryProblems = retryChecker(plan, resolveOnce);
  const reads = readsByStep(plan);
  return childSteps(plan).flatMap((step) => {
    const child = resolveOnce(step.action.target);
    const callProblems = child ? [...inputProblems(step, child), ...outputProblems(step, child, reads)] : [];
    return [...treeProblems(step.action.target), ...retryProblems(step), ...callProblems].map(
      (problem): Diagnostic => ({
        severity: problem.code === 'child_missing' ? 'warning' : 'error',
        ...problem,
        ...(step.place ?? { path: '', line: 1, column: 1 }),
      }),
    );
  });
}

function childSteps(plan: Plan): ChildStep[] {
  return allSteps(plan).filter((step): step is ChildStep => step.action.kind === 'child');
}

/** Each problem is reported once, at the first step that leads to it. */
function treeChecker(root: Plan, resolve: Resolve): (target: ChildTarget) => Problem[] {
  const heights = new Map<string, number>();
  function heightOf(target: ChildTarget, trail: string[], problems: Problem[]): number {
    const child = resolve(target);
    const name = childTargetName(child ?? target);
    const known = heights.get(name);
    if (known !== undefined) return known;
    if (trail.includes(name)) {
      const message = `These workflows call each other in a cycle: ${[...trail, name].join(' -> ')}. Remove one of the calls.`;
      problems.push({ code: 'child_cycle', message });
      return 0;
    }
    if (trail.length > limits.childDepth) return 1;
    if (!child) {
      const message = `The workflow ${name}, which ${trail.at(-1)} calls, is not installed. Save or import it before starting a run.`;
      problems.push({ code: 'child_missing', message });
    }
    const below = (child ? childSteps(child) : []).map((step) =>
      heightOf(step.action.target, [...trail, name], problems),
    );
    const height = 1 + Math.max(0, ...below);
    heights.set(name, height);
    return height;
  }
  return (target) => {
    const problems: Problem[] = [];
    if (heightOf(target, [childTargetName(root)], problems) > limits.childDepth) {
      const message = `Children nest deeper than the limit of ${limits.childDepth} levels from here. Inline some of them.`;
      problems.push({ code: 'child_depth', message });
    }
    return problems;
  };
}

/** An automatic retry of a call, or of a step around it, may repeat any step of the runs below. */
function retryChecker(plan: Plan, resolve: Resolve): (step: ChildStep) => Problem[] {
  const retried = new Set(allSteps(plan).flatMap((step) => (step.retry ? stepsWithin(step) : [])));
  const unsafeSteps = new Map<string, string | undefined>();
  function unsafeStepUnder(target: ChildTarget): string | undefined {
    const name = childTargetName(target);
    const child = unsafeSteps.has(name) ? undefined : resolve(target);
    if (child) {
      unsafeSteps.set(name, undefined);
      const own = allSteps(child).find(({ action }) => action.kind === 'effect' && action.repeatSafe === false);
      const below = () => childSteps(child).map(({ action }) => unsafeStepUnder(action.target));
      unsafeSteps.set(name, own ? `"${own.id}" of ${name}` : below().find(Boolean));
    }
    return unsafeSteps.get(name);
  }
  return (step) => {
    const unsafe = retried.has(step) && !step.action.detached && unsafeStepUnder(step.action.target);
    const message = `An automatic retry here repeats the step ${unsafe}, and its "idempotent: false" says that this is not safe. Remove one.`;
    return unsafe ? [{ code: 'child_not_repeatable', message }] : [];
  };
}

function boundInputs(inputs: Expr): Record<string, Expr> | undefined {
  if (inputs.kind === 'object') return inputs.fields;
  if (inputs.kind !== 'literal' || !isJsonObject(inputs.value)) return undefined;
  return Object.fromEntries(Object.entries(inputs.value).map(([name, value]) => [name, literal(value)]));
}

function inputProblems({ action }: ChildStep, child: Plan): Problem[] {
  const bound = boundInputs(action.inputs);
  if (!bound) return [];
  const target = childTargetName(action.target);
  const undeclared = Object.keys(bound)
    .filter((name) => !Object.hasOwn(child.inputs, name))
    .map((name) => ({
      code: 'child_input_unknown',
      message: `${target} has no input "${name}". ${didYouMean(name, Object.keys(child.inputs))}`,
    }));
  const unfit = Object.entries(child.inputs).flatMap(([name, field]): Problem[] => {
    const expr = Object.hasOwn(bound, name) ? bound[name] : undefined;
    if (!expr || (expr.kind === 'literal' && expr.value === null)) {
      if (!field.required || (field.default ?? null) !== null) return [];
      return [
        { code: 'child_input_missing', message: `${target} requires the input "${name}" (${field.type}). Bind it.` },
      ];
    }
    const builtType = builtTypes[expr.kind];
    const problem =
      expr.kind === 'literal'
        ? fieldProblem(field, expr.value)
        : builtType && builtType !== field.type && `must be of type ${field.type}, but is of type ${builtType}`;
    return problem ? [{ code: 'child_input_type', message: `The input "${name}" of ${target} ${problem}.` }] : [];
  });
  return [...undeclared, ...unfit];
}

const builtTypes: Partial<Record<Expr['kind'], string>> = { text: 'string', object: 'object', list: 'array' };

function pathsIn(expr: Expr | undefined) {
  return (expr ? nodesOf(expr) : []).filter((node) => node.kind === 'path');
}

/** The paths into each step's value that the plan's outputs and its steps' arguments read. */
function readsByStep(plan: Plan): Map<string, DataPath[]> {
  const { output } = plan;
  const outputs =
    output?.kind === 'fields' ? Object.values(output.fields).map((field) => field.value) : [output?.value];
  const operands = allSteps(plan).flatMap((step) => [step.outputs, ...operandsOf(step)]);
  const reads = new Map<string, DataPath[]>();
  for (const { source, path } of [...outputs, ...operands].flatMap(pathsIn)) {
    if (source.root !== 'step') continue;
    if (!reads.has(source.id)) reads.set(source.id, []);
    reads.get(source.id)?.push(path);
  }
  return reads;
}

/** Where a path into a step's result leads in what its action gave. */
function rawPath(shape: Expr | undefined, path: DataPath): DataPath {
  if (!shape) return path;
  if (shape.kind === 'path' && shape.source.root === 'raw') return [...shape.path, ...path];
  const field = shape.kind === 'object' ? shape.fields[String(path[0])] : undefined;
  return field ? rawPath(field, path.slice(1)) : [];
}

function outputProblems(step: ChildStep, child: Plan, reads: Map<string, DataPath[]>): Problem[] {
  if (child.output?.kind !== 'fields') return [];
  const declared = Object.keys(child.output.fields);
  const selected = step.outputs
    ? pathsIn(step.outputs).flatMap(({ source, path }) => (source.root === 'result' ? [path] : []))
    : (reads.get(step.id) ?? []);
  const names = selected.map((path) => rawPath(step.shape, path)).map(([head, name]) => head === 'outputs' && name);
  return [...new Set(names)]
    .filter((name): name is string => typeof name === 'string' && !declared.includes(name))
    .map((name) => ({
      code: 'child_output_unknown',
      message: `${childTargetName(step.action.target)} has no output "${name}". ${didYouMean(name, declared)}`,
    }));
}
