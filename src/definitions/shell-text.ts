import { type Expr, literal } from '../interpreter/expression.js';
import { hole, type Quoting, quotingOfHoles, UnsafePlace } from './shell-scanner.js';
import { objectExpr, solePlaceholder, type TemplatePart } from './template.js';

const references: Record<Quoting, (name: string) => string> = {
  bare: (name) => `"\${${name}}"`,
  double: (name) => `\${${name}}`,
  single: (name) => `'"\${${name}}"'`,
  comment: () => '',
};

/**
 * The `command` and `values` arguments of the command effect. No value is ever written into the text: each placeholder
 * becomes a reference to a shell variable, quoted for its place so that it expands to exactly one word.
 */
export function shellText(parts: TemplatePart[]): { command: Expr; values?: Expr } | { problem: string } {
  const whole = solePlaceholder(parts);
  if (whole) return { command: whole };
  if (parts.some((part) => typeof part === 'string' && part.includes(hole))) {
    return { problem: 'Shell text cannot hold a NUL character. Remove it.' };
  }
  const placeholders = parts.filter((part) => typeof part !== 'string');
  const text = parts.map((part) => (typeof part === 'string' ? part : hole)).join('');
  if (placeholders.length === 0) return { command: literal(text) };
  try {
    const quotings = quotingOfHoles(text);
    const values: Record<string, Expr | undefined> = {};
    const [head, ...tails] = text.split(hole);
    const pieces = quotings.map((quoting, index) => {
      const name = `HOLDFAST_VALUE_${index + 1}`;
      if (quoting !== 'comment') values[name] = placeholders[index];
      return references[quoting](name) + tails[index];
    });
    return { command: literal(head + pieces.join('')), values: objectExpr(values) };
  } catch (thrown) {
    if (!(thrown instanceof UnsafePlace)) throw thrown;
    return {
      problem: `A value cannot reach the shell unchanged ${thrown.message}. Pass it in "env" and use that variable instead.`,
    };
  }
}
