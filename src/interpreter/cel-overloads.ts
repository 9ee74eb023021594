import { type Kinds, kindOf, type Value } from './cel-value.js';

type Parameter = keyof Kinds | 'int' | 'any';
type Argument<P extends Parameter> = P extends keyof Kinds ? Kinds[P] : P extends 'int' ? number : Value;

export interface Overload {
  parameters: readonly Parameter[];
  apply(...values: Value[]): Value;
}

/** A method's receiver is its first parameter, so `size(x)` and `x.size()` are one overload. */
export function overload<const P extends readonly Parameter[]>(
  parameters: P,
  apply: (...values: { [I in keyof P]: Argument<P[I]> }) => Value,
): Overload {
  return { parameters, apply: apply as unknown as Overload['apply'] };
}

function fits(parameter: Parameter, value: Value): boolean {
  if (parameter === 'int') return Number.isInteger(value);
  return parameter === 'any' || parameter === kindOf(value);
}

export function applyOverload(name: string, overloads: Overload[], values: Value[]): Value {
  for (const { parameters, apply } of overloads) {
    if (parameters.length === values.length && parameters.every((kind, index) => fits(kind, values[index] ?? null))) {
      return apply(...values);
    }
  }
  const accepted = overloads.map(({ parameters }) => `(${parameters.join(', ')})`).join(', ');
  throw new Error(`"${name}" cannot take (${values.map(kindOf).join(', ')}); it takes ${accepted}`);
}
