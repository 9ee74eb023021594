import type { ASTNode } from '@marcbachmann/cel-js';
import { charge, openBudget } from './cel-cost.js';
import { celFunctions, typeNames } from './cel-functions.js';
import { binaryOperators, negate } from './cel-operators.js';
import { applyOverload } from './cel-overloads.js';
import { type AccessNode, type Call, callOf, causeOf, celMacros, isAccess, parseCel } from './cel-syntax.js';
import { forgetPatterns } from './cel-text.js';
import {
  compare,
  exactInteger,
  isMap,
  keysOf,
  keyText,
  kindOf,
  mapOf,
  Optional,
  quoted,
  toJson,
  type Value,
} from './cel-value.js';
import { StepFailure } from './failure.js';
import { clip, type Json, type JsonObject } from './json.js';

export { celCostSpent } from './cel-cost.js';

type Scope = (name: string) => Value | undefined;

/** The cache is shared between runs, and bounded by the text that it was parsed from. */
const programs = new Map<string, ASTNode>();
const maxCachedCharacters = 500_000;
let cachedCharacters = 0;

function programOf(text: string): ASTNode {
  const cached = programs.get(text);
  if (cached) return cached;
  const program = parseCel(text);
  cachedCharacters += text.length;
  if (cachedCharacters > maxCachedCharacters) {
    programs.clear();
    cachedCharacters = text.length;
  }
  programs.set(text, program);
  return program;
}

/** The result may share parts with `variables`, which are neither copied nor changed. */
export function evaluateCel(text: string, variables: JsonObject): Json {
  openBudget();
  try {
    return toJson(evaluate(programOf(text), (name) => (Object.hasOwn(variables, name) ? variables[name] : undefined)));
  } catch (thrown) {
    throw new StepFailure('expression_error', `The expression \`${clip(text, 300)}\` failed: ${causeOf(thrown)}.`);
  } finally {
    forgetPatterns();
  }
}

function evaluate(node: ASTNode, scope: Scope): Value {
  charge(1);
  switch (node.op) {
    case 'value':
      return literalValue(node.args);
    case 'id': {
      const value = scope(node.args);
      if (value !== undefined) return value;
      if (typeNames.has(node.args)) return node.args;
      throw new Error(`${node.args} has no value`);
    }
    case '.':
    case '.?':
    case '[]':
    case '[?]':
      return access(node, scope);
    case 'call':
    case 'rcall':
      return call(callOf(node), scope);
    case 'list':
      return node.args.map((item) => evaluate(item, scope));
    case 'map':
      return mapOf(node.args.map(([key, value]) => [keyText(evaluate(key, scope)), evaluate(value, scope)]));
    case '?:':
      return evaluate(node.args[holds(node.args[0], scope) ? 1 : 2], scope);
    case '||':
    case '&&':
      return decide(node.op === '||', node.args, (operand) => holds(operand, scope));
    case '!_':
      return !holds(node.args, scope);
    case '-_':
      return negate(evaluate(node.args, scope));
    default:
      return binaryOperators[node.op](evaluate(node.args[0], scope), evaluate(node.args[1], scope));
  }
}

function literalValue(value: Extract<ASTNode, { op: 'value' }>['args']): Value {
  if (typeof value === 'bigint') return exactInteger(Number(value));
  if (typeof value !== 'object' || value === null || ArrayBuffer.isView(value)) return value;
  return exactInteger(Number(value.value));
}

function textOf(node: ASTNode): string {
  return clip(node.input.slice(node.start, node.end), 80);
}

function holds(node: ASTNode, scope: Scope): boolean {
  const value = evaluate(node, scope);
  if (typeof value !== 'boolean') throw new Error(`${textOf(node)} must be true or false, but is ${kindOf(value)}`);
  return value;
}

