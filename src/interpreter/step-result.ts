import { findMismatch } from './checks.js';
import { environmentOf, valueAt } from './environment.js';
import { StepFailure } from './failure.js';
import { asText, isJsonObject, type Json, type JsonObject, jsonBytes, presentEntries, readPath } from './json.js';
import { limits, overLimit } from './limits.js';
import type { Machine } from './machine.js';
import { innerSteps } from './plan.js';
import type { Frame, RunError } from './state.js';
import type { Ending } from './steps/step-kind.js';

export type Verdict = { value?: Json; error?: RunError };

/** Turns what an action gave into the step's value, by way of `shape`, `failIf` and `outputs`. */
export function verdictOf(machine: Machine, frame: Frame, ending: Ending): Verdict {
  countMeta(machine, frame);
  if ('raw' in ending) {
    const { shape } = machine.step(frame.stepId);
    const { raw } = ending;
    return judge(machine, frame, { raw, result: shape ? (valueAt(machine, frame, shape, { raw }) ?? null) : raw });
  }
  const value = ending.keepOutputs ? judge(machine, frame, { result: {} }).value : ending.partial;
  return { error: ending.error, value };
}

/** The verdict of the step's mock, if it has one. A list has an entry for each use, and its last entry repeats. */
export function mockedVerdict(machine: Machine, frame: Frame): Verdict | undefined {
  const { options, mockUses } = machine.state;
  const given = readPath(options.mocks, [frame.stepId]);
  if (given === undefined) return undefined;
  const use = mockUses[`/${frame.stepId}`] ?? 0;
  mockUses[`/${frame.stepId}`] = use + 1;
  const mock = Array.isArray(given) ? (given[Math.min(use, given.length - 1)] ?? null) : given;
  frame.evidence = { mocked: true };
  if (machine.step(frame.stepId).corridor === frame.stepId) machine.loop(frame.stepId).lastRoute = 'matched';
  if (isJsonObject(mock) && '$error' in mock)
    return { error: { category: 'mock_error', message: asText(mock.$error) } };
  return judge(machine, frame, { result: mock });
}

function judge(machine: Machine, frame: Frame, own: { raw?: Json; result: Json }): Verdict {
  const step = machine.step(frame.stepId);
  const value = step.outputs ? (valueAt(machine, frame, step.outputs, own) ?? null) : own.result;
  const holdsSteps = innerSteps(step).length > 0;
  if (!(step.hidden && holdsSteps)) measure(machine, value, holdsSteps);
  const { failIf } = step;
  if (!failIf || findMismatch(failIf.checks, environmentOf(machine, frame, own))) return { value };
  return { value, error: { category: failIf.category, message: asText(valueAt(machine, frame, failIf.message, own)) } };
}

export function readableMeta(machine: Machine, { stepId, meta }: Frame): JsonObject | undefined {
  const { readMeta } = machine.step(stepId);
  return meta && readMeta && presentEntries(readMeta.map((name) => [name, meta[name]]));
}

/** What an expression reads of an effect's `meta` stays in the state as its result does, also where it failed. */
function countMeta(machine: Machine, frame: Frame): void {
  const { meta } = frame;
  const readable = machine.step(frame.stepId).action.kind === 'effect' && readableMeta(machine, frame);
  if (!readable) return;
  frame.meta = undefined;
  measure(machine, readable, false);
  frame.meta = meta;
}

function measure(machine: Machine, value: Json, alreadyCounted: boolean): void {
  const bytes = jsonBytes(value);
  const total = machine.state.counts.resultBytes + (alreadyCounted ? 0 : bytes);
  const problem =
    (bytes > limits.resultBytes && overLimit("The step's result", bytes, limits.resultBytes)) ||
    (total > limits.runResultBytes && overLimit("The total of the run's results", total, limits.runResultBytes));
  if (problem) {
    throw new StepFailure('output_too_large', `${problem} Write large data to a file instead.`, { retry: 'manual' });
  }
  machine.state.counts.resultBytes = total;
}
