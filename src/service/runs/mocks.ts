import { didYouMean } from '../../definitions/diagnostics.js';
import type { JsonObject } from '../../interpreter/json.js';
import { allSteps, authoredId, childTargetName, type Plan, visibleSteps } from '../../interpreter/plan.js';
import type { Revision } from '../../store/revisions.js';
import { Refusal } from '../refusal.js';

/** A misspelt mock would let its step run for real, so each must name a step: of the plan or, after a dot, of a child. */
export function checkMocks(plan: Plan, children: Map<string, Revision>, mocks: JsonObject): void {
  for (const [name, mock] of Object.entries(mocks)) {
    const problem =
      Array.isArray(mock) && mock.length === 0
        ? 'a list holds one result for each pass, so it cannot be empty. For a result that is an empty list, write [[]].'
        : nameProblem(plan, children, name.split('.'));
    if (problem) throw new Refusal('invalid_request', `Nothing was started. The mock "${name}": ${problem}`);
  }
}

function nameProblem(plan: Plan, children: Map<string, Revision>, [key = '', ...inner]: string[]): string | undefined {
  const keys = visibleSteps(plan).map(({ id }) => id);
  if (!keys.includes(key)) return `${plan.key} has no step "${key}". ${didYouMean(key, keys)}`;
  if (inner.length === 0) return undefined;
  const [target] = allSteps(plan).flatMap(({ id, action }) =>
    action.kind === 'child' && authoredId(id) === key ? action.target : [],
  );
  if (!target) return `"${key}" does not run a child workflow.`;
  // A child that is not installed is left to the preflight.
  const child = children.get(childTargetName(target));
  return child && nameProblem(child.plan, children, inner);
}
