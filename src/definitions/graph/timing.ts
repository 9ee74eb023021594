import { z } from 'zod';
import { durationMs } from '../../interpreter/duration.js';
import type { Expr } from '../../interpreter/expression.js';
import { preview } from '../../interpreter/json.js';
import type { Action } from '../../interpreter/plan.js';
import type { DataPath } from '../diagnostics.js';
import type { Scope } from './scope.js';
import type { StepOf } from './step-schema.js';

const instant = z.union([
  z.iso.datetime({ offset: true }),
  z.iso.datetime({ offset: true, precision: -1 }),
  z.iso.date(),
  z.int().min(0),
]);

export function compileSeconds(value: number | string | undefined, path: DataPath, scope: Scope): Expr | undefined {
  const expr = scope.value(value, path);
  if (expr?.kind === 'literal' && durationMs(expr.value) === undefined) {
    scope.error(
      path,
      'invalid_value',
      `${preview(expr.value)} is not a duration of up to 100 years. Give seconds, as in 30.`,
    );
  }
  return expr;
}

/** The default also stands in for a reference that has no value, which would otherwise mean no limit. */
export function timeoutOr(given: Expr | undefined, byDefault: Expr | undefined): Expr | undefined {
  if (given?.kind === 'path' && byDefault?.kind === 'literal') return { ...given, otherwise: byDefault.value };
  return given ?? byDefault;
}

export function compileSleep(step: StepOf<'sleep'>, scope: Scope): Action {
  if ((step.seconds === undefined) === (step.until === undefined)) {
    scope.error(['until'], 'conflicting_keys', 'A sleep needs exactly one of "seconds" and "until".');
  }
  const until = scope.value(step.until, ['until']);
  if (until?.kind === 'literal' && !instant.safeParse(until.value).success) {
    const message = `${preview(until.value)} is not a point in time. Give an ISO time with its zone, as in 2030-01-31T09:00:00Z.`;
    scope.error(['until'], 'invalid_value', message);
  }
  return { kind: 'sleep', duration: compileSeconds(step.seconds, ['seconds'], scope), until };
}
