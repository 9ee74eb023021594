import assert from 'node:assert/strict';
import type { EffectRequest, EffectResult } from '../../src/interpreter/effect.js';
import type { Command, Message, OpenWait, RunEvent, StartChild } from '../../src/interpreter/protocol.js';
import type { StoppedStatus } from '../../src/interpreter/state.js';

export type Pick = <T>(choices: T[]) => T;
type Child = { status: 'running' | StoppedStatus; stops: number; detached?: boolean; isCancelled?: boolean };

/** Everything outside the interpreter: workers, the clock, the store, senders and child runs. */
export class World {
  now = 1000;
  private readonly effects = new Map<string, EffectRequest>();
  private readonly timers = new Map<string, number>();
  private readonly waits = new Map<string, OpenWait>();
  private readonly children = new Map<string, Child>();
  private readonly unread: RunEvent[] = [];
  private readonly names = new Set<string>();
  private sent = 0;

  constructor(private readonly pick: Pick) {}

  send(message: Message): void {
    this.unread.push({ type: 'message', seq: ++this.sent, message });
  }

  get hasUnread(): boolean {
    return this.unread.length > 0;
  }

  outstanding(): string[] {
    return [...this.effects.keys(), ...this.timers.keys(), ...this.waits.keys(), ...this.runningChildren()];
  }

  /** What could happen next. Each gives an event, or leaves a message to be read. */
  moves(): (() => RunEvent | undefined)[] {
    const earliest = Math.min(...this.timers.values());
    return [
      ...(this.hasUnread ? [() => this.unread.shift()] : []),
      ...[...this.effects.keys()].map((ref) => () => this.endEffect(ref)),
      ...[...this.waits.values()].map((wait) => () => this.deliver(wait)),
      ...this.runningChildren().map((childRef) => () => this.stopChild(childRef)),
      ...[...this.timers]
        .filter(([, at]) => at === earliest)
        .map(
          ([id, at]) =>
            () =>
              this.fire(id, at),
        ),
    ];
  }

  carryOut(command: Command): void {
    if (command.type === 'runEffect') {
      const { ref, path } = command.request;
      this.useOnce(`effect ${ref}`);
      assert(![...this.effects.values()].some((other) => other.path === path), `${ref} overlaps an earlier attempt`);
      this.effects.set(ref, command.request);
    } else if (command.type === 'openWait') {
      this.useOnce(`wait ${command.round}`);
      this.waits.set(command.round, command);
    } else if (command.type === 'closeWait') {
      if (this.waits.delete(command.round)) this.send({ type: 'wait', waitId: command.waitId, round: command.round });
    } else if (command.type === 'setTimer') this.timers.set(command.id, command.timer.at);
    else if (command.type === 'clearTimer') this.timers.delete(command.id);
    else if (command.type === 'startChild') this.startChild(command);
    else if (command.type === 'cancelChild') this.cancelChild(command.childRef);
    else if (command.type === 'stopEffect') assert(this.effects.has(command.ref), `${command.ref} is not running`);
  }

  useOnce(name: string): void {
    assert(!this.names.has(name), `${name} is asked for twice`);
    this.names.add(name);
  }

  private runningChildren(): string[] {
    return [...this.children].filter(([, child]) => child.status === 'running' && !child.detached).map(([ref]) => ref);
  }

  private endEffect(ref: string): RunEvent {
    const { effect } = this.effects.get(ref);
    this.effects.delete(ref);
    const success: EffectResult = { status: 'succeeded', value: ref };
    const turn = { status: 'continues', effect, args: {}, summary: 'Next turn', repeatSafe: true } as const;
    const turns = [
      turn,
      { ...turn, pause: { until: this.now + 3000 } },
      { ...turn, pause: { until: this.now + 3000, wait: { outcomes: ['ok'] } } },
      { ...turn, pause: { wait: { outcomes: ['approved'], gate: { prompt: 'May I?' } } } },
    ];
    const result = this.pick<EffectResult>([
      ...Array(5).fill(success),
      { status: 'failed', error: { category: 'command_failed', message: 'Failed.' } },
      { status: 'failed', error: { category: 'interrupted', message: 'Lost.', retry: this.pick(['manual', 'never']) } },
      ...(effect === 'prompt' ? turns : []),
    ]);
    return { type: 'effect', ref, result };
  }

  private fire(id: string, at: number): RunEvent {
    this.timers.delete(id);
    this.now = Math.max(this.now, at);
    return { type: 'timer', id };
  }

  private deliver({ waitId, round, outcomes }: OpenWait): undefined {
    this.waits.delete(round);
    const delivery = { outcome: this.pick([outcomes[0], ...outcomes]), payload: null, by: 'ops' };
    this.send({ type: 'wait', waitId, round, delivery });
  }

  private startChild({ childRef, detached, retryStop }: StartChild): void {
    const child = this.children.get(childRef) ?? { status: 'running', stops: 0, detached };
    this.children.set(childRef, child);
    if (detached) this.send({ type: 'child', childRef, runId: 'CHILD', stop: 0 });
    else if (child.stops === retryStop && ['blocked', 'halted', 'failed'].includes(child.status))
      child.status = 'running';
    else this.tellParent(childRef);
  }

  private cancelChild(childRef: string): void {
    const child = this.children.get(childRef);
    if (['completed', 'failed', 'cancelled'].includes(child.status)) this.tellParent(childRef);
    else Object.assign(child, { status: 'running', isCancelled: true });
  }

  private stopChild(childRef: string): undefined {
    const child = this.children.get(childRef);
    const endings = [...Array(6).fill('completed'), 'blocked', 'halted', 'failed', 'cancelled'];
    child.status = child.isCancelled ? 'cancelled' : this.pick(endings);
    child.stops++;
    this.tellParent(childRef);
  }

  private tellParent(childRef: string): void {
    const { status, stops, detached } = this.children.get(childRef);
    if (status === 'running' || detached) return;
    const outcome =
      status === 'completed' ? { status, output: {} } : { status, error: { category: status, message: 'No.' } };
    this.send({ type: 'child', childRef, runId: 'CHILD', stop: stops, outcome });
  }
}