/** CEL's logic is commutative: an operand that decides the result wins over an error in any other. */
function decide<T>(deciding: boolean, operands: readonly T[], test: (operand: T) => boolean): boolean {
  let failure: unknown;
  for (const operand of operands) {
    try {
      if (test(operand) === deciding) return deciding;
    } catch (thrown) {
      charge(150);
      failure ??= thrown;
    }
  }
  if (failure) throw failure;
  return !deciding;
}

function keyOf({ args: [, key] }: AccessNode, scope: Scope): Value {
  return typeof key === 'string' ? key : evaluate(key, scope);
}

function lookUp(holder: Value | undefined, key: Value): Value | undefined {
  if (holder === undefined) return undefined;
  if (holder instanceof Optional) return lookUp(holder.value, key);
  if (Array.isArray(holder)) return typeof key === 'number' ? holder[key] : undefined;
  const name = keyText(key);
  return isMap(holder) && Object.hasOwn(holder, name) ? holder[name] : undefined;
}

function access(node: AccessNode, scope: Scope): Value {
  const holder = evaluate(node.args[0], scope);
  const key = keyOf(node, scope);
  const value = lookUp(holder, key);
  if (node.op === '.?' || node.op === '[?]' || holder instanceof Optional) return new Optional(value);
  if (value !== undefined) return value;
  const subject = textOf(node.args[0]);
  if (Array.isArray(holder) && typeof key === 'number') {
    throw new Error(`${subject} has no item ${key}; its size is ${holder.length}`);
  }
  const missing = `${subject} has no field ${quoted(keyText(key))}`;
  if (!isMap(holder)) throw new Error(`${missing}, since it is ${holder === null ? 'null' : `a ${kindOf(holder)}`}`);
  const known = clip(keysOf(holder).slice(0, 20).join(', '), 200);
  throw new Error(`${missing}${known && ` (it has ${known})`}. For optional data use has() or .?field.orValue()`);
}

/** For `has`, to which a gap anywhere along the path means no. */
function probe(node: ASTNode, scope: Scope): Value | undefined {
  charge(1);
  if (isAccess(node)) return lookUp(probe(node.args[0], scope), keyOf(node, scope));
  return node.op === 'id' ? scope(node.args) : evaluate(node, scope);
}

function call({ name, operands }: Call, scope: Scope): Value {
  charge(2);
  const overloads = celFunctions.get(name);
  if (overloads) {
    const values = operands.map((operand) => evaluate(operand, scope));
    return applyOverload(name, overloads, values);
  }
  const [subject, second, third, fourth] = operands;
  if (subject && name === 'has') return probe(subject, scope) !== undefined;
  if (subject && second && (name === 'or' || name === 'orValue')) {
    const optional = evaluate(subject, scope);
    if (!(optional instanceof Optional)) throw new Error(`${name} follows an optional, such as value.?field`);
    if (optional.value === undefined) return evaluate(second, scope);
    return name === 'or' ? optional : optional.value;
  }
  if (!subject || second?.op !== 'id' || !third || !celMacros.has(name)) throw new Error(`${name} is not a function`);
  const within = (item: Value): Scope => {
    charge(1);
    return (wanted) => (wanted === second.args ? item : scope(wanted));
  };
  const value = evaluate(subject, scope);
  if (name === 'cel.bind') return evaluate(third, within(value));
  const items = isMap(value) ? keysOf(value) : value;
  if (!Array.isArray(items))
    throw new Error(`${name} needs a list or a map, but ${textOf(subject)} is ${kindOf(value)}`);
  const test = (item: Value) => holds(third, within(item));
  const transform = (item: Value) => evaluate(fourth ?? third, within(item));
  switch (name) {
    case 'all':
    case 'exists':
      return decide(name === 'exists', items, test);
    case 'exists_one':
      return items.filter(test).length === 1;
    case 'filter':
      return items.filter(test);
    case 'sortBy':
      return items
        .map((item) => ({ item, rank: transform(item) }))
        .sort((left, right) => compare(left.rank, right.rank))
        .map(({ item }) => item);
    default:
      return (fourth ? items.filter(test) : items).map(transform);
  }
}
