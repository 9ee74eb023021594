import type { EffectRequest } from './effect.js';
import type { Expr } from './expression.js';
import type { StepError } from './failure.js';
import type { Json, JsonObject } from './json.js';

const stoppedStatuses = ['blocked', 'halted', 'failed', 'completed', 'cancelled'] as const;
export type StoppedStatus = (typeof stoppedStatuses)[number];
export type RunStatus = 'pending' | 'running' | 'waiting' | StoppedStatus;

/** Nothing happens in a stopped run until somebody retries or cancels it. */
export function isStopped(status: RunStatus): status is StoppedStatus {
  return stoppedStatuses.some((stopped) => stopped === status);
}

/** An ended run has no open Temporal execution. */
export function isEnded(status: RunStatus): boolean {
  return status === 'failed' || status === 'completed' || status === 'cancelled';
}

export function isRetryable(status: RunStatus): boolean {
  return status === 'blocked' || status === 'halted' || status === 'failed';
}

/** The contracts have no `halted`: a halted run or step reads as blocked. */
export function shownStatus<Status extends string>(status: Status): Exclude<Status, 'halted'> | 'blocked' {
  return status === 'halted' ? 'blocked' : (status as Exclude<Status, 'halted'>);
}

export type RunError = StepError & {
  /** The step where the error arose, however many steps enclose it. */
  stepKey?: string;
  path?: string;
  attemptRef?: string;
  halts?: true;
};

export type Outcome = {
  status: StoppedStatus;
  output?: Json;
  error?: RunError;
  /** The step of the body that gave its result, or else its last step. */
  lastStep?: string;
};

export type RunFacts = {
  id: string;
  rootId: string;
  taskKey?: string;
  projectKey?: string;
  contextRef?: string;
  actor: string;
  startedAt: number;
  dir: string;
};

export type RunOptions = {
  timeoutMs?: number;
  /** By step id. A key `step.inner` goes to the child run of `step`. */
  mocks?: JsonObject;
  mockOnly?: boolean;
  /** The run pauses after starting this many steps. */
  maxTransitions?: number;
  /** Takes the place of the run's id in idempotency keys. */
  keyPrefix?: string;
};

/** All that is known of a run. It is JSON, so continuing as new and retrying both mean starting from it. */
export interface RunState {
  format: 1;
  run: RunFacts;
  inputs: JsonObject;
  options: RunOptions;
  /** By key. The frames of finished items and passes are dropped, so that the state stays small. */
  frames: Record<string, Frame>;
  agenda: Task[];
  // These four are what the run waits for, each with the key of the frame to tell.
  /** `asks` is the gate that a running effect has opened, and waits at. */
  effects: Record<string, { key: string; request: EffectRequest; asks?: string }>;
  timers: Record<string, Timer>;
  waits: Record<string, { key: string; kind: 'callback' | 'gate' }>;
  children: Record<string, { key: string }>;
  /** By the id of the check step that closes the corridor. */
  loops: Record<string, LoopState>;
  mockUses: Record<string, number>;
  counts: { steps: number; resultBytes: number; stops: number; halts: number; rewinds: number; cleanUps: number };
  transitionsLeft?: number;
  /** The sequence number of the last message applied. */
  lastMessage: number;
  currentStep?: string;
  cancelled?: RunError;
  /** A cancel was forced, perhaps before `finally` began. */
  skipsFinally?: true;
  /** A retry that arrived before the stop that it answers, which happens when Temporal repeats a workflow task. */
  earlyRetry?: Retry;
  /** How the body ended. Set while `finally` runs and after it. */
  ending?: Outcome;
  outcome?: Outcome;
}

export type Retry = {
  type: 'retry';
  /** Which of the run's stops this answers. */
  stop: number;
  /** Repeats only this step of the body, where several stopped. */
  stepKey?: string;
  /** Repeats the body from this step, completed or not, with fresh idempotency keys and tokens. */
  fromStep?: string;
  /** Stands in for the arguments and timeout of `stepKey`, for one attempt. */
  override?: Override;
  /** Waits for stopped children again, and retries nothing: the child that matters has its own retry. */
  leaveChildren?: boolean;
};

export type Override = { args: Expr; timeout?: Expr };

export type Task = { do: 'begin'; key: string } | { do: 'interrupt'; key: string; stop: Stop };

export type Stop = {
  error: RunError;
  /** The step is being abandoned, so its own retry and failure policy do not apply. */
  fromAbove: boolean;
};

export type Timer = { key: string; purpose: 'timeout' | 'retry' | 'sleep'; at: number; summary: string };

type LoopState = {
  pass: number;
  previous: { outputs: Json; sourceStepRunUlid: string } | null;
  lastRoute?: 'matched' | 'loop_back' | 'exhausted';
};

/** One step, at one place in the run. */
export interface Frame {
  key: string;
  stepId: string;
  parent?: string;
  /** The items and passes that enclose it, such as `deploy[3].`. */
  scope: string;
  path: string;
  /** Tells apart the executions of one path when a run is rewound or cleans up again. */
  era: string;
  /** Tells apart the attempts at one path when an enclosing step starts over and they count from 1 again. */
  take: string;
  /** Set on the body of an item or a pass. */
  index?: number;
  /** `idle` is not yet scheduled, `ready` is on the agenda, and `backoff` awaits an automatic retry. */
  status: 'idle' | 'ready' | 'active' | 'backoff' | 'completed' | 'skipped' | 'failed' | 'cancelled';
  attempt: number;
  /** Failures since a person last had a hand in it. */
  failures: number;
  startedAt: number;
  deadline?: number;
  children: string[];
  activeChildren: number;
  stop?: Stop;
  value?: Json;
  error?: RunError;
  /** The step failed, and its policy is to go on. */
  tolerated?: boolean;
  /** The step failed, and the retry under way is for another. */
  held?: boolean;
  meta?: JsonObject;
  evidence?: JsonObject;
  override?: Override;
  leaveChildren?: boolean;
  /** Kept by the step's kind, across attempts. */
  progress?: unknown;
}

export function initialState(run: RunFacts, inputs: JsonObject, options: RunOptions): RunState {
  return {
    format: 1,
    run,
    inputs,
    options,
    frames: {},
    agenda: [],
    effects: {},
    timers: {},
    waits: {},
    children: {},
    loops: {},
    mockUses: {},
    counts: { steps: 0, resultBytes: 0, stops: 0, halts: 0, rewinds: 0, cleanUps: 0 },
    transitionsLeft: options.maxTransitions,
    lastMessage: 0,
  };
}

/** Whether the steps that need this one may start. */
export function isSatisfied(frame: Frame | undefined): boolean {
  return frame?.status === 'completed' || frame?.status === 'skipped' || frame?.tolerated === true;
}

export function isUnderway(frame: Frame): boolean {
  return frame.status === 'ready' || frame.status === 'active' || frame.status === 'backoff';
}

/** Names the step's execution within the run, whatever the attempt. */
export function placeRef(frame: Frame): string {
  return frame.path + frame.era;
}

export function attemptRef(frame: Frame): string {
  return `${placeRef(frame)}#${frame.attempt}${frame.take}`;
}
