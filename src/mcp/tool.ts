import type { Caller } from '../service/access.js';

export interface CallContext {
  caller: Caller;
  /** Aborted when the caller goes away. */
  signal: AbortSignal;
  /** Present when the caller asked for progress notifications. */
  progress?: (message: string) => void;
  /** Present when the transport cuts a larger reply down. */
  replyLimitBytes?: number;
}

/** A failed call is `{ok: false, error: {code, message}}`. */
export type Reply = { ok: boolean } & Record<string, unknown>;

/** A tool as any transport serves it. */
export interface Tool {
  name: string;
  description: string;
  inputSchema: { type: 'object' } & Record<string, unknown>;
  readOnly?: true;
  /** Never throws: a refusal or a fault is a reply with `ok: false`. */
  call(args: unknown, context: CallContext): Promise<Reply>;
  /** The call that reads in pages the value at `path` of `reply`, for when that value is too large to send over MCP. */
  pageHint?(reply: Reply, path: readonly (string | number)[]): Record<string, unknown> | undefined;
}
