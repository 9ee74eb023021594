import { describe, expect, test } from 'vitest';
import { storedStateChars } from '../support/graph-store.js';
import { useService } from '../support/service.js';
import { post, runsOn } from './runs.js';

// Each value far over a limit would break this cap, or the test's time, if it were taken in whole.
const service = useService({ env: { NODE_OPTIONS: '--max-old-space-size=512' } });
const { save, start, read, stopped, run, openWait, temporal } = runsOn(service);

const MiB = 1024 * 1024;
const letters = (bytes) => `head -c ${bytes} /dev/zero | tr '\\0' x`;
const validate = (definitionYaml) => service.pm('validate', { definitionYaml });
const naming = (limit) => expect.stringMatching(limit);
const setSteps = (count) => Array.from({ length: count }, (_, index) => ({ set: index }));

describe('a definition', () => {
  const padded = (bytes) => 'name: big\nsteps: [{ set: 1 }]\n#'.padEnd(bytes, 'x');
  const nested = (depth) => `name: deep\nsteps: [{ set: ${'['.repeat(depth - 3)}${']'.repeat(depth - 3)} }]`;
  const aliases = Array.from({ length: 30 }, (_, n) => `  - set: &a${n + 1} [*a${n}, *a${n}, *a${n}]`).join('\n');

  test('may be 1 MiB, 32 levels deep and 2,000 steps long', async () => {
    expect(await validate(padded(MiB))).toMatchObject({ valid: true });
    expect(await validate(nested(32))).toMatchObject({ valid: true });
    expect((await run(setSteps(2000))).outputJson).toBe(1999);
  });

  test.each([
    ['size', () => padded(12 * MiB), /1 MiB/],
    ['nesting', () => nested(200_000), /32/],
    ['steps', () => JSON.stringify({ name: 'long', steps: setSteps(20_000) }), /2,?000/],
    ['aliases', () => `name: bomb\nsteps:\n  - set: &a0 x\n${aliases}`, /alias/i],
  ])('is refused far past its limit on %s', async (_, text, limit) => {
    expect(await validate(text())).toMatchObject({ valid: false, diagnostics: [{ message: naming(limit) }] });
  });
});

describe('data', () => {
  test('inputs may be 4 MiB', async () => {
    const workflowKey = await save([{ set: '${{ size(params.text) }}' }], { params: { text: { type: 'string' } } });
    const startWith = (bytes) => service.pm('start', { workflowKey, inputs: { text: 'x'.repeat(bytes) } });
    expect((await stopped((await startWith(4 * MiB - 20)).run.runUlid)).outputJson).toBe(4 * MiB - 20);
    expect((await startWith(15 * MiB)).error).toEqual({ code: 'too_large', message: naming(/4 MiB/) });
  });

  test('a callback may be 1 MiB, and a larger one leaves the wait open', async () => {
    const runId = await start([{ id: 'reply', wait: {} }, { set: '${{ size(steps.reply.payload) }}' }]);
    const { callbackUrl } = await openWait(runId);
    expect(await post(callbackUrl, 'x'.repeat(30 * MiB))).toBe(413);
    expect(await post(callbackUrl, 'x'.repeat(MiB))).toBe(200);
    expect((await stopped(runId)).outputJson).toBe(MiB);
  });

  test('a result may be 8 MiB, and the next step gets all of it', async () => {
    const steps = [
      { id: 'big', shell: letters(8 * MiB - 2) },
      { shell: 'wc -c', stdin: '${{ steps.big }}', parse: 'json' },
    ];
    expect((await run(steps)).outputJson).toBe(8 * MiB - 2);
    expect((await run([{ shell: letters(700 * MiB) }])).errorJson).toMatchObject({
      category: 'output_too_large',
      message: naming(/8 MiB/),
    });
  });

  test('the results of a run may be 64 MiB', async () => {
    const { errorJson } = await run([
      { id: 'loop', repeat: 1000, steps: [{ id: 'big', shell: letters(8 * MiB - 100) }] },
    ]);
    expect(errorJson).toMatchObject({ category: 'output_too_large', path: 'loop[8].big', message: naming(/64 MiB/) });
  });

  test('a chain of quick steps leaves its history behind while that is still quick to replay', async () => {
    const { runUlid, outputJson } = await run([{ repeat: 450, steps: [{ shell: 'echo ${{ index }}' }] }]);
    expect(outputJson).toBe('449');
    const { events } = await temporal().workflow.getHandle(runUlid).fetchHistory();
    expect(events[0].workflowExecutionStartedEventAttributes.continuedExecutionRunId).toBeTruthy();
  });

  test('what failed steps gave is not held on to, and a long history of it is left behind', async () => {
    const noisy = { id: 'noisy', shell: `${letters(4 * MiB)}; ${letters(MiB)} >&2; exit 1` };
    const runId = await start([{ each: 'range(40)', max_failures: 40, steps: [noisy] }, { fail: 'Keeps its state.' }]);
    expect((await stopped(runId)).errorJson.message).toBe('Keeps its state.');
    expect(await storedStateChars(service, runId)).toBeLessThan(MiB);
    const { events } = await temporal().workflow.getHandle(runId).fetchHistory();
    expect(events[0].workflowExecutionStartedEventAttributes.continuedExecutionRunId).toBeTruthy();
  });

  test('standard error that an expression reads counts as a result', async () => {
    const steps = [{ id: 'noisy', shell: `${letters(MiB)} >&2` }, { set: '${{ size(meta.noisy.stderr) }}' }];
    expect((await run(steps)).outputJson).toBe(MiB);
    expect((await run([{ repeat: 70, steps }])).errorJson).toMatchObject({ message: naming(/64 MiB/) });
  });

  test('64 steps at once may each take 200 KB', async () => {
    const count = { shell: 'wc -c', stdin: '${{ steps.text }}', parse: 'json' };
    const steps = [
      { id: 'text', shell: letters(200_000) },
      { each: 'range(64)', concurrency: 64, steps: [count] },
    ];
    expect((await run(steps)).outputJson).toEqual(Array(64).fill(200_000));
  });

  test('a 3 MB error message is cut, and the run fails', async () => {
    const { runUlid, status } = await run([{ id: 'text', shell: letters(3_000_000) }, { fail: '${{ steps.text }}' }]);
    expect(status).toBe('failed');
    expect((await read(runUlid, { includeWaits: true })).run.errorJson.message).toMatch(/cut from 3000000/);
  });

  test('an error message that is not valid text still closes the execution', async () => {
    const { runUlid } = await run(
      [{ fail: '${{ params.text }}' }],
      { params: { text: { type: 'string' } } },
      { text: '\ud800\0' },
    );
    await expect(temporal().workflow.getHandle(runUlid).result()).rejects.toMatchObject({
      cause: { type: 'failed_by_step' },
    });
  });
});

