import { limits } from '../interpreter/limits.js';

/** Stands for a placeholder in the text that is scanned. */
export const hole = '\0';

/** The body of an unquoted here-document expands variables as double quotes do. */
export type Quoting = 'bare' | 'double' | 'single' | 'comment';

/** Its message completes "A value cannot reach the shell unchanged ...". */
export class UnsafePlace extends Error {}

interface HereDocument {
  delimiter: string;
  quoted: boolean;
  stripsTabs: boolean;
}

const wordEnds = ' \t\n;&|()<>';
const commandLeaders = new Set(['if', 'then', 'elif', 'else', 'while', 'until', 'do', '{', '}', '!', 'fi', 'done']);

/** How the POSIX shell would read the place of each hole, in order. Throws where no quoting keeps a value intact. */
export function quotingOfHoles(text: string): Quoting[] {
  const scanner = new ShellScanner(text);
  scanner.commands(false);
  return scanner.quotings;
}

class ShellScanner {
  readonly quotings: Quoting[] = [];
  private at = 0;
  private depth = 0;

  constructor(private readonly text: string) {}

  /** Tracks `case`, since a pattern's ")" does not close a command substitution. */
  commands(inSubstitution: boolean): void {
    const open: ('group' | 'subject' | 'in' | 'patterns' | 'arm')[] = [];
    const become = (state: (typeof open)[number]) => open.splice(-1, 1, state);
    const hereDocuments: HereDocument[] = [];
    let startsCommand = true;
    while (this.at < this.text.length) {
      const state = open.at(-1);
      if (this.take(' ') || this.take('\t') || this.take('\\\n')) continue;
      if (this.take('#')) {
        for (const char of this.restOfLine()) if (char === hole) this.quotings.push('comment');
      } else if (this.take('\n')) {
        for (const document of hereDocuments.splice(0)) this.hereDocumentBody(document);
        startsCommand = true;
      } else if (this.take('<<<')) {
        startsCommand = false;
      } else if (this.take('<<')) {
        hereDocuments.push(this.hereDocumentHead());
      } else if (this.take('<') || this.take('>')) {
        this.take('&');
        startsCommand = false;
      } else if (this.take(';;') || this.take(';&')) {
        if (state === 'arm') become('patterns');
        startsCommand = true;
      } else if (this.take(';') || this.take('&') || this.take('|')) {
        startsCommand = state !== 'patterns';
      } else if (state !== 'patterns' && this.take('((')) {
        this.refusingHoles('inside arithmetic', () => this.bracketed('(', ')', 2));
      } else if (this.take('(')) {
        if (state !== 'patterns') open.push('group');
        startsCommand = state !== 'patterns';
      } else if (this.take(')')) {
        if (state === 'patterns') become('arm');
        else if (open.pop() === undefined && inSubstitution) return;
        startsCommand = true;
      } else {
        const word = this.word();
        if (state === 'subject') become('in');
        else if (state === 'in') become('patterns');
        else if (startsCommand && word === 'esac' && state !== 'group') open.pop();
        else if (startsCommand && word === 'case' && state !== 'patterns') open.push('subject');
        const leads: boolean = word === 'esac' || (state !== 'patterns' && commandLeaders.has(word));
        startsCommand = state === 'in' || (startsCommand && leads);
      }
    }
    if (inSubstitution) throw new UnsafePlace('while a "$(" is never closed');
  }

  private take(token: string): boolean {
    const found = this.text.startsWith(token, this.at);
    if (found) this.at += token.length;
    return found;
  }

  private restOfLine(): string {
    const start = this.at;
    const end = this.text.indexOf('\n', start);
    this.at = end < 0 ? this.text.length : end;
    return this.text.slice(start, this.at);
  }

  private word(): string {
    const start = this.at;
    while (this.at < this.text.length && !wordEnds.includes(this.text.charAt(this.at))) this.piece('bare');
    return this.text.slice(start, this.at).replaceAll('\\\n', '');
  }

