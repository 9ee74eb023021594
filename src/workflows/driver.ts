import { type CancellationScope, condition, startChild } from '@temporalio/workflow';
import type { Closed, Loaded, Startable } from '../activities/contract.js';
import { Interpreter } from '../interpreter/interpreter.js';
import type { Change, Command, RunEvent, RunSummary } from '../interpreter/protocol.js';
import { hasSearchAttributes, showSummary } from './display.js';
import { EffectLanes } from './effect-lanes.js';
import { measureHistory } from './history-budget.js';
import { startOptionsOf, type WorkflowInput, workflowTypeOf } from './names.js';
import { local, ordinary } from './proxies.js';
import { Timers } from './timers.js';

/** Temporal does not count the payloads that are in the store, and a replay reads them all. A change needs `patched()`. */
const maxHistoryChars = 32 * 1024 * 1024;
/** Temporal fails a task that leaves 2,000 children pending. The outbox starts those past this number. */
const maxChildrenInTask = 256;

export type Inbox = NonNullable<WorkflowInput['carried']>;

/**
 * Feeds events to the interpreter and carries out its commands. Each event is dealt with whole, in its own callback:
 * a replay may batch local activity results differently, and nothing here may depend on that. It also merges the tasks
 * that a slow local activity spans, so time and the history's length count only once an activity has recorded them.
 */
export class Driver {
  private readonly interpreter: Interpreter;
  private readonly lanes = new EffectLanes({
    onReply: (request, reply, inNewTask) => {
      if (inNewTask) this.taskBegan();
      this.now = Math.max(this.now, reply.at);
      if (reply.is === 'finished') this.apply({ type: 'effect', ref: request.ref, result: reply.result });
      this.mustReport ||= reply.is !== 'finished' || reply.hasMessages === true;
      this.react();
    },
    track: (work, isLocal) => this.track(work, isLocal),
  });
  private readonly timers: Timers;
  private childrenInTask = 0;
  private changes: Change[] = [];
  private now: number;
  private clockReading?: Promise<void>;
  /** The store is behind, and whether it has to catch up now rather than at the next pause. */
  private isAhead = true;
  private mustReport = false;
  private isReporting = false;
  private isYielding = false;
  /** Local activities and child starts under way, which an execution must not close on. */
  private unfinished = 0;
  private historyChars = 0;
  private isHistoryLong = false;
  /** Once set, the state is frozen for the next execution, which joins its effects and sets its timers again. */
  private isContinuing = false;
  private ending?: Closed | { is: 'continues' } | { is: 'fault'; error: unknown };

  constructor(
    private readonly loaded: Loaded & { at: number },
    private readonly inbox: Inbox,
    private readonly scope: CancellationScope,
  ) {
    this.interpreter = new Interpreter(loaded.plan, loaded.state);
    this.now = loaded.at;
    this.timers = new Timers(scope, {
      readClock: () => this.readClock(),
      onFired: (id, { at }) => {
        this.now = Math.max(this.now, at);
        this.apply({ type: 'timer', id });
        this.react();
      },
      track: (elapsed) => this.track(elapsed, false),
    });
  }

  async run(wasWoken: boolean): Promise<Closed | { is: 'continues' }> {
    const { messages } = this.loaded;
    this.carryOut(this.interpreter.outstanding());
    for (const message of messages) this.apply({ type: 'message', ...message });
    this.apply({ type: 'proceed' });
    this.mustReport ||= wasWoken || messages.length > 0 || this.inbox.signals.length > 0 || this.inbox.cancelRequested;
    this.react();
    await condition(() => this.ending !== undefined && (this.unfinished === 0 || this.ending.is === 'fault'));
    if (!this.ending || this.ending.is === 'fault') throw this.ending?.error;
    return this.ending;
  }

  summary(): RunSummary {
    return this.interpreter.summary();
  }

  /** Something is in the inbox or in the store. A signal's handler runs outside the workflow's own scope. */
  wake(): void {
    void this.scope.run(async () => {
      this.taskBegan();
      this.mustReport = true;
      this.react();
    });
  }

  private taskBegan(): void {
    this.lanes.taskBegan();
    this.childrenInTask = 0;
  }

