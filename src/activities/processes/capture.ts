import { StringDecoder } from 'node:string_decoder';
import type { Captured } from './protocol.js';

/** Keeps the start or the end of a stream as bytes, so that a character split between chunks stays whole. */
export class Capture {
  bytes = 0;
  #chunks: Buffer[] = [];
  #heldBytes = 0;

  constructor(
    private readonly keeps: 'start' | 'end',
    private readonly limitBytes: number,
  ) {}

  get truncated(): boolean {
    return this.bytes > this.limitBytes;
  }

  add(chunk: Buffer): void {
    const isFull = this.keeps === 'start' && this.truncated;
    this.bytes += chunk.length;
    if (isFull) return;
    this.#chunks.push(chunk);
    this.#heldBytes += chunk.length;
    if (this.#heldBytes > 2 * this.limitBytes) {
      this.#chunks = [this.#kept()];
      this.#heldBytes = this.limitBytes;
    }
  }

  finish(): Captured {
    return { text: this.#text(), bytes: this.bytes, truncated: this.truncated };
  }

  #kept(): Buffer {
    const held = Buffer.concat(this.#chunks);
    return this.keeps === 'start' ? held.subarray(0, this.limitBytes) : held.subarray(-this.limitBytes);
  }

  /** A character that the cut goes through is dropped. */
  #text(): string {
    const kept = this.#kept();
    if (!this.truncated) return kept.toString();
    if (this.keeps === 'start') return new StringDecoder().write(kept);
    return kept.toString().replace(/^\uFFFD{1,3}/, '');
  }
}
