import { randomUUID } from 'node:crypto';
import type { Json } from '../../interpreter/json.js';
import type { Assignment } from '../../store/agents/tables.js';
import type { EffectContext } from '../effect.js';

type Seals = NonNullable<Assignment['sealed']>;

/** Takes the sealed values of the step's arguments out of an assignment. Data cannot guess the placeholders. */
export function sealAssignment(assignment: Assignment, context: EffectContext): Assignment {
  if (context.sealed.length === 0) return assignment;
  const seals = context.sealed.map((node) => ({ placeholder: `{{sealed:${randomUUID()}}}`, node }));
  const text = new SealedText(seals, context);
  const { prompt, context: parts = [], details = {}, sealed = [] } = assignment;
  return { ...assignment, ...text.masked({ prompt, context: parts, details }), sealed: [...sealed, ...seals] };
}

/** A conversation is stored with placeholders for its secrets and callback URLs, which are filled in on the way out. */
export class SealedText {
  constructor(
    private readonly seals: Seals,
    private readonly context: EffectContext,
  ) {}

  /** For what comes back from a model or a tool, before it is stored. Keys are redacted too, so give it data alone. */
  stored<T extends Json>(value: T): T {
    return this.context.redact(this.masked(value));
  }

  masked<T extends Json>(value: T): T {
    return replaceAll(value, new Map(this.seals.map((seal) => [this.context.unseal(seal.node), seal.placeholder])));
  }

  forModel<T extends Json>(value: T): T {
    return this.filled(value, (seal) => (seal.hidden ? seal.placeholder : this.context.unseal(seal.node)));
  }

  forTool<T extends Json>(value: T): T {
    return this.filled(value, (seal) => this.context.unseal(seal.node));
  }

  redacted<T extends Json>(value: T): T {
    return this.filled(value, (seal) => (seal.hidden ? seal.placeholder : '[redacted]'));
  }

  private filled<T extends Json>(value: T, textOf: (seal: Seals[number]) => string): T {
    return replaceAll(value, new Map(this.seals.map((seal) => [seal.placeholder, textOf(seal)])));
  }
}

/** In one pass and longest first, so that no replacement is read again and a token does not break up its URL. */
function replaceAll<T extends Json>(value: T, replacements: Map<string, string>): T {
  const texts = [...replacements.keys()].filter(Boolean).sort((a, b) => b.length - a.length);
  if (texts.length === 0) return value;
  const pattern = new RegExp(texts.map(RegExp.escape).join('|'), 'g');
  return JSON.parse(JSON.stringify(value), (_, member) =>
    typeof member === 'string' ? member.replace(pattern, (found) => replacements.get(found) ?? found) : member,
  );
}
