import { durationMs } from '../../interpreter/duration.js';
import { type Expr, literal } from '../../interpreter/expression.js';
import { clip, type Json, preview } from '../../interpreter/json.js';
import type { Check } from '../../interpreter/plan.js';
import { type CelBinding, type CelReference, compileCel } from '../cel-expression.js';
import type { DataPath, Diagnostics } from '../diagnostics.js';
import { solePlaceholder, type TemplateParser, templateExpr, textExpr, valueExpr } from '../template.js';
import { futileComparison } from './comparisons.js';
import { bindName, findWait, type Names, read } from './names.js';
import type { Position } from './outline.js';
import { splitPlaceholders } from './placeholders.js';

interface Use extends CelReference {
  at: Position;
  place: DataPath;
  inCondition: boolean;
}

/** What the compilation of one file shares. */
export interface Compilation extends Names {
  diagnostics: Diagnostics;
  /** Every name that an expression reads. */
  uses: Use[];
  /** How many expressions did not compile. */
  faults: number;
}

/** A hint searches every id, so a file full of faults is not read to its end. */
const maxFaults = 100;

const sealedForm = /^(?:secrets\.(\w+)|callbacks(?:\.(\w+)|\[["']([\w-]+)["']\])\.(url|token))$/;
const otherSyntax = /(?:\$\{|(?<!\$)\{\{) ?((?:params|steps|secrets|callbacks)\.[\w.]{1,100}) ?\}/;

/** Stands in for what could not be compiled, so that one fault gives one diagnostic. */
const faulty: Expr = { kind: 'cel', text: 'null', variables: {} };

/** Compiles the expressions at one position in a pipeline. */
export class Expressions {
  constructor(
    private readonly compilation: Compilation,
    private readonly at: Position,
    /** Only the fields of an effect may hold secrets and callback tokens. */
    private readonly allowsSealed = false,
  ) {}

  readonly parse: TemplateParser = (text, path) => {
    const { diagnostics } = this.compilation;
    const pieces = splitPlaceholders(text);
    if ('unclosed' in pieces) {
      const message = `The placeholder \`${clip(pieces.unclosed, 60)}\` is not closed. End it with "}}", and pair its quotes and braces. For the text "\${{" itself, write \${{ '\${{' }}.`;
      diagnostics.error(path, 'invalid_expression', message);
      return [faulty];
    }
    return pieces.map((piece) => {
      if ('cel' in piece) return this.sealed(piece.cel, path) ?? this.cel(piece.cel, path, this.binder(path, false));
      const name = otherSyntax.exec(piece.text)?.[1];
      const message = `${name} would stay plain text here. To put its value in, write \${{ ${name} }}. To keep the text, make it a string inside a placeholder: \${{ '...' }}.`;
      if (name) diagnostics.error(path, 'not_a_placeholder', message);
      return piece.text;
    });
  };

  value(value: Json, path: DataPath): Expr {
    return valueExpr(value, path, this.parse);
  }

  text(text: string, path: DataPath): Expr {
    return textExpr(this.parse(text, path));
  }

  /** A field that is written out as a map or a list, or else as one placeholder that gives it. */
  collection(value: Json, path: DataPath, kind: 'map' | 'list'): Expr {
    if (typeof value !== 'string') return this.value(value, path);
    const expr = solePlaceholder(this.parse(value, path));
    if (expr?.kind === 'cel') return expr;
    const message = `"${path.at(-1)}" must be a ${kind}, or one placeholder that gives a ${kind}.`;
    this.compilation.diagnostics.error(path, 'wrong_type', message);
    return faulty;
  }

  duration(value: string | number, path: DataPath): Expr {
    const expr = typeof value === 'string' ? templateExpr(this.parse(value, path)) : literal(value);
    if (expr.kind === 'literal') this.fixedDurationMs(expr.value, path);
    return expr;
  }

  fixedDurationMs(value: Json, path: DataPath): number {
    const ms = durationMs(value);
    const message = `${preview(value)} is not a duration. Write seconds, or one number with a unit: 500ms, 30s, 90m, 2h, 7d.`;
    if (ms === undefined) this.compilation.diagnostics.error(path, 'invalid_duration', message);
    return ms ?? 0;
  }

  condition(value: string | boolean, path: DataPath): Check[] {
    return [{ kind: 'test', test: this.bareOrWrapped(String(value), path, this.binder(path, true)) }];
  }

  items(value: string | Json[], path: DataPath): Expr {
    return Array.isArray(value) ? this.value(value, path) : this.bareOrWrapped(value, path, this.binder(path, false));
  }

  payloadTest(value: string | boolean, path: DataPath): Expr {
    return this.bareOrWrapped(String(value), path, ({ path: [name] }) =>
      name === 'payload'
        ? { value: read({ root: 'raw' }, [], null), depth: 1 }
        : { problem: `"when" can read only "payload", not "${name}". Test anything else in a later step.` },
    );
  }

  private bareOrWrapped(text: string, path: DataPath, bind: (reference: CelReference) => CelBinding): Expr {
    const pieces = splitPlaceholders(text);
    if ('unclosed' in pieces || pieces.length === 1) return this.cel(text.trim(), path, bind);
    const [first, second] = pieces.filter((piece) => 'cel' in piece || piece.text.trim() !== '');
    if (first && 'cel' in first && !second) return this.cel(first.cel, path, bind);
    const message = `"${path.at(-1)}" is one expression, not text with placeholders in it. Leave out "\${{" and "}}", or put them around all of it.`;
    this.compilation.diagnostics.error(path, 'invalid_expression', message);
    return faulty;
  }

  private binder(place: DataPath, inCondition: boolean): (reference: CelReference) => CelBinding {
    return (reference) => {
      this.compilation.uses.push({ ...reference, at: this.at, place, inCondition });
      const binding = bindName(reference.path, this.at, this.compilation);
      const problem = 'value' in binding && futileComparison(reference, this.compilation);
      return problem ? { problem, code: 'never_matches' } : binding;
    };
  }

  private cel(text: string, path: DataPath, bind: (reference: CelReference) => CelBinding): Expr {
    if (this.compilation.faults >= maxFaults) return faulty;
    const compiled = compileCel(text, bind);
    if ('expr' in compiled) return compiled.expr;
    this.compilation.faults += 1;
    this.compilation.diagnostics.error(path, compiled.code, compiled.problem);
    return faulty;
  }

  private sealed(text: string, path: DataPath): Expr | undefined {
    const { diagnostics, outline } = this.compilation;
    const [matched, secret, dotted, bracketed, field] = sealedForm.exec(text) ?? [];
    if (!matched) return undefined;
    if (!this.allowsSealed) {
      const message = `${text} is sealed, and this field is stored with the run. Use it in the shell, http, tool, prompt or dispatch step that needs it.`;
      diagnostics.error(path, 'sealed_value', message);
      return faulty;
    }
    if (secret) return { kind: 'secret', name: secret };
    if (this.compilation.faults >= maxFaults) return faulty;
    const wait = findWait(dotted ?? bracketed, this.at, outline);
    if (!('problem' in wait)) return { kind: 'callback', wait: wait.id, field: field === 'url' ? 'url' : 'token' };
    this.compilation.faults += 1;
    diagnostics.error(path, 'unknown_reference', wait.problem);
    return faulty;
  }
}
