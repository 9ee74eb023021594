import type { EffectRequest, EffectResult } from '../interpreter/effect.js';
import type { Plan } from '../interpreter/plan.js';
import type { Change, RunSummary } from '../interpreter/protocol.js';
import type { RunState } from '../interpreter/state.js';
import type { NumberedMessage } from '../store/outbox.js';
import type { RunRow } from '../store/tables.js';
import type { RawSignal } from './signals.js';

/**
 * The argument of a local activity never enters the history, so it need not be offloaded however large it is.
 * `local` has to be its first key: that is how the payload storage knows it.
 */
type Local<T> = { local: true } & T;

/** Every reply carries the worker's clock. Workflow time stands still within a task, and may differ in a replay. */
type Timed<T> = T & { at: number };

export type Startable = Pick<RunRow, 'id' | 'rootId' | 'epoch' | 'workflowKey' | 'version' | 'name' | 'contextRef'>;

/** This execution may not act for the run, or the run has ended already. */
export type Closed = { is: 'superseded'; reason: string } | { is: 'ended'; summary: RunSummary };

export interface Report {
  changes: Change[];
  signals: RawSignal[];
  /** Temporal was asked to cancel the execution. */
  cancelRequested: boolean;
  lastMessage: number;
  summary: RunSummary;
  historyLength: number;
  /** Given back in the reply, which is recorded: a replay may see another length. */
  isHistoryLong: boolean;
  /** Sent when the run fails or continues as new. */
  state?: RunState;
}

export type Loaded = { is: 'loaded'; plan: Plan; state: RunState; messages: NumberedMessage[] };
/** `isCurrent` is false when the store has had a later report, from a task that Temporal went on to discard. */
export type Synced = {
  is: 'synced';
  messages: NumberedMessage[];
  children: Startable[];
  isCurrent: boolean;
  isHistoryLong: boolean;
};
/** `hasMessages` lets a cancel reach a chain of quick effects without waiting for the workflow task to end. */
export type EffectReply =
  { is: 'finished'; result: EffectResult; hasMessages?: true } | { is: 'running' } | { is: 'superseded' };

/** What the workflow can ask of a worker. The run is the one whose id is the Workflow ID. */
export interface Activities {
  /** Takes the run for this execution, if the epoch is the current one and nobody else has it. */
  loadRun(claim: Local<{ runId: string; epoch: number; continuedFrom?: string }>): Promise<Timed<Loaded | Closed>>;
  /** Stores what has happened since the last report, and fetches the run's messages. */
  syncRun(report: Local<Report>): Promise<Timed<Synced | Closed>>;
  /** Stores the signals that Temporal has acknowledged since the run ended. A retry may still need them. */
  saveLastSignals(call: Local<{ signals: RawSignal[] }>): Promise<void>;
  /**
   * Starts the effect unless the journal knows it, and gives it a moment to finish. It serves every activity type that
   * is not listed here, so that each step can be an activity type of its own.
   */
  default(call: Local<{ request: EffectRequest }>): Promise<Timed<EffectReply>>;
  /** The same, but it waits to the end. */
  runEffect(request: EffectRequest): Promise<Timed<EffectReply>>;
  /** Only tells the time. As an ordinary activity it ends the workflow task, which lets signals, queries and cancels in. */
  checkpoint(): Promise<Timed<object>>;
}
