import { CUT_AFTER, CUT_BEFORE } from '../redaction.js';
import type { StreamName } from './protocol.js';

const LONGEST_LINE_CHARS = 64 * 1024;

/** Passes output on in whole lines or with its cuts marked, so that each piece can be redacted by itself. */
export class LineLog {
  readonly #unfinished = { stdout: '', stderr: '' };

  constructor(private readonly log: (text: string) => void) {}

  add(stream: StreamName, text: string): void {
    const end = Math.max(text.lastIndexOf('\n'), text.lastIndexOf('\r')) + 1;
    if (end > 0) {
      this.log(this.#unfinished[stream] + text.slice(0, end));
      this.#unfinished[stream] = '';
    }
    this.#unfinished[stream] += text.slice(end);
    if (this.#unfinished[stream].length > LONGEST_LINE_CHARS) {
      this.log(`${this.#unfinished[stream]}${CUT_AFTER}\n`);
      this.#unfinished[stream] = CUT_BEFORE;
    }
  }

  end(): void {
    this.#flush('\n');
  }

  mute(): void {
    this.#flush(`${CUT_AFTER}\n`);
    this.log('(Too much output: the rest is not shown here.)\n');
  }

  #flush(ending: string): void {
    for (const stream of ['stdout', 'stderr'] as const) {
      if (this.#unfinished[stream] !== '') this.log(this.#unfinished[stream] + ending);
      this.#unfinished[stream] = '';
    }
  }
}
