import type { ASTNode } from '@marcbachmann/cel-js';
import { celFunctions, typeNames } from '../interpreter/cel-functions.js';
import { type Call, callOf, causeOf, celMacros, isAccess, parseCel } from '../interpreter/cel-syntax.js';
import type { Expr } from '../interpreter/expression.js';
import { clip, type Json } from '../interpreter/json.js';
import { nearestName } from './diagnostics.js';

/** One use of a name that the expression does not bind itself. */
export interface CelReference {
  /**
   * The name and the fields that follow it, as far as the text fixes them. `steps.a.b`, `steps["a"].?b` and
   * `has(steps.a.b)` all give `['steps', 'a', 'b']`; `steps.a[0].b` and `steps.a[key]` give `['steps', 'a']`.
   */
  path: [string, ...string[]];
  /** Whether the text allows for a gap in the path, with `has()` or `.?`. */
  guarded: boolean;
  /** The literals that the value at the path is held against, with `==`, `!=` or `in`. */
  comparedWith: Json[];
}

export type CelBinding =
  /**
   * `value` stands for the first `depth` segments of the path, and CEL reads the rest: for `steps.a.b`, the value of
   * step `a` with depth 2. With `convert`, the name of a CEL function, the text reads the value through that function.
   */
  | { value: Expr; depth: number; convert?: string }
  /** A sentence for the author, with the cause and the fix. */
  | CelProblem;

/** `code` is `invalid_expression` for a fault in the text itself, and otherwise whatever `bind` gave. */
export interface CelProblem {
  problem: string;
  code?: string;
}

/**
 * Checks the syntax and the calls of a CEL text, and asks the format, through `bind`, what each free name stands for.
 * Gives a `cel` node that binds only what the text uses, or the first problem.
 */
export function compileCel(
  text: string,
  bind: (reference: CelReference) => CelBinding,
): { expr: Expr } | Required<CelProblem> {
  const found: Findings = { uses: [], comparesTypes: false };
  try {
    visit(parseCel(text), [], found);
  } catch (thrown) {
    const problem = `The expression \`${clip(text, 120)}\` is not valid CEL: ${causeOf(thrown)}.`;
    return { problem, code: 'invalid_expression' };
  }
  const bound: Bound[] = [];
  const conversions: { node: ASTNode; convert: string }[] = [];
  for (const { nodes, probed, ...reference } of found.uses) {
    const { path } = reference;
    const binding = bind(reference);
    if ('problem' in binding) {
      if (found.comparesTypes && path.length === 1 && typeNames.has(path[0])) continue;
      return { problem: binding.problem, code: binding.code ?? 'unknown_reference' };
    }
    bound.push({ path: path.slice(0, binding.depth), value: binding.value });
    const node = nodes[binding.depth - 1];
    if (binding.convert && node && !probed) conversions.push({ node, convert: binding.convert });
  }
  let converted = text;
  // From the right, so that a conversion leaves the positions of the others as they are.
  for (const { node, convert } of conversions.sort((left, right) => right.node.start - left.node.start)) {
    const read = text.slice(node.start, node.end);
    // A node's range leaves out the opening bracket of `(a).b`, so only a plain path can be wrapped.
    if (/[?()]/.test(read)) continue;
    converted = `${converted.slice(0, node.start)}${convert}(${read})${converted.slice(node.end)}`;
  }
  return { expr: { kind: 'cel', text: converted, variables: nest(bound) } };
}

interface Use extends CelReference {
  /** The node that ends at each segment of the path. */
  nodes: ASTNode[];
  /** Whether it is the operand of `has()`. */
  probed: boolean;
}

interface Findings {
  uses: Use[];
  comparesTypes: boolean;
}

interface Bound {
  path: string[];
  value: Expr;
}

/** A value bound at a shorter path holds whatever is bound below it. */
function nest(bound: Bound[]): Record<string, Expr> {
  const groups = new Map<string, Bound[]>();
  for (const { path, value } of bound) {
    const [name = '', ...rest] = path;
    groups.getOrInsert(name, []).push({ path: rest, value });
  }
  return Object.fromEntries(
    [...groups].map(([name, group]) => [
      name,
      group.find(({ path }) => path.length === 0)?.value ?? { kind: 'object', fields: nest(group) },
    ]),
  );
}

function useOf(node: ASTNode, probed: boolean): Use | undefined {
  if (node.op === 'id') return { path: [node.args], nodes: [node], guarded: probed, probed, comparedWith: [] };
  if (!isAccess(node)) return undefined;
  const [holder, key] = node.args;
  const field = typeof key !== 'string' && key.op === 'value' ? key.args : key;
  const use = typeof field === 'string' && useOf(holder, probed);
  if (!use) return undefined;
  const guarded = use.guarded || node.op.includes('?');
  return { path: [...use.path, field], nodes: [...use.nodes, node], guarded, probed, comparedWith: [] };
}

function literalsAmong(nodes: ASTNode[]): Json[] {
  const values = nodes.flatMap(({ op, args }) => (op === 'value' && typeof args !== 'object' ? [args] : []));
  return values.map((value) => (typeof value === 'bigint' ? Number(value) : value));
}

function visit(node: ASTNode, locals: string[], found: Findings, probed = false, others: ASTNode[] = []): void {
  const use = useOf(node, probed);
  if (use) {
    if (!locals.includes(use.path[0])) found.uses.push({ ...use, comparedWith: literalsAmong(others) });
  } else if (node.op === '==' || node.op === '!=') {
    for (const side of node.args) visit(side, locals, found, false, node.args);
  } else if (node.op === 'in') {
    const [member, collection] = node.args;
    visit(member, locals, found, false, collection.op === 'list' ? collection.args : []);
    visit(collection, locals, found);
  } else if (node.op === 'call' || node.op === 'rcall') {
    visitCall(callOf(node), locals, found);
  } else if (isAccess(node)) {
    const [holder, key] = node.args;
    visit(holder, locals, found, probed);
    if (typeof key !== 'string') visit(key, locals, found);
  } else if (node.op !== 'value' && node.op !== 'id') {
    for (const operand of [node.args].flat(2)) visit(operand, locals, found);
  }
}

function visitCall({ name, operands }: Call, locals: string[], found: Findings): void {
  const macro = celMacros.get(name);
  const overloads = celFunctions.get(name);
  if (!macro && !overloads) {
    const nearest = nearestName(name, [...celFunctions.keys(), ...celMacros.keys()]);
    throw new Error(`there is no function "${name}"${nearest ? ` (did you mean "${nearest}"?)` : ''}`);
  }
  if (overloads?.every(({ parameters }) => parameters.length !== operands.length)) {
    const forms = overloads.map(({ parameters }) => `(${parameters.join(', ')})`).join(', ');
    throw new Error(`"${name}" takes ${forms}, where the first may stand before the dot`);
  }
  const [subject, variable, ...bodies] = operands;
  const misused = (macro?.binds && variable?.op !== 'id') || (name === 'has' && !(subject && isAccess(subject)));
  if (macro && (misused || !macro.operandCounts.includes(operands.length))) throw new Error(`write ${macro.usage}`);
  if (name === 'type') found.comparesTypes = true;
  if (macro?.binds && subject && variable?.op === 'id') {
    visit(subject, locals, found);
    for (const body of bodies) visit(body, [...locals, variable.args], found);
  } else {
    for (const operand of operands) visit(operand, locals, found, name === 'has');
  }
}
