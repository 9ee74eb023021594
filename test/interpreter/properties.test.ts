import assert from 'node:assert/strict';
import * as fc from 'fast-check';
import { expect, test } from 'vitest';
import { compileDefinition } from '../../src/definitions/compile.js';
import { Interpreter } from '../../src/interpreter/interpreter.js';
import { allSteps } from '../../src/interpreter/plan.js';
import { initialState, isStopped } from '../../src/interpreter/state.js';
import { graphs, pipelines, type Sample } from './definitions.js';
import { type Pick, World } from './world.js';

const seed = Number(process.env.PROPERTY_SEED ?? 11);
const numRuns = Number(process.env.PROPERTY_RUNS ?? 600);
const facts = { id: '01ARZ3NDEKTSV4RRFFQ69G5FAV', rootId: 'ROOT', actor: 'pm', startedAt: 0, dir: '/scratch' };
const throughJson = (value) => JSON.parse(JSON.stringify(value));

/** One run, checked from outside at every event. A twin is saved and restored before each. */
class Simulation {
  readonly world: World;
  readonly interpreter: Interpreter;
  private twin: string;
  private readonly latest = new Map();
  private readonly open = new Set();
  private readonly tolerant: Set<string>;
  /** By path: what has halted, or may not be repeated unasked, since a person last had a hand in the run. */
  readonly awaitingPerson = new Map<string, 'halted' | 'interrupted'>();
  private readonly races: boolean;

  constructor(
    readonly plan,
    readonly needs: Sample['needs'],
    state,
    pick: Pick,
  ) {
    this.world = new World(pick);
    this.twin = JSON.stringify(state);
    this.interpreter = new Interpreter(plan, state);
    this.races = allSteps(plan).some(({ action }) => action.gives === 'first');
    this.tolerant = new Set(allSteps(plan).flatMap(({ id, onError }) => (onError === 'continue' ? id : [])));
  }

  apply(event) {
    const { now } = this.world;
    const twin = new Interpreter(this.plan, JSON.parse(this.twin));
    const commands = throughJson(this.interpreter.apply(throughJson(event), now));
    assert.deepEqual(throughJson(twin.apply(throughJson(event), now)), commands);
    assert.deepEqual(throughJson(twin.summary()), throughJson(this.interpreter.summary()));
    this.twin = JSON.stringify(twin.state);
    for (const command of commands) {
      if (command.type === 'attempt') this.record(command.attempt);
      else this.world.carryOut(command);
    }
    return commands;
  }

  checkStopped(status) {
    assert.deepEqual(this.world.outstanding(), []);
    assert.deepEqual([...this.open], [], 'attempts were left open');
    const { effects, timers, waits, children } = this.interpreter.state;
    assert.deepEqual({ ...effects, ...timers, ...waits, ...children }, {});
    const halted = [...this.awaitingPerson.values()].includes('halted');
    this.awaitingPerson.clear();
    if (status !== 'completed') return;
    assert(!halted || this.races, 'the run completed past a halt');
    for (const { id, hidden } of this.plan.body.action.steps) {
      assert(hidden || this.isDone(this.latest.get(id)), `the run completed without ${id}`);
    }
  }

  private isDone(attempt) {
    const isTolerated = attempt?.status === 'failed' && this.tolerant.has(attempt.stepKey);
    return attempt?.status === 'completed' || attempt?.status === 'skipped' || isTolerated;
  }

