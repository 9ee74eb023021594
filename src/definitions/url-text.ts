import type { Expr } from '../interpreter/expression.js';
import { type TemplatePart, templateExpr, withoutEmptyText } from './template.js';

/** A value is percent-encoded, unless it is the whole URL or its start. */
export function urlText(parts: TemplatePart[]): Expr {
  let inPath = true;
  const encoded = withoutEmptyText(parts).map((part, index): TemplatePart => {
    if (typeof part !== 'string') return index === 0 ? part : { kind: 'urlPart', of: part, inPath };
    if (/[?#]/.test(part)) inPath = false;
    return part;
  });
  return templateExpr(encoded);
}
