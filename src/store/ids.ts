import { createHash } from 'node:crypto';
import { stringify } from 'safe-stable-stringify';
import { monotonicFactory } from 'ulid';

/** A ULID. Those of one process sort in the order in which they were made. */
export const newId: () => string = monotonicFactory();

/** Equal for equal JSON, whatever the order of its keys. */
export function hashOf(value: unknown): string {
  return createHash('sha256')
    .update(stringify(value) ?? '')
    .digest('hex');
}