describe('work', () => {
  test('a fan-out may have 10,000 items, and a loop 10,000 passes', async () => {
    const items = { id: 'items', each: 'range(10000)', concurrency: 64, steps: [{ set: '${{ item }}' }] };
    const passes = { id: 'passes', repeat: 10_000, steps: [{ set: '${{ index }}' }] };
    const { outputJson } = await run([items, passes], { result: '${{ [size(steps.items), steps.passes] }}' });
    expect(outputJson).toEqual([10_000, 9999]);
  });

  test('far more of either is refused', async () => {
    const many = [
      { id: 'rows', shell: 'seq 500000', parse: 'lines' },
      { each: 'steps.rows', steps: [{ set: 1 }] },
    ];
    expect((await run(many)).errorJson).toMatchObject({ category: 'too_large', message: naming(/10000/) });
    const { diagnostics } = await validate('name: long\nsteps: [{ repeat: 1000000000, steps: [{ set: 1 }] }]');
    expect(diagnostics).toMatchObject([{ message: naming(/10,?000/) }]);
  });

  test('children may be nested 16 deep, and no deeper', async () => {
    let name = await save([{ set: 'bottom' }]);
    for (let depth = 1; depth < 16; depth++) name = await save([{ call: name }]);
    expect((await run([{ call: name }])).outputJson).toBe('bottom');
    const definitionJson = { name: 'too-deep', steps: [{ call: await save([{ call: name }]) }] };
    expect(JSON.stringify(await service.pm('test_definition', { definitionJson }))).toMatch(/limit of 16 levels/);
  });

  test('more children than one task may start all run', async () => {
    const name = await save([{ set: 'done' }]);
    const inner = { each: 'range(60)', concurrency: 60, steps: [{ call: name }] };
    const { outputJson } = await run([{ each: 'range(7)', concurrency: 7, steps: [inner] }]);
    expect(outputJson.flat()).toEqual(Array(420).fill('done'));
  });

  test('more timers than a history holds all fire', async () => {
    const inner = { each: 'range(50)', concurrency: 50, steps: [{ sleep: '200ms' }] };
    const { status } = await run([{ each: 'range(32)', concurrency: 32, steps: [inner] }]);
    expect(status).toBe('completed');
  });

  test('runaway steps and expressions hold up no other run, and a cancel gets through', async () => {
    const runUlid = await start([{ repeat: 10_000, steps: [{ repeat: 10_000, steps: [{ set: 1 }] }] }]);
    const [comprehension, pattern] = await Promise.all([
      run([{ set: '${{ range(10000).map(a, range(10000).map(b, a * b)) }}' }]),
      run([{ set: `\${{ "${'a'.repeat(200)}!".matches("^(a+)+$") }}` }]),
    ]);
    expect(comprehension.errorJson.message).toMatch(/cost/);
    expect(pattern.outputJson).toBe(false);
    await service.pm('cancel', { runUlid });
    expect((await stopped(runUlid)).status).toBe('cancelled');
  });
});
