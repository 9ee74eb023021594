import { type Expr, literal } from '../interpreter/expression.js';
import type { Json } from '../interpreter/json.js';
import type { DataPath } from './diagnostics.js';

/** Literal text, or a placeholder. */
export type TemplatePart = string | Expr;

/** Splits text into parts by the syntax of one format, and reports what is wrong with it. */
export type TemplateParser = (text: string, path: DataPath) => TemplatePart[];

export function withoutEmptyText(parts: TemplatePart[]): TemplatePart[] {
  return parts.filter((part) => part !== '');
}

/** The placeholder that is the whole template, if there is one. */
export function solePlaceholder(parts: TemplatePart[]): Expr | undefined {
  const [first, second] = withoutEmptyText(parts);
  return typeof first === 'object' && second === undefined ? first : undefined;
}

/** Always gives text. */
export function textExpr(parts: TemplatePart[]): Expr {
  if (parts.every((part) => typeof part === 'string')) return literal(parts.join(''));
  return {
    kind: 'text',
    parts: withoutEmptyText(parts).map((part) => (typeof part === 'string' ? literal(part) : part)),
  };
}

/** A placeholder that stands alone keeps its type. */
export function templateExpr(parts: TemplatePart[]): Expr {
  return solePlaceholder(parts) ?? textExpr(parts);
}

/** Leaves out the fields that are undefined. */
export function objectExpr(fields: Record<string, Expr | undefined>): Expr {
  const present = Object.entries(fields).filter((entry): entry is [string, Expr] => entry[1] !== undefined);
  return { kind: 'object', fields: Object.fromEntries(present) };
}

/** Compiles every string inside a value. Keys are never templates. */
export function valueExpr(value: Json, path: DataPath, parse: TemplateParser): Expr {
  if (typeof value === 'string') return templateExpr(parse(value, path));
  if (typeof value !== 'object' || value === null) return literal(value);
  const isLiteral = (expr: Expr) => expr.kind === 'literal';
  if (Array.isArray(value)) {
    const items = value.map((item, index) => valueExpr(item, [...path, index], parse));
    return items.every(isLiteral) ? literal(items.map((item) => item.value)) : { kind: 'list', items };
  }
  return objectExpr(
    Object.fromEntries(Object.entries(value).map(([key, field]) => [key, valueExpr(field, [...path, key], parse)])),
  );
}
