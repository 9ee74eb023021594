import { clip, type Json, readPath } from '../../interpreter/json.js';
import type { DataPath, Diagnostics } from '../diagnostics.js';
import type { ParsedSource } from '../source.js';

const fieldsWithText = ['inputs', 'session', 'review', 'humanGate'];

/** `prompt: Fix issue #12` loses its end. It is only a warning, since such a file is valid for Valdr. */
export function warnOfCutText(source: ParsedSource, stepPath: DataPath, diagnostics: Diagnostics): void {
  function visit(path: DataPath, value: Json | undefined): void {
    const comment = typeof value === 'string' && source.tightComment(path);
    if (comment) {
      const message = `YAML drops "${clip(comment, 60)}" as a comment. Quote the whole value to keep it, or put a space after the "#".`;
      diagnostics.warning(path, 'ambiguous_yaml', message);
    } else if (typeof value === 'object' && value !== null) {
      for (const [key, member] of Array.isArray(value) ? value.entries() : Object.entries(value))
        visit([...path, key], member);
    }
  }
  for (const field of fieldsWithText) visit([...stepPath, field], readPath(source.data, [...stepPath, field]));
}