  /** A timer may fire long after it was due. Those of one task share one reading. */
  private readClock(): Promise<void> {
    this.taskBegan();
    if (this.isContinuing || this.ending) return Promise.resolve();
    if (this.clockReading) return this.clockReading;
    this.clockReading = local('Read the clock', (worker) => worker.checkpoint()).then(({ at }) => {
      this.clockReading = undefined;
      this.now = Math.max(this.now, at);
    });
    this.track(this.clockReading, true);
    return this.clockReading;
  }

  private apply(event: RunEvent): void {
    if (this.isContinuing || this.ending) return;
    this.isAhead = true;
    this.historyChars += JSON.stringify(event).length;
    this.isHistoryLong ||= this.historyChars > maxHistoryChars;
    this.carryOut(this.interpreter.apply(event, this.now));
  }

  private carryOut(commands: Command[]): void {
    for (const command of commands) {
      if (command.type === 'runEffect') this.lanes.add(command.request);
      else if (command.type === 'setTimer') this.timers.set(command.id, command.timer);
      else if (command.type === 'clearTimer') this.timers.clear(command.id);
      else {
        this.changes.push(command);
        this.mustReport ||= command.type !== 'attempt';
      }
    }
  }

  private react(): void {
    if (this.ending) return;
    // Only now, after the event at hand, so that every execution moves the run on.
    this.isContinuing ||= this.isHistoryLong;
    if (this.isContinuing) {
      if (!this.isReporting) this.report();
      return;
    }
    this.timers.dispatch(this.now);
    const { handedOff, needsNewTask } = this.lanes.dispatch(this.now);
    const yields = (needsNewTask || this.interpreter.hasWork()) && !this.isYielding;
    if (yields) this.yieldTask();
    this.mustReport ||= this.isAhead && (handedOff || yields || !this.lanes.awaitsQuickEffects());
    if (this.mustReport && !this.isReporting) this.report();
  }

  private yieldTask(): void {
    this.isYielding = true;
    const resumed = ordinary('Let signals in', false)
      .checkpoint()
      .then(({ at }) => {
        this.isYielding = false;
        this.now = Math.max(this.now, at);
        this.taskBegan();
        this.apply({ type: 'proceed' });
        this.react();
      });
    this.track(resumed, false);
  }

  private report(): void {
    const { interpreter, inbox, changes, isContinuing } = this;
    const summary = interpreter.summary();
    const { lastMessage } = interpreter.state;
    const state = isContinuing || summary.status === 'failed' ? interpreter.state : undefined;
    const outside = { signals: inbox.signals.splice(0), cancelRequested: inbox.cancelRequested };
    const history = measureHistory(this.lanes.loneQuickEffects, interpreter.state.counts.resultBytes);
    this.changes = [];
    this.isAhead = this.mustReport = false;
    this.isReporting = true;
    showSummary(summary);
    const report = { local: true, changes, ...outside, lastMessage, summary, ...history, state } as const;
    const synced = local('Save progress', (worker) => worker.syncRun(report)).then((reply) => {
      this.isReporting = false;
      this.now = Math.max(this.now, reply.at);
      if (reply.is !== 'synced') {
        // The store may have refused the report, and takes no signal twice.
        inbox.signals.unshift(...outside.signals);
        this.ending = reply;
      } else {
        this.isHistoryLong ||= reply.isHistoryLong;
        for (const child of reply.children) this.startChild(child);
        if (isContinuing && reply.isCurrent) this.ending = { is: 'continues' };
        for (const message of reply.messages) this.apply({ type: 'message', ...message });
        this.mustReport ||= !reply.isCurrent || reply.messages.length > 0;
      }
      this.react();
    });
    this.track(synced, true);
  }

  private startChild(child: Startable): void {
    if (++this.childrenInTask > maxChildrenInTask) return;
    const options = { ...startOptionsOf(child, hasSearchAttributes()), parentClosePolicy: 'ABANDON' } as const;
    // If it cannot start now, the outbox starts it. Its outcome comes as a message, which outlives this execution.
    this.track(
      startChild(workflowTypeOf(child), options).catch(() => {}),
      true,
    );
  }

  private track(work: Promise<unknown>, holdsExecution: boolean): void {
    if (holdsExecution) this.unfinished++;
    work.then(
      () => {
        if (holdsExecution) this.unfinished--;
      },
      (error) => {
        this.ending = { is: 'fault', error };
      },
    );
  }
}
