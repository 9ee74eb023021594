import * as fc from 'fast-check';
import type { Json } from '../support/mcp-client.js';

/** A definition, and by step what its author said must come first. */
export type Sample = { definition: Json; needs: Record<string, string[]> };

const sometimes = <T>(value: fc.Arbitrary<T>) =>
  fc.oneof({ arbitrary: fc.constant(undefined), weight: 3 }, { arbitrary: value, weight: 1 });
const oneOf = fc.constantFrom;

const guard = { if: sometimes(oneOf('true', 'false', 'params.n > 1', '1 / params.n > 0')) };
const tolerance = { ...guard, on_error: sometimes(oneOf('continue', 'halt')) };
const timed = { ...tolerance, timeout: sometimes(oneOf(1, 30)) };
const policy = { ...timed, retry: sometimes(oneOf<Json>(2, { attempts: 3, delay: 0 })) };

function pipelineStep(depth: number): fc.Arbitrary<Json> {
  const leaves = [
    fc.record({ shell: oneOf('true'), ...policy }),
    fc.record({ prompt: oneOf('Hello'), ...policy }),
    fc.record({ wait: oneOf({}), ...policy }),
    fc.record({ approve: oneOf('Go?'), ...policy }),
    fc.record({ call: oneOf('child'), ...policy }),
    fc.record({ sleep: oneOf(2, 60), ...timed }),
    fc.record({ set: oneOf('${{ params.n }}', '${{ 1 / params.n }}'), ...tolerance }),
    fc.oneof(fc.record({ halt: oneOf('Look.'), ...guard }), fc.record({ fail: oneOf('No.'), ...guard })),
  ];
  if (depth === 0) return fc.oneof(...leaves);
  const inner = pipelineStep(depth - 1);
  const steps = fc.array(inner, { minLength: 1, maxLength: 2 });
  const fanOut = { each: oneOf('[]', 'range(2)', 'range(3)'), concurrency: oneOf(1, 2), max_failures: oneOf(0, 1) };
  const loop = { repeat: oneOf(1, 3), until: sometimes(oneOf('index >= params.n')), every: sometimes(oneOf(5)) };
  const arms = fc.tuple(fc.record({ if: oneOf('params.n > 0'), steps }), fc.record({ steps }));
  return fc.oneof(
    { arbitrary: fc.oneof(...leaves), weight: 4 },
    fc.record({ ...fanOut, steps, ...policy }),
    fc.record({ ...loop, steps, ...policy }),
    fc.record({ branch: arms, ...policy }),
    {
      arbitrary: fc.record({
        parallel: fc.array(inner, { minLength: 2, maxLength: 3 }),
        first: fc.boolean(),
        ...policy,
      }),
      weight: 2,
    },
  );
}

export const pipelines: fc.Arbitrary<Sample> = fc
  .record({
    steps: fc.array(pipelineStep(2), { minLength: 1, maxLength: 3 }),
    finally: sometimes(
      fc.array(
        pipelineStep(1).filter((step) => !JSON.stringify(step).includes('halt')),
        { minLength: 1, maxLength: 2 },
      ),
    ),
  })
  .map((lists) => {
    const definition = { name: 'sample', params: { n: { type: 'integer' } }, ...JSON.parse(JSON.stringify(lists)) };
    const needs: Sample['needs'] = {};
    function name(steps: Json[] = [], inOrder = true) {
      for (const [index, step] of steps.entries()) {
        step.id = `s${Object.keys(needs).length}`;
        needs[step.id] = inOrder ? steps.slice(0, index).map(({ id }) => id) : [];
        name(step.steps);
        name(step.parallel, false);
        for (const arm of step.branch ?? []) name(arm.steps);
      }
    }
    name(definition.steps);
    name(definition.finally);
    return { definition, needs };
  });

const isOne = { kind: 'value_equals', value: '${workflow.inputs.n}', equals: 1 };
const child = { kind: 'subworkflow', workflow: { key: 'child', version: '1.0.0' } };
const command = { kind: 'tool', tool: { id: 'command', action: 'run' }, inputs: { command: 'true' } };
const repeatable = [
  command,
  { ...command, autoRetry: { maxAttempts: 2 }, timeoutSeconds: 5 },
  { kind: 'sleep', seconds: 3 },
  { kind: 'await_condition', waitsFor: { kind: 'workflow_input', expected: ['ok'] }, timeoutSeconds: 20 },
  {
    kind: 'human_gate',
    humanGate: { prompt: 'Go?' },
    waitsFor: { kind: 'workflow_input', expected: ['approved', 'rejected'], authorizedHandles: ['ops'] },
  },
  { kind: 'condition', checks: [isOne] },
  child,
  { ...child, timeoutSeconds: 10 },
];
const unrepeatable = [
  { ...child, detached: true },
  { ...child, forEach: { items: '${workflow.inputs.list}', itemName: 'item', maxConcurrent: 2 } },
];

const graphSteps = (kinds: object[]) =>
  fc.array(
    fc.record({
      kind: oneOf(...kinds),
      after: fc.array(fc.nat(5), { maxLength: 2 }),
      when: sometimes(oneOf([isOne])),
      onFailure: sometimes(oneOf({ action: 'fail' }, { action: 'block' })),
    }),
    { minLength: 1, maxLength: 6 },
  );

export const graphs: fc.Arbitrary<Sample> = fc
  .tuple(
    fc.oneof(
      fc.record({ drawn: graphSteps([...repeatable, ...unrepeatable]), loops: oneOf(false) }),
      fc.record({ drawn: graphSteps(repeatable), loops: oneOf(true) }),
    ),
    oneOf(1, 3),
  )
  .map(([{ drawn, loops }, maxConcurrent]) => {
    const steps: Json[] = drawn.map(({ kind, after, ...options }, index) => {
      const needs = index === 0 ? [] : [...new Set(after.map((earlier) => `s${earlier % index}`))];
      return { key: `s${index}`, name: 'Step', needs, ...kind, ...options };
    });
    if (loops) {
      const last = steps.at(-1);
      const onFailure = { action: 'loop_back', to: last.needs[0] ?? last.key, max: 3 };
      const checks = [{ kind: 'value_equals', value: '${runtime.loop.currentPass}', equals: 2, domain: [1, 2, 3] }];
      steps.push({ key: 'again', name: 'Again', kind: 'condition', needs: [last.key], checks, onFailure });
      steps.push({ key: 'after', name: 'After', needs: [last.key], ...command });
    }
    const inputs = { n: { type: 'integer' }, list: { type: 'array' } };
    // File order must not be what keeps a step behind its needs.
    const workflow = {
      key: 'sample',
      name: 'Sample',
      version: '1.0.0',
      inputs,
      maxConcurrent,
      steps: steps.toReversed(),
    };
    return {
      definition: JSON.parse(JSON.stringify({ schemaVersion: 1, workflow })),
      needs: Object.fromEntries(steps.map(({ key, needs }) => [key, needs])),
    };
  });
