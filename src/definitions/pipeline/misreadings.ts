import { clip, type Json, readPath } from '../../interpreter/json.js';
import type { DataPath, Diagnostics } from '../diagnostics.js';
import type { ParsedSource } from '../source.js';
import type { Outline } from './outline.js';
import { splitPlaceholders } from './placeholders.js';

/* Valid YAML that would run, but most likely not as its author meant. */

/** Gives the cause and the fix, or nothing. */
type Misreading = (value: Json, path: DataPath, source: ParsedSource) => string | undefined;

/** `prompt: Fix issue #12` */
const cutByComment: Misreading = (value, path, source) => {
  const comment = (typeof value === 'string' || value === null) && source.tightComment(path);
  if (!comment) return undefined;
  return `YAML drops "${clip(comment, 60)}" as a comment. Quote the whole value to keep it. If it is a comment, put a space after the "#".`;
};

/** `each: [3.9, 3.10]` */
const respeltNumber: Misreading = (value, path, source) => {
  const typed = typeof value === 'number' && source.typedText(path);
  if (!typed || typed === String(value)) return undefined;
  return `${typed} would become ${value}. Quote it to keep the text: "${typed}". For the number, write ${value}.`;
};

/** `set: >` above one placeholder, which the block's last line break turns into text. */
const placeholderInBlock: Misreading = (value, path, source) => {
  if (typeof value !== 'string' || !source.isBlock(path)) return undefined;
  const pieces = splitPlaceholders(value);
  const [before, , after, more] = 'unclosed' in pieces ? [] : pieces.map((piece) => 'text' in piece && piece.text);
  if (before !== '' || after !== '\n' || more !== undefined) return undefined;
  return 'This block ends with a line break, so its placeholder does not stand alone and would become text. Start the block with ">-" or "|-". For text and a line break, write "${{ ... }}\\n".';
};

/** A command copied from a web page. After a quote on its line, or in a here-document, such a character may be text. */
const typographyInCommand: Misreading = (value) => {
  const found = typeof value === 'string' && !value.includes('<<') && /^[^'"#\n]*?([\u00a0“‘])/m.exec(value)?.[1];
  if (!found) return undefined;
  const what = found === '\u00a0' ? 'no-break space' : 'curly quote';
  return `The command holds a ${what}, which the shell takes for a letter. Use a plain one, or put the text in plain quotes.`;
};

const ofValues = [cutByComment, placeholderInBlock];

/** By the field of a step. Numbers are checked only where later steps may put them in text. */
const misreadings: Record<string, Misreading[]> = {
  shell: [...ofValues, typographyInCommand],
  stdin: [cutByComment],
  env: [cutByComment],
  http: ofValues,
  with: ofValues,
  prompt: [cutByComment],
  system: [cutByComment],
  task: [cutByComment],
  approve: [cutByComment],
  halt: [cutByComment],
  fail: [cutByComment],
  set: [...ofValues, respeltNumber],
  each: [cutByComment, respeltNumber],
};

export function refuseMisreadings(source: ParsedSource, outline: Outline, diagnostics: Diagnostics): void {
  function visit(path: DataPath, checks: Misreading[], value = readPath(source.data, path)): void {
    if (value === undefined) return;
    if (typeof value === 'object' && value !== null) {
      const members = Array.isArray(value) ? value.entries() : Object.entries(value);
      for (const [key, member] of members) visit([...path, key], checks, member);
      return;
    }
    for (const check of checks) {
      const message = check(value, path, source);
      if (message) diagnostics.error(path, 'ambiguous_yaml', message);
    }
  }
  for (const { path } of outline.byId.values()) {
    for (const [field, checks] of Object.entries(misreadings)) visit([...path, field], checks);
  }
  visit(['result'], ofValues);
}