  /** One character, or the whole construct that it opens. */
  private piece(quoting: 'bare' | 'double'): void {
    const char = this.text[this.at++];
    if (char === hole) this.quotings.push(quoting);
    else if (char === '\\') this.escaped();
    else if (char === '$') this.expansion(quoting);
    else if (char === '`') this.refusingHoles('inside backticks', () => this.until('`', () => this.plain(true)));
    else if (quoting === 'bare' && char === '"') this.until('"', () => this.piece('double'));
    else if (quoting === 'bare' && char === "'") this.until("'", () => this.plain(false));
  }

  private escaped(): void {
    if (this.text[this.at++] === hole) throw new UnsafePlace('right after a backslash');
  }

  private plain(honoursBackslash: boolean): void {
    const char = this.text[this.at++];
    if (char === hole) this.quotings.push('single');
    else if (char === '\\' && honoursBackslash) this.escaped();
  }

  private until(closer: string, step: () => void): void {
    while (!this.take(closer)) {
      if (this.at >= this.text.length) throw new UnsafePlace(`while a closing ${closer} is missing`);
      step();
    }
  }

  private bracketed(opener: string, closer: string, unclosed: number): void {
    let left = unclosed;
    while (left > 0) {
      this.until(closer, () => (this.take(opener) ? left++ : this.piece('bare')));
      left--;
    }
  }

  private refusingHoles(place: string, scan: () => void): void {
    const before = this.quotings.length;
    scan();
    if (this.quotings.length > before) throw new UnsafePlace(place);
  }

  private expansion(quoting: 'bare' | 'double'): void {
    while (this.take('\\\n'));
    if (this.take(hole)) throw new UnsafePlace('right after a "$"');
    if (++this.depth > limits.definitionNesting) throw new UnsafePlace('in expansions nested this deeply');
    if (this.take('((')) this.refusingHoles('inside arithmetic', () => this.bracketed('(', ')', 2));
    else if (this.take('[')) this.refusingHoles('inside arithmetic', () => this.bracketed('[', ']', 1));
    else if (this.take('(')) this.commands(true);
    else if (this.take('{')) this.refusingHoles('inside a shell "${...}"', () => this.parameter(quoting));
    else if (quoting === 'bare' && this.take("'")) this.dollarQuoted();
    else this.take('$');
    this.depth--;
  }

  /** Within double quotes, a single quote is special only in the pattern of `${name#pattern}` or `${name%pattern}`. */
  private parameter(quoting: 'bare' | 'double'): void {
    const trimsPattern = /\w+[#%]/y;
    trimsPattern.lastIndex = this.at;
    const inner = trimsPattern.test(this.text) ? 'bare' : quoting;
    this.until('}', () => this.piece(this.text[this.at] === '"' ? 'bare' : inner));
  }

  /** Shells disagree on whether `\'` ends `$'...'`, and so on the quoting of all that follows it. */
  private dollarQuoted(): void {
    const start = this.at;
    this.refusingHoles("inside $'...'", () => this.until("'", () => this.plain(true)));
    const endsElsewhere = this.text.indexOf("'", start) < this.at - 1;
    if (endsElsewhere && this.text.includes(hole, this.at)) throw new UnsafePlace("after a $'...' that holds \\'");
  }

  private hereDocumentHead(): HereDocument {
    const stripsTabs = this.take('-');
    while (this.take(' ') || this.take('\t'));
    const word = this.word();
    if (word.includes(hole)) throw new UnsafePlace("in a here-document's delimiter");
    const delimiter = word.replace(/'([^']*)'|"([^"]*)"|\\(.)/g, '$1$2$3');
    return { delimiter, quoted: delimiter !== word, stripsTabs };
  }

  private hereDocumentBody({ delimiter, quoted, stripsTabs }: HereDocument): void {
    while (this.at < this.text.length) {
      const start = this.at;
      const line = this.restOfLine();
      const isLast = (stripsTabs ? line.replace(/^\t+/, '') : line) === delimiter;
      if (quoted && line.includes(hole)) throw new UnsafePlace('inside a quoted here-document');
      if (!isLast && !quoted) {
        this.at = start;
        while (this.at < this.text.length && this.text[this.at] !== '\n') this.piece('double');
      }
      this.take('\n');
      if (isLast) return;
    }
  }
}
