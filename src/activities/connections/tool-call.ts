import { StepFailure } from '../../interpreter/failure.js';
import type { Json, JsonObject } from '../../interpreter/json.js';

export interface ToolDescription {
  name: string;
  description: string;
  inputSchema: JsonObject;
  annotations: { readOnlyHint?: boolean; idempotentHint?: boolean };
}

export interface ToolCall {
  tool: string;
  inputs: JsonObject;
  idempotencyKey: string;
  signal: AbortSignal;
}

export interface ToolResult {
  isError: boolean;
  /** The structured result, else the text parsed as JSON, else the text. With no text at all, the content blocks. */
  value: Json;
  text: string;
}

/** The server refused the request unread, because it no longer knows the session. */
export class SessionExpired extends StepFailure {
  constructor(message: string) {
    super('connection_failed', message);
  }
}

export function isRepeatSafeTool({ annotations }: ToolDescription): boolean {
  return annotations.readOnlyHint === true || annotations.idempotentHint === true;
}
