import { didYouMean } from '../../definitions/diagnostics.js';
import type { Expr } from '../../interpreter/expression.js';
import type { JsonObject } from '../../interpreter/json.js';
import { type Json, jsonIncludes, readPath } from '../../interpreter/json.js';
import { allSteps, authoredId, childTargetName, type Plan, type Step, visibleSteps } from '../../interpreter/plan.js';
import type { Revision } from '../../store/revisions.js';
import { Refusal } from '../refusal.js';

/** A misspelt mock would let its step run for real, so each must name a step: of the plan or, after a dot, of a child. */
export function checkMocks(plan: Plan, children: Map<string, Revision>, mocks: JsonObject): void {
  for (const [name, mock] of Object.entries(mocks)) {
    const problem =
      Array.isArray(mock) && mock.length === 0
        ? 'a list holds one result for each pass, so it cannot be empty. For a result that is an empty list, write [[]].'
        : mockProblem(plan, children, name.split('.'), [mock].flat());
    if (problem) throw new Refusal('invalid_request', `Nothing was started. The mock "${name}": ${problem}`);
  }
}

function mockProblem(
  plan: Plan,
  children: Map<string, Revision>,
  [key = '', ...inner]: string[],
  results: Json[],
): string | undefined {
  const keys = visibleSteps(plan).map(({ id }) => id);
  const step = visibleSteps(plan).find(({ id }) => id === key);
  if (!step) return `${plan.key} has no step "${key}". ${didYouMean(key, keys)}`;
  if (inner.length === 0) return outcomeProblem(step, results);
  const [target] = allSteps(plan).flatMap(({ id, action }) =>
    action.kind === 'child' && authoredId(id) === key ? action.target : [],
  );
  if (!target) return `"${key}" does not run a child workflow.`;
  // A child that is not installed is left to the preflight.
  const child = children.get(childTargetName(target));
  return child && mockProblem(child.plan, children, inner, results);
}

/** An outcome in the wrong place is no rejection, so the steps that the wait guards would run. */
function outcomeProblem({ action, shape }: Step, results: Json[]): string | undefined {
  const [path] = shape ? outcomePaths(shape) : [];
  if (action.kind !== 'wait' || !path) return undefined;
  const { outcomes } = action;
  const fits = (result: Json) => {
    const outcome = readPath(result, path) ?? (outcomes.length === 1 ? outcomes[0] : undefined);
    return jsonIncludes(outcomes, outcome) || readPath(result, ['$error']) !== undefined;
  };
  if (results.every(fits)) return undefined;
  const example = path.reduceRight<Json>((inner, key) => ({ [key]: inner }), outcomes[0] ?? null);
  return `${path.join('.')} must be one of ${outcomes.join(', ')}, as in ${JSON.stringify(example)}.`;
}

function outcomePaths(shape: Expr): string[][] {
  if (shape.kind === 'path') return shape.path[0] === 'outcome' ? [[]] : [];
  if (shape.kind !== 'object') return [];
  return Object.entries(shape.fields).flatMap(([key, field]) => outcomePaths(field).map((path) => [key, ...path]));
}
