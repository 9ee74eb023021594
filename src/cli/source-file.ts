import { readFileSync, statSync } from 'node:fs';
import type { z } from 'zod';
import { type Diagnostic, Diagnostics } from '../definitions/diagnostics.js';
import { decodeText, parseSource } from '../definitions/source.js';
import { limits, overLimit } from '../interpreter/limits.js';
import { Refusal } from '../service/refusal.js';

/** The text of a definition or a manifest. */
export function readSource(file: string): string {
  try {
    const stats = statSync(file, { throwIfNoEntry: false });
    if (!stats) throw new Error(`There is no file ${file}.`);
    if (stats.isDirectory()) throw new Error(`${file} is a folder.`);
    if (stats.size > limits.definitionBytes) throw new Error(overLimit(file, stats.size, limits.definitionBytes));
    return decodeText(readFileSync(file), file);
  } catch (error) {
    throw new Refusal('unreadable_file', (error as Error).message);
  }
}

export function faultyFile(file: string, diagnostics: Diagnostic[]): Refusal {
  return new Refusal('invalid_definition', `${file} is not valid.`, { diagnostics });
}

/** The data of a YAML or JSON file that fits the schema. */
export function readChecked<T>(file: string, schema: z.ZodType<T>): T {
  const parsed = parseSource({ text: readSource(file) });
  if (!('source' in parsed)) throw faultyFile(file, parsed.diagnostics);
  const diagnostics = new Diagnostics(parsed.source);
  const data = diagnostics.parse(schema, parsed.source.data);
  if (data === undefined) throw faultyFile(file, diagnostics.list);
  return data;
}

export function diagnosticLine(file: string, { line, column, severity, message, code }: Diagnostic): string {
  return `${file}:${line}:${column}: ${severity}: ${message} [${code}]`;
}

export function diagnosticsIn(error: unknown): Diagnostic[] {
  return (error instanceof Refusal && (error.extra.diagnostics as Diagnostic[] | undefined)) || [];
}

/** A bare word is always a name, so that a script or a folder that happens to share it is never taken for the workflow. */
export function isFile(target: string): boolean {
  return /\/|\.(ya?ml|json)$/i.test(target);
}
