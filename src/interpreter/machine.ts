import { allSteps, innerSteps, iterates, type Plan, type Step } from './plan.js';
import type { Command, StepPlace } from './protocol.js';
import { attemptRef, type Frame, isUnderway, type RunState, type Stop, type Timer } from './state.js';

/** A run's plan and state, with the small moves that every kind of step is made of. */
export class Machine {
  /** Epoch milliseconds, as of the event at hand. */
  now = 0;
  commands: Command[] = [];
  private readonly steps = new Map<string, Step>();
  /** How many items or passes enclose each step. */
  private readonly depths = new Map<string, number>();

  constructor(
    readonly plan: Plan,
    readonly state: RunState,
  ) {
    for (const step of allSteps(plan)) {
      this.steps.set(step.id, step);
      const innerDepth = (this.depths.get(step.id) ?? 0) + (iterates(step) ? 1 : 0);
      for (const inner of innerSteps(step)) this.depths.set(inner.id, innerDepth);
    }
  }

  step(id: string): Step {
    const step = this.steps.get(id);
    if (!step) throw new Error(`The plan has no step "${id}".`);
    return step;
  }

  frame(key: string | undefined): Frame | undefined {
    return key === undefined ? undefined : this.state.frames[key];
  }

  childrenOf(frame: Frame): Frame[] {
    return frame.children.flatMap((key) => this.frame(key) ?? []);
  }

  /** The frame of the step `id` in the items and passes that enclose `from`. */
  sibling(from: Frame, id: string): Frame | undefined {
    return this.frame(`/${this.scopeOf(from, id)}${id}`);
  }

  /** The path that the step `id` has, or will have, in the items and passes that enclose `from`. */
  pathOf(from: Frame, id: string): string {
    const { corridor } = this.step(id);
    return this.scopeOf(from, id) + id + (corridor ? `[${this.loop(corridor).pass}]` : '');
  }

  private scopeOf(from: Frame, id: string): string {
    const depth = this.depths.get(id) ?? 0;
    return depth === 0 ? '' : `${from.scope.split('.', depth).join('.')}.`;
  }

  loop(sourceId: string) {
    const key = `/${sourceId}`;
    this.state.loops[key] ??= { pass: 1, previous: null };
    return this.state.loops[key];
  }

  /** The nearest step that the author wrote. */
  visible(frame: Frame): Frame {
    const parent = this.frame(frame.parent);
    return this.step(frame.stepId).hidden && parent ? this.visible(parent) : frame;
  }

  placeOf(frame: Frame): StepPlace {
    const visible = this.visible(frame);
    return { stepKey: visible.stepId, path: frame.path, attemptRef: attemptRef(visible) };
  }

  /** How an operator is told which step this is. */
  label(frame: Frame): string {
    const { name } = this.step(this.visible(frame).stepId);
    return name === frame.path ? name : `${name} (${frame.path})`;
  }

  /** Puts a step on the agenda: a root where there is no parent, an item or a pass where there is an index. */
  schedule(parent: Frame | undefined, step: Step, index?: number): Frame {
    const iterationPath = parent && index !== undefined ? `${parent.path}[${index}]` : undefined;
    const scope = iterationPath ? `${iterationPath}.` : (parent?.scope ?? '');
    const key = `/${iterationPath ?? scope + step.id}`;
    const frame = this.frame(key) ?? this.addFrame(parent, { key, stepId: step.id, scope, index });
    if (frame.status === 'idle') {
      frame.path = iterationPath ?? this.pathOf(frame, step.id);
      frame.era = parent?.era ?? '';
    }
    frame.failures = 0;
    frame.leaveChildren = parent?.leaveChildren;
    if (parent) parent.activeChildren++;
    this.enqueue(frame);
    return frame;
  }

  enqueue(frame: Frame): void {
    frame.status = 'ready';
    frame.stop = undefined;
    this.state.agenda.push({ do: 'begin', key: frame.key });
  }

  private addFrame(parent: Frame | undefined, place: Pick<Frame, 'key' | 'stepId' | 'scope' | 'index'>): Frame {
    const frame = blankFrame({ ...place, parent: parent?.key, attempt: 0, take: parent?.take ?? '' });
    this.state.frames[place.key] = frame;
    parent?.children.push(place.key);
    return frame;
  }

  /** Forgets all but the attempt number, so that the step runs afresh. */
  reset(frame: Frame): void {
    for (const child of this.childrenOf(frame)) this.forget(child);
    const take = `${this.frame(frame.parent)?.take ?? ''}.${frame.attempt}`;
    this.state.frames[frame.key] = blankFrame({ ...frame, take });
  }

  drop(parent: Frame, child: Frame): void {
    parent.children.splice(parent.children.lastIndexOf(child.key), 1);
    this.forget(child);
  }

  private forget(frame: Frame): void {
    for (const child of this.childrenOf(frame)) this.forget(child);
    delete this.state.frames[frame.key];
  }

  /** Goes ahead of every step that is ready, so that none of them starts. */
  interrupt(frame: Frame, stop: Stop): void {
    if (isUnderway(frame)) this.state.agenda.unshift({ do: 'interrupt', key: frame.key, stop });
  }

  abandonChildren(frame: Frame, message: string): void {
    const stop = { error: { category: 'cancelled', message }, fromAbove: true };
    for (const child of this.childrenOf(frame)) this.interrupt(child, stop);
  }

  setTimer(frame: Frame, purpose: Timer['purpose'], at: number): void {
    const id = `${frame.key}:${purpose}`;
    if (this.state.timers[id]) return;
    const summary = purpose === 'sleep' ? this.label(frame) : `${this.label(frame)}: ${purpose}`;
    const timer = { key: frame.key, purpose, at, summary };
    this.state.timers[id] = timer;
    this.commands.push({ type: 'setTimer', id, timer });
  }

  clearTimers(frame: Frame, ...purposes: Timer['purpose'][]): void {
    for (const id of purposes.map((purpose) => `${frame.key}:${purpose}`)) {
      if (!this.state.timers[id]) continue;
      delete this.state.timers[id];
      this.commands.push({ type: 'clearTimer', id });
    }
  }
}

function blankFrame(from: Pick<Frame, 'key' | 'stepId' | 'parent' | 'scope' | 'index' | 'attempt' | 'take'>): Frame {
  const { key, stepId, parent, scope, index, attempt, take } = from;
  const fresh = { path: '', era: '', failures: 0, startedAt: 0, children: [], activeChildren: 0 };
  return { key, stepId, parent, scope, index, attempt, take, status: 'idle', ...fresh };
}
