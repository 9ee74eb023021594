import type { EffectRequest, EffectResult } from './effect.js';
import type { StepError } from './failure.js';
import type { Json, JsonObject } from './json.js';
import type { ChildTarget } from './plan.js';
import type { Outcome, Retry, RunError, RunOptions, RunStatus, Timer } from './state.js';

/** What the interpreter is told. */
export type RunEvent =
  | { type: 'proceed' }
  | { type: 'effect'; ref: string; result: EffectResult }
  | { type: 'timer'; id: string }
  | { type: 'message'; seq: number; message: Message };

/** What reaches a run through the store, in order and once. */
export type Message =
  | WaitMessage
  | ChildMessage
  | Retry
  | { type: 'cancel'; reason: string; force?: boolean }
  | { type: 'advance' }
  /** The running effect `ref` has opened a gate of its own. */
  | { type: 'asking'; ref: string; waitId: string };

export type Delivery = { outcome: string; payload: Json; by?: string; comment?: string; questions?: Json };

/** With neither a delivery nor an error, the wait was closed as the run asked. */
export type WaitMessage = { type: 'wait'; waitId: string; round: string; delivery?: Delivery; error?: StepError };

export type ChildMessage = {
  type: 'child';
  childRef: string;
  runId: string;
  /** How many times the child has stopped. Zero with an outcome means that it could not start. */
  stop: number;
  /** Absent when a detached child has started. */
  outcome?: Outcome;
  /** Its `finally` has run, or that of a child that stopped it. */
  cleanedUp?: boolean;
};

/** What the interpreter asks for. */
export type Command =
  | { type: 'runEffect'; request: EffectRequest }
  | { type: 'setTimer'; id: string; timer: Timer }
  | { type: 'clearTimer'; id: string }
  | Change;

/** A command that the store carries out. Each may be repeated without harm. */
export type Change =
  | { type: 'attempt'; attempt: Attempt }
  | OpenWait
  | CloseWait
  /** The wait will open again, so a delivery that comes first is kept. */
  | { type: 'expectWait'; waitId: string }
  | { type: 'stopEffect'; ref: string }
  | StartChild
  | { type: 'cancelChild'; childRef: string; reason: string; force?: boolean };

export type StepPlace = { stepKey: string; path: string; attemptRef: string };

export type OpenWait = StepPlace & {
  type: 'openWait';
  waitId: string;
  /** Names this opening within the run. Each opening of a wait takes a delivery of its own. */
  round: string;
  outcomes: string[];
  authorizedHandles?: Json;
  gate?: JsonObject;
  /** It may open again, so a delivery between two rounds is kept. */
  recurs?: boolean;
};

export type CloseWait = StepPlace & {
  type: 'closeWait';
  waitId: string;
  round: string;
  as: 'timed_out' | 'cancelled' | 'skipped';
};

export type StartChild = StepPlace & {
  type: 'startChild';
  childRef: string;
  target: ChildTarget;
  inputs: JsonObject;
  options: RunOptions;
  /** The same for a child that takes this one's place when its caller starts over. */
  keyPrefix: string;
  detached?: boolean;
  item?: { index: number; value: Json };
  /** Retries the child, if it still stands at this stop. */
  retryStop?: number;
};

export type AttemptStatus =
  'running' | 'waiting' | 'completed' | 'skipped' | 'blocked' | 'halted' | 'failed' | 'cancelled';

/** Reported when an attempt starts and when it ends. Only the first report has `input`. */
export type Attempt = StepPlace & {
  name: string;
  kind: string;
  attempt: number;
  status: AttemptStatus;
  startedAt: number;
  endedAt?: number;
  input?: Json;
  output?: Json;
  error?: RunError;
  meta?: JsonObject;
  evidence?: JsonObject;
};

export type WaitingOn = {
  stepKey: string;
  path: string;
  kind: 'callback' | 'gate' | 'child' | 'sleep' | 'retry';
  until?: number;
};

export type LoopProgress = {
  sourceStepKey: string;
  targetStepKey: string;
  currentPass: number;
  maxPasses: number;
  completedLoopBacks: number;
  lastRoute: string | null;
};

/** Where a run stands. It is small, the output aside. */
export type RunSummary = Omit<Outcome, 'status'> & {
  status: RunStatus;
  currentStep?: string;
  waitingOn: WaitingOn[];
  loops: LoopProgress[];
  paused?: boolean;
  stops: number;
  /** What the ids of the waits to come end in. */
  era: string;
  /** `finally` has run, so what the body built may be gone. */
  cleanedUp?: boolean;
  /** A child is among what stopped the run. `cleaned_up` if the `finally` of one has run. */
  stoppedByChild?: 'open' | 'cleaned_up';
};
