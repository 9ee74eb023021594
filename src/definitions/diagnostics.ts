import { distance } from 'fastest-levenshtein';
import type { z } from 'zod';
import { asText, clip, type Json, preview } from '../interpreter/json.js';
import type { Place } from '../interpreter/plan.js';

export type Diagnostic = {
  severity: 'error' | 'warning';
  code: string;
  /** The cause, then the fix. */
  message: string;
  path: string;
  line: number;
  column: number;
};

export type DataPath = readonly (string | number)[];

export interface Positions {
  /** The place of the deepest part of the path that exists. */
  locate(path: DataPath, part: 'key' | 'value'): { line: number; column: number };
  /** How the number or boolean at the path was typed: `1.10` for 1.1. */
  typedText(path: DataPath): string | undefined;
}

/** For each severity. */
const maxReported = 100;

export function pathText(path: DataPath): string {
  const segments = path.map((segment) => (typeof segment === 'number' ? `[${segment}]` : `.${clip(segment, 100)}`));
  return segments.join('').replace(/^\./, '');
}

/** What other tools call our keys, arguments and actions, where no spelling leads from one to the other. */
const foreignNames = new Map(
  Object.entries({
    shell: ['run', 'command', 'script', 'bash'],
    each: ['foreach', 'for_each', 'for'],
    if: ['when', 'condition'],
    with: ['args', 'arguments', 'inputs', 'params'],
    params: ['inputs', 'args', 'arguments'],
    allowed: ['values'],
    run: ['start'],
    show: ['status', 'get', 'get_run'],
  }),
);

const fold = (text: string) => text.slice(0, 100).toLowerCase();

/** The valid name that was most likely meant, if any is near. */
export function nearestName(name: string, candidates: Iterable<string>): string | undefined {
  const typed = fold(name);
  const gapTo = (candidate: string) => {
    if (foreignNames.get(candidate)?.includes(typed)) return 0.75;
    const folded = fold(candidate);
    const head = folded.slice(0, typed.length);
    return Math.min(distance(typed, folded), typed.length > 4 ? distance(typed, head) + 0.5 : Infinity);
  };
  return [...candidates]
    .map((candidate) => ({ candidate, gap: gapTo(candidate) }))
    .filter(({ gap }) => gap < typed.length && gap <= Math.max(2, typed.length * 0.4))
    .sort((a, b) => a.gap - b.gap)[0]?.candidate;
}

/** A sentence that offers the nearest valid name, or lists the valid ones when none is near. */
export function didYouMean(name: string, candidates: Iterable<string>): string {
  const valid = [...candidates];
  if (valid.length === 0) return 'There are none.';
  const nearest = nearestName(name, valid);
  return nearest === undefined ? `Use one of: ${clip(valid.join(', '), 400)}.` : `Did you mean "${nearest}"?`;
}

/** Collects what is wrong with one file, and turns data paths into lines and columns. */
export class Diagnostics {
  private readonly found = { error: new Map<string, Diagnostic>(), warning: new Map<string, Diagnostic>() };
  /** Each hint searches every valid name. Once they are spent, there are errors enough. */
  private hintsLeft = maxReported;

  constructor(private readonly positions: Positions) {}

  get hasErrors(): boolean {
    return this.found.error.size > 0;
  }

  /** Errors first, each group in file order. */
  get list(): Diagnostic[] {
    const byPlace = (a: Diagnostic, b: Diagnostic) => a.line - b.line || a.column - b.column;
    return [this.found.error, this.found.warning].flatMap((group) => [...group.values()].sort(byPlace));
  }

  place(path: DataPath, part: 'key' | 'value' = 'value'): Place {
    return { path: pathText(path), ...this.positions.locate(path, part) };
  }

  error(path: DataPath, code: string, message: string, part: 'key' | 'value' = 'value'): void {
    this.add({ severity: 'error', code, message, ...this.place(path, part) });
  }

  warning(path: DataPath, code: string, message: string): void {
    this.add({ severity: 'warning', code, message, ...this.place(path) });
  }

  /** An error for a name that does not exist, with the nearest one that does. */
  unknown(path: DataPath, code: string, problem: string, name: string, valid: Iterable<string>): void {
    if (this.hintsLeft-- > 0) this.error(path, code, `${problem} ${didYouMean(name, valid)}`);
  }

  /** Where a value becomes text, refuses a number that would not read as it was typed: `1.10`, `007`. */
  requireTextAsTyped(path: DataPath, value: Json | undefined): void {
    const typed = this.positions.typedText(path);
    if (typed === undefined || typed === String(value)) return;
    this.error(path, 'unquoted_text', `${typed} would become the text "${value}". Quote it: "${typed}".`);
  }