  private record(attempt) {
    const { attemptRef, path, stepKey, endedAt, error } = attempt;
    assert.doesNotMatch(error?.message ?? '', /Cannot read|Cannot destructure|is not a function/);
    const scope = path.replace(/[^.]*$/, '');
    const passOf = (step) => step.path.match(/\[\d+\]$/)?.[0];
    if (!this.open.delete(attemptRef)) {
      this.world.useOnce(`attempt ${attemptRef}`);
      // A failure that the author tolerates, or that lost a race, counts as done, and a list that starts over repeats it.
      assert(!this.awaitingPerson.has(path) || this.tolerant.size > 0 || this.races, `${path} was repeated unasked`);
      for (const id of this.needs[stepKey] ?? []) {
        const need = this.latest.get(scope + id);
        assert(this.isDone(need), `${attemptRef} started before ${id}`);
        if (passOf(need) && passOf(attempt)) assert.equal(passOf(need), passOf(attempt));
      }
    }
    if (attempt.status === 'halted') this.awaitingPerson.set(path, 'halted');
    else if (error?.category === 'interrupted') this.awaitingPerson.set(path, 'interrupted');
    if (endedAt === undefined) this.open.add(attemptRef);
    this.latest.set(scope + stepKey, attempt);
  }
}

/** Gives the statuses at which the run stopped. Once the dice run out, everything succeeds. */
function simulate({ definition, needs }: Sample, dice: number[], options): string[] {
  const pick: Pick = (choices) => choices[(dice.pop() ?? 0) % choices.length];
  const compiled = compileDefinition({ json: definition });
  assert(compiled.valid, JSON.stringify(compiled.diagnostics));
  const state = initialState(facts, { n: pick([1, 0, 2]), list: [1, 2, 3] }, throughJson(options));
  const run = new Simulation(compiled.plan, needs, state, pick);
  const { world, interpreter } = run;
  const [past, stops] = [[], []];
  let isCancelled = false;
  const cancel = () => {
    isCancelled = true;
    world.send({ type: 'cancel', reason: 'Stop.', force: pick([false, true]) });
  };

  run.apply({ type: 'proceed' });
  for (let moves = 0; moves < 20_000; moves++) {
    const { status, paused, error, stops: stop } = interpreter.summary();
    if (isStopped(status) && !world.hasUnread) {
      run.checkStopped(status);
      stops.push(status);
      assert.equal(status === 'cancelled', isCancelled);
      if (status === 'completed' || status === 'cancelled' || stops.length > 4) return stops;
      const started = compiled.plan.body.action.steps.filter(({ id, corridor }) => !corridor && state.frames[`/${id}`]);
      const retries = [
        {},
        { stepKey: error.stepKey },
        { leaveChildren: true },
        { fromStep: pick([...started, {}]).id },
      ];
      if (pick([false, false, false, status !== 'failed'])) cancel();
      else world.send({ type: 'retry', stop, ...pick(retries) });
    }
    const possible = [
      ...(interpreter.hasWork() ? [() => ({ type: 'proceed' })] : []),
      ...world.moves(),
      ...(paused ? [() => world.send({ type: 'advance' })] : []),
    ];
    assert(possible.length > 0, `the run is ${status}, and waits on nothing`);
    const mishap = pick([...Array(45).fill('none'), 'cancel', 'repeat', 'repeat', 'repeat']);
    if (mishap === 'cancel') cancel();
    if (mishap === 'repeat' && past.length > 0 && !interpreter.hasWork()) assert.deepEqual(run.apply(pick(past)), []);
    const event = pick(possible)();
    if (event) run.apply(event);
    if (event?.type === 'effect' || event?.type === 'message') past.push(event);
  }
  assert.fail('the run does not end');
}

test.each([
  ['pipelines', pipelines, ['cancelled', 'completed', 'failed', 'halted'], numRuns],
  ['graphs', graphs, ['blocked', 'cancelled', 'completed', 'failed', 'halted'], 4 * numRuns],
])(
  'random %s keep their order, survive saving, repeat nothing and stop cleanly',
  async (_, samples, statuses, runs) => {
    const dice = fc.array(fc.noBias(fc.nat(9999)), { maxLength: 400, size: 'max' });
    const options = fc.constantFrom({}, {}, { timeoutMs: 20_000 }, { maxTransitions: 2 });
    const reached = new Set();
    const property = fc.property(samples, dice, options, (sample, rolls, runOptions) => {
      for (const status of simulate(sample, [...rolls], runOptions)) reached.add(status);
    });
    await fc.assert(property, { seed, numRuns: runs, endOnFailure: true });
    expect([...reached].sort()).toEqual(statuses);
  },
);
