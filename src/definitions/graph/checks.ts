import type { Expr } from '../../interpreter/expression.js';
import type { Check } from '../../interpreter/plan.js';
import { compileCel } from '../cel-expression.js';
import { type DataPath, didYouMean } from '../diagnostics.js';
import { warnOfStrayOutcome } from './outcome-tests.js';
import { roots, type Scope, unresolved } from './scope.js';
import type { GraphCheck } from './step-schema.js';

export function compileChecks(checks: GraphCheck[], key: 'when' | 'checks', scope: Scope): Check[] {
  return checks.map((written, index) => {
    const check = compileCheck(written, [key, index], scope);
    const other = check.kind === 'equals' ? check.equals : check.kind === 'in' ? check.allowed : undefined;
    if (other?.kind === 'literal' && 'value' in check) {
      warnOfStrayOutcome(check.value, [other.value].flat(), scope.at(key, index), scope);
    }
    return check;
  });
}

function compileCheck(check: GraphCheck, path: DataPath, scope: Scope): Check {
  if (check.kind === 'expression')
    return { kind: 'test', test: compileTest(check.test, scope.at(...path, 'test'), scope) };
  const value = scope.value(check.value, [...path, 'value']);
  if (typeof check.value === 'string' && /^(\$\.|steps\.|workflow\.inputs\.)[\w.]+$/.test(check.value)) {
    const message = `"${check.value}" is compared as plain text. To read a value, write a reference such as \${steps.KEY.outputs.NAME}.`;
    scope.warning([...path, 'value'], 'literal_operand', message);
  }
  switch (check.kind) {
    case 'value_equals':
      if (check.equals === null && !check.allowNull) {
        scope.warning([...path, 'equals'], 'never_matches', 'Null never matches by default. Add "allowNull: true".');
      }
      return {
        kind: 'equals',
        value,
        equals: scope.value(check.equals, [...path, 'equals']),
        allowNull: check.allowNull,
      };
    case 'value_in':
      return { kind: 'in', value, allowed: scope.value(check.allowed, [...path, 'allowed']) };
    case 'array_unique_nonempty_strings':
      return { kind: 'uniqueStrings', value };
    case 'array_permutation_equals':
      return { kind: 'permutation', value, expected: scope.value(check.expected, [...path, 'expected']) };
  }
}

/** Each name is bound at its full path, so `has()` is false, rather than an error, for the output of a skipped step. */
function compileTest(text: string, at: DataPath, scope: Scope): Expr {
  const compiled = compileCel(text, ({ path, comparedWith }) => {
    if (!roots.includes(path[0])) {
      return {
        code: 'unknown_root',
        problem: `The name "${path[0]}" means nothing here. ${didYouMean(path[0], roots)}`,
      };
    }
    const value = scope.resolve(path, at, false);
    warnOfStrayOutcome(value, comparedWith, at, scope);
    return { value, depth: path.length };
  });
  if ('expr' in compiled) return compiled.expr;
  const hint = text.includes('${') ? ' In a test, write paths bare, with no "${" and "}".' : '';
  scope.diagnostics.error(at, compiled.code, compiled.problem + hint);
  return unresolved;
}