  /** Checks the value at `base` against a schema. Gives undefined after reporting what does not fit. */
  parse<T>(schema: z.ZodType<T>, value: unknown, base: DataPath = []): T | undefined {
    // A finished issue no longer knows its schema, so the valid keys are noted while it is being made.
    const validKeys = new Map<string[], string[]>();
    const noteValidKeys: z.core.$ZodErrorMap = (issue) => {
      if (issue.code !== 'unrecognized_keys') return undefined;
      validKeys.set(issue.keys, Object.keys((issue.inst as z.ZodObject | undefined)?.shape ?? {}));
      return undefined;
    };
    try {
      const parsed = schema.safeParse(value, { reportInput: true, error: noteValidKeys });
      if (parsed.success) return parsed.data;
      for (const issue of parsed.error.issues) this.report(issue, base, validKeys);
    } catch (thrown) {
      // Zod spreads its issues into a call, which overflows the stack at about 100,000 of them.
      if (!(thrown instanceof RangeError)) throw thrown;
      this.error(base, 'invalid_value', 'Too many values are wrong to list them. Check the longest list or map.');
    }
    return undefined;
  }

  private add(diagnostic: Diagnostic): void {
    const group = this.found[diagnostic.severity];
    const message = clip(diagnostic.message, 1000);
    if (group.size < maxReported) group.set(`${diagnostic.path} ${message}`, { ...diagnostic, message });
  }

  private report(issue: z.core.$ZodIssue, base: DataPath, validKeys: Map<string[], string[]>): void {
    if (this.found.error.size >= maxReported) return;
    const path = [...base, ...(issue.path as (string | number)[])];
    const subject =
      path.length > 0 ? `"${pathText(path.slice(typeof path.at(-1) === 'number' ? -2 : -1))}"` : 'The file';
    const input = issue.input as Json | undefined;
    if (issue.code === 'unrecognized_keys') {
      for (const key of issue.keys.slice(0, maxReported)) {
        const hint = didYouMean(key, validKeys.get(issue.keys) ?? []);
        this.error([...path, key], 'unknown_key', `The key "${key}" is not allowed here. ${hint}`, 'key');
      }
    } else if (issue.code === 'invalid_key') {
      this.error(path, 'invalid_name', `The name ${subject} is not valid: ${issue.issues[0]?.message}.`, 'key');
    } else if (input === undefined) {
      this.error(path, 'missing_key', `${subject} is required. Add it.`, 'key');
    } else if (issue.code === 'invalid_type') {
      this.wrongType(path, subject, [issue.expected], input);
    } else if (issue.code === 'invalid_value') {
      this.wrongChoice(path, subject, issue.values, input);
    } else if (issue.code === 'invalid_union' && issue.discriminator && 'options' in issue) {
      const given = (input as Record<string, Json>)[issue.discriminator];
      this.wrongChoice(path, subject, issue.options ?? [], given);
    } else if (issue.code === 'invalid_union' && issue.errors.length > 0) {
      const typeOf = ([first]: z.core.$ZodIssue[]) =>
        first?.code === 'invalid_type' && first.path.length === 0 ? first.expected : undefined;
      const ofRightType = issue.errors.find((branch) => !typeOf(branch));
      if (ofRightType) for (const inner of ofRightType) this.report(inner, path, validKeys);
      else this.wrongType(path, subject, issue.errors.map(typeOf), input);
    } else {
      this.error(path, 'invalid_value', `${subject} is not valid: ${issue.message.replace(/\.$/, '')}.`);
    }
  }

  private wrongChoice(path: DataPath, subject: string, choices: readonly unknown[], given: Json | undefined): void {
    const valid = choices.map(String);
    if (given === undefined) {
      this.error(path, 'missing_key', `${subject} is required. Use one of: ${valid.join(', ')}.`);
      return;
    }
    this.unknown(path, 'invalid_value', `${subject} cannot be ${preview(given)}.`, asText(given), valid);
  }

  private wrongType(path: DataPath, subject: string, expected: (string | undefined)[], given: Json | undefined): void {
    const typed = this.positions.typedText(path);
    if (typed !== undefined && expected.includes('string')) {
      this.error(
        path,
        'unquoted_text',
        `${subject} must be text, but ${typed} reads as a ${typeof given}. Quote it: "${typed}".`,
      );
      return;
    }
    const wanted = [...new Set(expected.map((type = '') => typeWords[type] ?? `a ${type}`))].join(' or ');
    this.error(
      path,
      'wrong_type',
      `${subject} must be ${wanted}, but is ${given === null ? 'empty' : preview(given)}.`,
    );
  }
}

const typeWords: Record<string, string> = {
  string: 'text',
  int: 'a whole number',
  boolean: 'true or false',
  array: 'a list',
  object: 'a map',
  record: 'a map',
  null: 'null',
};
