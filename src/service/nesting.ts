import { Refusal } from './refusal.js';

/** Hashing, redacting and storing a value all recurse, so a deeper one would fail on every try. */
const maxLevels = 256;

export function requireShallow(value: unknown, what: string): void {
  const exceeds = (inner: unknown, levelsLeft: number): boolean =>
    typeof inner === 'object' &&
    inner !== null &&
    (levelsLeft === 0 || Object.values(inner).some((member) => exceeds(member, levelsLeft - 1)));
  if (exceeds(value, maxLevels))
    throw new Refusal('too_large', `${what} is nested more than ${maxLevels} levels deep, which is the limit.`);
}
