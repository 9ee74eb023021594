import { type Expr, literal } from '../../interpreter/expression.js';
import { clip, jsonBytes, readPath } from '../../interpreter/json.js';
import { limits } from '../../interpreter/limits.js';
import type { DataPath } from '../diagnostics.js';
import { objectExpr, type TemplateParser } from '../template.js';
import { envelopeOf } from './envelope.js';
import { parseSegments } from './reference-syntax.js';
import { pathExpr, type Scope, unresolved } from './scope.js';
import type { GraphStep } from './step-schema.js';

/** The expression for one part of what `expr` gives. Undefined where there is provably no such part. */
export function narrow(expr: Expr | undefined, path: DataPath): Expr | undefined {
  const [head, ...rest] = path;
  if (!expr || head === undefined) return expr;
  if (expr.kind === 'path') return { ...expr, path: [...expr.path, ...path] };
  if (expr.kind === 'object') return Object.hasOwn(expr.fields, head) ? narrow(expr.fields[head], rest) : undefined;
  if (expr.kind === 'list') return typeof head === 'number' ? narrow(expr.items[head], rest) : undefined;
  const value = expr.kind === 'literal' ? readPath(expr.value, path) : undefined;
  return value === undefined ? undefined : literal(value);
}

/** Compiles a step's `outputs`, where a string that starts with `$.` is a selector. */
export function compileOutputs(step: GraphStep, scope: Scope): Expr | undefined {
  const { outputs } = step;
  if (!outputs) return undefined;
  const { diagnostics, graph } = scope;
  const names = Object.keys(outputs);
  const compiled = new Map<string, Expr>();
  const underway = new Set<string>();

  const parse: TemplateParser = (text, at) =>
    text.startsWith('$.') ? [select(text, at) ?? unresolved] : scope.plain(text, at);

  const output = (name: string): Expr => {
    underway.add(name);
    const expr = compiled.get(name) ?? scope.value(outputs[name] ?? null, ['outputs', name], parse);
    underway.delete(name);
    compiled.set(name, expr);
    return expr;
  };

  function refuse(at: DataPath, message: string): undefined {
    diagnostics.error(at, 'invalid_selector', message);
    return undefined;
  }

  function select(text: string, at: DataPath): Expr | undefined {
    const [root, ...path] = parseSegments(text.slice(1)) ?? [];
    if (root === 'outputs') return sibling(path, at);
    if (root !== 'normalized' && root !== 'raw') {
      return refuse(
        at,
        `${clip(text, 80)} is not a selector. Write $.normalized, $.raw or $.outputs, then ".name" or "[index]" parts.`,
      );
    }
    return scope.follows(envelopeOf(step), path, `$.${root}`, at, 'unknown_field')
      ? pathExpr({ root: 'result' }, ...path)
      : undefined;
  }

  function sibling([head = '', ...path]: DataPath, at: DataPath): Expr | undefined {
    const name = String(head);
    if (!outputs || !Object.hasOwn(outputs, name)) {
      diagnostics.unknown(at, 'unknown_output', `This step has no output "${name}".`, name, names);
      return undefined;
    }
    if (underway.has(name))
      return refuse(at, `The output "${name}" depends on itself. Select from $.normalized instead.`);
    const tooMuch = 'Outputs copy each other too many times. Select from $.normalized instead.';
    if (underway.size > limits.definitionNesting || graph.copyBudget < 0) return refuse(at, tooMuch);
    const part = narrow(output(name), path);
    if (!part) return refuse(at, `The output "${name}" has no such part. Check the path after $.outputs.${name}.`);
    graph.copyBudget -= jsonBytes(part);
    return graph.copyBudget < 0 ? refuse(at, tooMuch) : part;
  }

  return objectExpr(Object.fromEntries(names.map((name) => [name, output(name)])));
}
