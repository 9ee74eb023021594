import type { Expr } from './expression.js';
import type { StepError } from './failure.js';
import type { Json, JsonObject } from './json.js';

/** The arguments that compilers give each effect. Values come from expressions, so each effect checks its own. */
export interface EffectArgs {
  command: {
    /** Text for `/bin/sh`. Run-time data is never part of it: it refers to `values` as shell variables. */
    command: string;
    /** By shell variable name, `HOLDFAST_VALUE_<n>`. A name that the text uses may be absent, and reads as empty. */
    values?: JsonObject;
    env?: JsonObject;
    cwd?: string;
    sourceSessionUlid?: string;
    stdin?: Json;
    okCodes?: number[];
    /**
     * `envelope` is `{status, ok, exitCode, signal, stdout, stderr, durationMs, cwd, stdoutBytes, stderrBytes,
     * stdoutTruncated, stderrTruncated}`. `status` is the same for a step that never reads `stdout`, which may then
     * be cut. The others read standard output, and put `{exit_code, stderr}` in `meta`.
     */
    gives: 'envelope' | 'status' | 'text' | 'json' | 'lines';
  };
  /** Gives `{status, headers, body}`. */
  http: { url: string; method?: string; query?: JsonObject; headers?: JsonObject; json?: Json; body?: string };
  /** A built-in tool, or a tool of a configured MCP connection. `id` is `tool` or `connection.tool`. */
  tool: {
    id: string;
    /** Sent as the argument `action`. Absent where the inputs are sent alone. */
    action?: string;
    inputs: JsonObject;
    /** Added to the inputs where the tool's schema requires them and the author left them out. */
    defaults?: JsonObject;
  };
  /** Gives `{data}`. */
  userTool: {
    pin: { id: string; action: string; revision: string; contentHash: string; inputSchema: Json; outputSchema: Json };
    inputs: JsonObject;
    cwd?: string;
  };
  /** One model call. Gives text, or the object checked against `schema`. */
  prompt: { prompt: string; model?: string; system?: string; schema?: JsonObject };
  /** One bounded Agent run. Gives text, or the object checked against `schema`. */
  dispatch: { agent: string; task: string; schema?: JsonObject; cwd?: string; session?: string };
  /** A `session` or `review` step: the fields of its block, with what the step expects of the turn. */
  session: { request: JsonObject; expected?: string[]; gates?: JsonObject[]; detached?: boolean };
  /** Waits for a detached turn. */
  sessionJoin: { sessionUlid: string; turnClientRequestId: string; expected: string[] };
}

/** These often end within milliseconds, so they try the quick lane. All others are ordinary activities. */
export const quickEffects: readonly string[] = ['command', 'http', 'tool', 'userTool'];

export interface EffectRequest {
  /** Names this execution within the run. The journal holds one claim for each. */
  ref: string;
  stepKey: string;
  path: string;
  attempt: number;
  /** The step's attempt, as the store knows it. An attempt of several turns has several requests. */
  attemptRef: string;
  /** What an operator reads in Temporal Web. */
  summary: string;
  effect: string;
  /** Holds only literals and sealed nodes. */
  args: Expr;
  /** The same for every retry of the step. */
  idempotencyKey: string;
  /** Absent where the author has not said, and the effect decides by its method or its tool's hints. */
  repeatSafe?: boolean;
  timeoutMs?: number;
  /** How the pause before this turn ended, where a delivery or a decision ended it. */
  resumedWith?: JsonObject;
}

export type EffectResult =
  | { status: 'succeeded'; value: Json; meta?: JsonObject; evidence?: JsonObject }
  /** `value` is what there was of the result, such as a command's output so far. */
  | { status: 'failed'; error: StepError; value?: Json; meta?: JsonObject }
  | NextTurn;

/** The step is not done: after the pause, if any, it runs `effect`. This is how a conversation advances durably. */
export interface NextTurn {
  status: 'continues';
  effect: string;
  args: JsonObject;
  summary: string;
  repeatSafe: boolean;
  pause?: {
    /** Epoch milliseconds. With a `wait`, whichever comes first ends the pause. */
    until?: number;
    /** With `gate` an operator decides, as at a human gate. Without it, the step's own callback URL is open. */
    wait?: { outcomes: string[]; gate?: JsonObject };
  };
}
