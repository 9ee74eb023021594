import { StringDecoder } from 'node:string_decoder';
import type { Report, StreamName } from './protocol.js';

/** Most commands end sooner, and send all their output at once. */
const QUIET_START_MS = 100;
const BATCH_MS = 25;
const RELAY_LIMIT_BYTES = 8 * 1024 * 1024;

/** Sends a running command's output to the worker, in batches. */
export class OutputRelay {
  #waiting: { stream: StreamName; chunks: Buffer[] }[] = [];
  #bytes = 0;
  #timer: NodeJS.Timeout | undefined = setTimeout(() => this.#flush(), QUIET_START_MS);
  readonly #decoders = { stdout: new StringDecoder(), stderr: new StringDecoder() };

  constructor(
    private readonly id: number,
    private readonly report: (report: Report) => void,
  ) {}

  add(stream: StreamName, chunk: Buffer): void {
    if (this.#bytes > RELAY_LIMIT_BYTES) return;
    this.#bytes += chunk.length;
    const last = this.#waiting.at(-1);
    if (last?.stream === stream) last.chunks.push(chunk);
    else this.#waiting.push({ stream, chunks: [chunk] });
    this.#timer ??= setTimeout(() => this.#flush(), BATCH_MS);
  }

  end(): void {
    clearTimeout(this.#timer);
    this.#flush();
  }

  #flush(): void {
    this.#timer = undefined;
    const batch = this.#waiting.splice(0);
    for (const { stream, chunks } of batch) {
      this.report({ type: 'output', id: this.id, stream, text: this.#decoders[stream].write(Buffer.concat(chunks)) });
    }
    if (batch.length > 0 && this.#bytes > RELAY_LIMIT_BYTES) this.report({ type: 'muted', id: this.id });
  }
}
