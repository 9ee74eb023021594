import { createHmac, timingSafeEqual } from 'node:crypto';

const prefix = 'hfcb_';
const macBytes = 18;
const runIdChars = 26;

export type WaitAddress = { runId: string; waitId: string };

/** A token is its wait's address with a signature, so it can be handed out before the wait opens and is never stored. */
export class CallbackTokens {
  constructor(
    private readonly key: string,
    private readonly publicUrl: () => string,
  ) {}

  token({ runId, waitId }: WaitAddress): string {
    const address = Buffer.from(runId + waitId);
    const mac = createHmac('sha256', this.key).update(address).digest().subarray(0, macBytes);
    return prefix + Buffer.concat([mac, address]).toString('base64url');
  }

  url(address: WaitAddress): string {
    return `${this.publicUrl()}/callbacks/${this.token(address)}`;
  }

  verify(token: string): WaitAddress | undefined {
    const text = Buffer.from(token.slice(prefix.length), 'base64url').subarray(macBytes).toString();
    const address = { runId: text.slice(0, runIdChars), waitId: text.slice(runIdChars) };
    const [given, expected] = [Buffer.from(token), Buffer.from(this.token(address))];
    return given.length === expected.length && timingSafeEqual(given, expected) ? address : undefined;
  }
}
