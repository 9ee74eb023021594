import { type Expr, evaluate } from './expression.js';
import { abridged, type Json } from './json.js';

/** An effect's arguments as records show them: sealed values by name, and cut when large. */
export function shownArgs(args: Expr): Json {
  const value = evaluate(args, {
    read: () => undefined,
    unseal: (sealed) => (sealed.kind === 'secret' ? `[secret ${sealed.name}]` : `[callback ${sealed.field}]`),
  });
  return abridged(value ?? null, 32 * 1024);
}
