import type { Revision } from '../store/revisions.js';
import type { RunRow } from '../store/tables.js';

/** Whose rules a run obeys when no tool has started it, as with the CLI and schedules. */
export function familyOf({ format }: Revision): RunRow['family'] {
  return format === 'graph' ? 'pm' : 'gc';
}
