import { evaluateCel } from './cel.js';
import { StepFailure } from './failure.js';
import { asText, type Json, presentEntries, readPath } from './json.js';

/** What an expression can read. Each compiler maps the names of its format onto these. */
export type Source =
  | { root: 'inputs' }
  /**
   * `{id, rootId, taskKey?, projectKey?, contextRef?, actor, startedAt, dir}`, the time in epoch milliseconds.
   * Steps of `finally` also see `status` and `error`, which is `{step, category, message}` or null.
   */
  | { root: 'run' }
  /** The step at hand: `{id, path, attempt, idempotencyKey, loop?}`. `loop` is set for the members of a corridor. */
  | { root: 'self' }
  /** What the step's action gave, before `shape`. Absent when the step is mocked. */
  | { root: 'raw' }
  /** The step's result after `shape`, or its mock. */
  | { root: 'result' }
  /** Another step's value. Absent unless that step completed. */
  | { root: 'step'; id: string }
  /** `{status, attempt, error}` of another step, plus the `meta` of its effect or the `failures` of a fan-out. */
  | { root: 'meta'; id: string }
  /** `{item, index, previous}` of the enclosing `each` or `repeat` step with this id. */
  | { root: 'iteration'; id: string }
  /** The id of another step's wait, which is not a secret. */
  | { root: 'waitId'; id: string };

/** Parsed once, at compile time. A value is never evaluated again, so data cannot become an expression. */
export type Expr =
  | { kind: 'literal'; value: Json }
  /** Absent when the path leads nowhere; `otherwise` then stands in. */
  | { kind: 'path'; source: Source; path: (string | number)[]; otherwise?: Json }
  /** `variables` binds each name that the CEL text uses. */
  | { kind: 'cel'; text: string; variables: Record<string, Expr> }
  | { kind: 'text'; parts: Expr[] }
  /** Percent-encoded. In a path, `.` and `..` are refused, since no encoding keeps them from moving the path. */
  | { kind: 'urlPart'; of: Expr; inPath: boolean }
  /** An absent field is left out. */
  | { kind: 'object'; fields: Record<string, Expr> }
  /** An absent item becomes null. */
  | { kind: 'list'; items: Expr[] }
  | Sealed;

/** Only an effect resolves these. `wait` is a step id in a plan, and a wait id in an effect request. `runId` names another run's. */
export type Sealed =
  { kind: 'secret'; name: string } | { kind: 'callback'; wait: string; field: 'url' | 'token'; runId?: string };

export interface Environment {
  read(source: Source): Json | undefined;
  unseal?(sealed: Sealed): string;
}

export function literal(value: Json): Expr {
  return { kind: 'literal', value };
}

/** Gives undefined for an absent value. */
export function evaluate(expr: Expr, environment: Environment): Json | undefined {
  const fieldsOf = (fields: Record<string, Expr>) =>
    presentEntries(Object.entries(fields).map(([name, field]) => [name, evaluate(field, environment)]));
  switch (expr.kind) {
    case 'literal':
      return expr.value;
    case 'path': {
      const value = readPath(environment.read(expr.source), expr.path);
      return value === undefined ? expr.otherwise : value;
    }
    case 'cel':
      return evaluateCel(expr.text, fieldsOf(expr.variables));
    case 'text':
      return expr.parts.map((part) => asText(evaluate(part, environment))).join('');
    case 'urlPart':
      return encodeUrlPart(asText(evaluate(expr.of, environment)), expr.inPath);
    case 'object':
      return fieldsOf(expr.fields);
    case 'list':
      return expr.items.map((item) => evaluate(item, environment) ?? null);
    case 'secret':
    case 'callback':
      if (!environment.unseal) throw new StepFailure('expression_error', `Only an effect can use a ${expr.kind}.`);
      return environment.unseal(expr);
  }
}

function encodeUrlPart(text: string, inPath: boolean): string {
  if (inPath && /^\.\.?$/.test(text)) {
    throw new StepFailure('expression_error', `The value "${text}" would change the path of the URL that holds it.`);
  }
  return encodeURIComponent(text);
}

function operandsOf(expr: Expr): Expr[] {
  switch (expr.kind) {
    case 'cel':
      return Object.values(expr.variables);
    case 'text':
      return expr.parts;
    case 'urlPart':
      return [expr.of];
    case 'object':
      return Object.values(expr.fields);
    case 'list':
      return expr.items;
    default:
      return [];
  }
}

/** The expression and everything inside it. */
export function nodesOf(expr: Expr): Expr[] {
  return [expr, ...operandsOf(expr).flatMap(nodesOf)];
}

function holdsSealed(expr: Expr): boolean {
  return expr.kind === 'secret' || expr.kind === 'callback' || operandsOf(expr).some(holdsSealed);
}

/** Evaluates all but the sealed nodes. What remains reads no source, so it can travel to the effect. */
export function evaluateAroundSealed(expr: Expr, environment: Environment): Expr | undefined {
  if (!holdsSealed(expr)) {
    const value = evaluate(expr, environment);
    return value === undefined ? undefined : literal(value);
  }
  const orNull = (operand: Expr) => evaluateAroundSealed(operand, environment) ?? literal(null);
  switch (expr.kind) {
    case 'callback':
      return { ...expr, wait: asText(environment.read({ root: 'waitId', id: expr.wait })) };
    case 'text':
      return { kind: 'text', parts: expr.parts.map(orNull) };
    case 'urlPart':
      return { ...expr, of: orNull(expr.of) };
    case 'list':
      return { kind: 'list', items: expr.items.map(orNull) };
    case 'object': {
      const fields = Object.entries(expr.fields).flatMap(([name, field]) => {
        const reduced = evaluateAroundSealed(field, environment);
        return reduced ? [[name, reduced] as const] : [];
      });
      return { kind: 'object', fields: Object.fromEntries(fields) };
    }
    default:
      return expr;
  }
}
