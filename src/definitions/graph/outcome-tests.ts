import type { Expr } from '../../interpreter/expression.js';
import { type Json, preview, readPath } from '../../interpreter/json.js';
import { authoredId } from '../../interpreter/plan.js';
import type { DataPath } from '../diagnostics.js';
import type { Scope } from './scope.js';

/** A misspelt outcome is merely unequal. It is only a warning, since such a file is valid for Valdr. */
export function warnOfStrayOutcome(value: Expr, comparedWith: Json[], at: DataPath, scope: Scope): void {
  if (value.kind !== 'path' || value.source.root !== 'step') return;
  const step = scope.graph.nodes.get(authoredId(value.source.id))?.step;
  if (step?.kind !== 'human_gate' && step?.kind !== 'await_condition') return;
  const selector = step.outputs ? readPath(step.outputs, value.path) : ['$.normalized', ...value.path].join('.');
  if (selector !== '$.normalized.input.outcome' && selector !== '$.raw.input.outcome') return;
  const outcomes: Json[] = step.waitsFor.expected;
  const stray = comparedWith.find((other) => other !== null && !outcomes.includes(other));
  if (stray === undefined) return;
  const message = `"${step.key}" never ends in ${preview(stray)}. Its outcomes are ${outcomes.join(', ')}.`;
  scope.diagnostics.warning(at, 'never_matches', message);
}
