import { celCostSpent } from './cel.js';
import { begin, interrupt, tell, timerFired } from './lifecycle.js';
import { limits } from './limits.js';
import { Machine } from './machine.js';
import type { Plan } from './plan.js';
import type { Command, Message, RunEvent, RunSummary } from './protocol.js';
import { cancelRun, currentRoot, retryRun, superviseRoots } from './run-control.js';
import type { RunState, Task } from './state.js';
import type { News } from './steps/step-kind.js';
import { summarize } from './summary.js';

/** One call of `apply` stops at whichever it reaches first, so that it cannot hold up a worker. */
const slice = { tasks: 500, celCost: 1_000_000, resultBytes: 16 * 1024 * 1024 };

/** Decides what a run does next. It changes `state` in place, and touches nothing else. */
export class Interpreter {
  private readonly machine: Machine;

  constructor(
    plan: Plan,
    readonly state: RunState,
  ) {
    // Thrown in a workflow task, it leaves the run as it is for a worker of the later release.
    if (plan.format > 1 || state.format > 1) throw new Error('A later release started this run. Upgrade this worker.');
    this.machine = new Machine(plan, state);
  }

  /** The effects and timers that a saved state has under way. */
  outstanding(): Command[] {
    return [
      ...Object.values(this.state.effects).map(({ request }) => ({ type: 'runEffect' as const, request })),
      ...Object.entries(this.state.timers).map(([id, timer]) => ({ type: 'setTimer' as const, id, timer })),
    ];
  }

  apply(event: RunEvent, now: number): Command[] {
    const { machine } = this;
    machine.now = now;
    machine.commands = [];
    this.take(event);
    superviseRoots(machine);
    const costLimit = celCostSpent() + slice.celCost;
    const bytesLimit = this.state.counts.resultBytes + slice.resultBytes;
    for (let tasks = 0; tasks < slice.tasks && this.hasWork(); tasks++) {
      if (celCostSpent() > costLimit || this.state.counts.resultBytes > bytesLimit) break;
      this.perform(this.state.agenda.shift());
      superviseRoots(machine);
    }
    return machine.commands;
  }

  /** Whether a `proceed` event would move the run on. */
  hasWork(): boolean {
    const [task] = this.state.agenda;
    return task !== undefined && !(this.state.transitionsLeft === 0 && this.isTransition(task));
  }

  summary(): RunSummary {
    return summarize(this.machine, this.state.agenda.length > 0 && !this.hasWork());
  }

  private isTransition(task: Task): boolean {
    const frame = this.machine.frame(task.key);
    return task.do === 'begin' && frame?.status === 'ready' && !this.machine.step(frame.stepId).hidden;
  }

  private perform(task: Task | undefined): void {
    const { machine, state } = this;
    const frame = machine.frame(task?.key);
    if (!task || !frame) return;
    if (task.do === 'interrupt') interrupt(machine, frame, task.stop);
    else if (frame.status === 'ready') {
      if (state.transitionsLeft && this.isTransition(task)) state.transitionsLeft--;
      begin(machine, frame);
      if (++state.counts.steps % limits.stepsPerRun === 0) this.stopRunaway();
    }
  }

  private stopRunaway(): void {
    const root = currentRoot(this.machine);
    const message = `The run has started ${limits.stepsPerRun} steps, items and passes, which is the limit. Split the work into child runs.`;
    if (root) this.machine.interrupt(root, { error: { category: 'too_many_steps', message }, fromAbove: false });
  }

  private take(event: RunEvent): void {
    const { machine, state } = this;
    if (event.type === 'effect') {
      const awaited = state.effects[`/${event.ref}`];
      delete state.effects[`/${event.ref}`];
      this.pass(awaited, { type: 'effect', result: event.result });
    } else if (event.type === 'timer') {
      const timer = state.timers[event.id];
      delete state.timers[event.id];
      const frame = machine.frame(timer?.key);
      if (timer && frame) timerFired(machine, frame, timer.purpose);
    } else if (event.type === 'message' && event.seq > state.lastMessage) {
      state.lastMessage = event.seq;
      this.receive(event.message);
    }
  }

  private receive(message: Message): void {
    const { machine, state } = this;
    if (message.type === 'wait') {
      for (const effect of Object.values(state.effects)) if (effect.asks === message.waitId) effect.asks = undefined;
      this.pass(state.waits[`/${message.waitId}`], message);
    } else if (message.type === 'asking') {
      const effect = state.effects[`/${message.ref}`];
      if (effect) effect.asks = message.waitId;
    } else if (message.type === 'child') this.pass(state.children[`/${message.childRef}`], message);
    else if (message.type === 'retry') retryRun(machine, message);
    else if (message.type === 'cancel') cancelRun(machine, message.reason, message.force ?? false);
    else if (state.transitionsLeft === 0) state.transitionsLeft = 1;
  }

  /** News that nothing awaits is a repeat, or comes ahead of its cause and will be sent again. */
  private pass(awaited: { key: string } | undefined, news: News): void {
    const frame = this.machine.frame(awaited?.key);
    if (frame) tell(this.machine, frame, news);
  }
}
