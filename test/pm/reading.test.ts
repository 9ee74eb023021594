import { describe, expect, test } from 'vitest';
import { patchedBuild } from '../guarantees/patched-build.js';
import {
  child,
  command,
  forEach,
  gate,
  gives,
  graph,
  graphRuns,
  loop,
  post,
  refusal,
  takes,
  unique,
  values,
  wait,
} from '../support/graph.js';
import { backdateEnd, hasPayloads } from '../support/graph-store.js';
import { useService } from '../support/service.js';
import { until } from '../support/until.js';

// Each hold is logged as it begins, so that a default can be read without being waited out.
const holding = 'const deadline = Date.now() + watch.timeoutMs;';
const service = useService(() => ({
  env: patchedBuild('service/runs/watching.js', holding, `${holding} console.error('hold', runId, watch.timeoutMs);`),
}));
const { pm, save, run, read, reaches, childrenOf, openWait } = graphRuns(service);

const bytesOf = (value) => Buffer.byteLength(JSON.stringify(value));
const times = (count, make) => Array.from({ length: count }, (_, index) => make(index));

/** Follows the cursor of a collection to its end. */
async function allPages(action, args, pick, cursorName = 'cursor') {
  const pages = [];
  for (let cursor = null; pages.length === 0 || cursor;) {
    const [items, page] = pick(await pm(action, { ...args, [cursorName]: cursor }));
    expect(items).toBeInstanceOf(Array);
    expect(page.hasMore).toBe(page.nextCursor !== null);
    pages.push(items);
    cursor = page.nextCursor;
  }
  return pages;
}

/** Reads a cut value by the call that its marker names. */
async function paged(marker) {
  expect(marker).toMatchObject({ truncated: true, bytes: expect.any(Number), preview: expect.any(String) });
  const { action, ...args } = marker.page;
  let text = '';
  for (let offset = 0; offset !== null;) {
    const reply = await pm(action, { ...args, offset, limitChars: 1e6 });
    const page = reply.result ?? reply.definitionPage;
    text += page.text;
    offset = page.nextOffset;
  }
  return JSON.parse(text);
}

describe.concurrent('arguments', () => {
  test('the input schema is flat, and has every argument of every action', async () => {
    const { tools } = await (await service.connect()).client.listTools();
    const { inputSchema } = tools.find(({ name }) => name === 'pm_workflow');
    expect(JSON.stringify(inputSchema)).not.toMatch(/oneOf|anyOf|\$ref|\{\}/);
    for (const property of Object.values(inputSchema.properties)) expect(property.type).toBeTypeOf('string');
    const taken = Object.values((await pm('help')).actions).flatMap(({ required, optional }) => [
      ...required,
      ...optional,
    ]);
    expect(new Set(Object.keys(inputSchema.properties))).toEqual(new Set(['action', ...taken]));
  });

  test('JSON text is decoded only where no string is expected, and null is omitted', async () => {
    const { workflowKey } = await save(
      JSON.stringify(graph([], takes({ text: 'string', list: 'array', n: 'number', unused: 'string' }))),
    );
    const inputs = JSON.stringify({ text: '{"a":1}', list: '[1]', n: '2', unused: null });
    const { run } = await pm('start', {
      workflowKey,
      inputs,
      waitSeconds: '55',
      taskKey: '123',
      version: null,
      limit: null,
    });
    expect([run.status, run.taskKey, run.inputJson]).toEqual([
      'completed',
      '123',
      { text: '{"a":1}', list: [1], n: 2 },
    ]);
    expect((await pm('list_runs', { workflowKey, limit: '30', rootOnly: 'true' })).runs).toHaveLength(1);
    expect((await pm('events', { runUlid: run.runUlid, eventTypes: '["workflow_completed"]' })).events).toHaveLength(1);
  });

  test.for([
    [{}, 'needs `action`'],
    [{ action: 'get_runs' }, 'Did you mean'],
    [{ action: 'get_run' }, 'runUlid: it is required'],
    [{ action: 'get_run', runUlid: 'x', includeStep: true }, 'includeSteps'],
    [{ action: 'get_run', runUlid: 'x', waitSeconds: 301 }, '300'],
    [{ action: 'get_run', runUlid: 'a\0b' }, 'NUL'],
    [{ action: 'events', runUlid: 'x', limit: 501 }, '500'],
    [{ action: 'list_runs', status: 'done' }, 'completed'],
    [{ action: 'list_runs', cursor: 'next' }, 'nextCursor'],
    [{ action: 'get_run', runUlid: 'x', waitsCursor: 'next' }, 'nextCursor'],
    [{ action: 'list_runs', since: 'yesterday' }, 'duration'],
    [{ action: 'list_runs', idle: '2' }, 'idle'],
    [{ action: 'start', workflowKey: 'a', inputs: '{"a":' }, 'inputs: expected an object'],
    [{ action: 'help', topic: 'sleep' }, 'format'],
  ])('%j is refused with the cause', async ([args, cause]) => {
    expect(await service.call('pm_workflow', args)).toMatchObject(refusal('invalid_request', cause));
  });
});

describe.concurrent('get_run', () => {
  test('is compact by default, and each flag adds only its own collections', async () => {
    const started = await run(graph([command('say', 'printf hi'), wait('hold')]));
    const added = async (flag) => Object.keys(await read(started, flag && { [flag]: true })).slice(3);
    expect(Object.keys(await read(started))).toEqual(['ok', 'run', 'loopProgress']);
    expect(await added('includeSteps')).toEqual([
      'steps',
      'retryEligibilityByStepKey',
      'stepsPage',
      'attempts',
      'attemptsPage',
    ]);
    expect(await added('includeWaits')).toEqual(['waits', 'waitsPage']);
    expect(await added('includeChildren')).toEqual(['children']);
    expect(await added('includeAcceptedInputs')).toEqual(['acceptedInputs', 'acceptedInputsPage']);
    expect(await added('includeDefinition')).toEqual(['definition']);
    expect(await added('includeDependencies')).toEqual([]);
    expect(started).not.toHaveProperty('dependencyRevisionsJson');

    const { runUlid } = started;
    const { steps, waits } = await read(started, { includeSteps: true, includeWaits: true });
    expect(started).toMatchObject({
      workflowVersion: '1.0.0',
      status: 'waiting',
      currentStepKey: 'hold',
      rootRunUlid: runUlid,
      createdAt: expect.any(Number),
      temporalUrl: expect.stringContaining(runUlid),
      waitingOn: [{ stepKey: 'hold', kind: 'callback' }],
    });
    expect(steps[0]).toMatchObject({
      runUlid,
      attempt: 1,
      inputJson: { command: 'printf hi' },
      outputJson: { stdout: 'hi', ok: true },
    });
    expect(waits).toMatchObject([
      { runUlid, stepRunUlid: steps[1].stepRunUlid, kind: 'workflow_input', expectedOutcomesJson: ['done'] },
    ]);
  });

  const long = '長い説明。'.repeat(400);
  const loops = times(20, (n) => [values(`a${n}`), loop(`b${n}`, 1, [1, 2], { to: `a${n}`, max: 2 })]).flat();
  test.for([
    ['a callback', [wait('hold')]],
    ['twelve gates with long prompts', times(12, (n) => gate(`ask${n}`, { needs: [], humanGate: { prompt: long } }))],
    ['a long error', [command('fail', 'printf %s ${workflow.inputs.text} >&2; exit 1')]],
    ['many loops', [...loops, gate('ask', { humanGate: { prompt: long } })]],
  ])('a polling reply stays under 2 KiB with large inputs and %s', async ([, steps]) => {
    const started = await run(graph(steps, { ...takes({ text: 'string' }), maxConcurrent: 12 }), {
      inputs: { text: long },
      taskKey: 'TASK-1',
    });
    expect(started.errorJson ?? started.waitingOn[0]).toHaveProperty('stepKey');
    expect(bytesOf(await read(started))).toBeLessThan(2048);
    expect((await read(started, { includeWaits: true })).run.inputJson).toEqual({ text: long });
  });

  test('waitSeconds answers with the run as it stands when time is up, and reports progress', async () => {
    const started = await run(graph([{ key: 'nap', kind: 'sleep', seconds: 3600 }]), { waitSeconds: 0.2 });
    await reaches(started, 'waiting');
    let cancel: Promise<string> | undefined;
    const onprogress = ({ message }) => {
      cancel ??= pm('cancel', { runUlid: started.runUlid }).then(() => message);
    };
    const held = await service.pm('get_run', { runUlid: started.runUlid, waitSeconds: 55 }, { onprogress });
    expect([await cancel, held.run.status]).toEqual([`${started.runUlid} waiting nap`, 'cancelled']);
  });

  test('a reply is held for 50 s by default, 300 s with progress, and 15 s for a cancel', async () => {
    const heldFor = (runId) => until(() => Number(new RegExp(`hold ${runId} (\\d+)`).exec(service.log)?.[1]) / 1000);
    const { workflowKey: workflow } = await save(graph([]));
    const parked = await run(graph([wait('hold')]), { waitSeconds: 0 });
    const ids = [
      (await pm('test_definition', { definitionJson: graph([]) })).run.runUlid,
      (await service.gc('run', { workflow })).execution_id,
      (await service.gc('run', { workflow }, { onprogress() {} })).execution_id,
      (await service.gc('cancel', { id: parked.runUlid })).execution_id,
    ];
    expect(await Promise.all(ids.map(heldFor))).toEqual([50, 50, 300, 15]);
  });

  test('pages waits, the open ones first, and accepted inputs, also where a reply would overflow', async () => {
    const keys = times(64, (n) => `wait_${String(n).padStart(2, '0')}`);
    const started = await run(
      graph(
        keys.map((key) => wait(key, { needs: [] })),
        { maxConcurrent: 64 },
      ),
    );
    const { runUlid } = started;
    const waitPages = (args) =>
      allPages(
        'get_run',
        { runUlid, includeWaits: true, ...args },
        (reply) => [reply.waits, reply.waitsPage],
        'waitsCursor',
      );
    const keysOf = (items) => items.map(({ stepKey }) => stepKey);
    const crowded = await waitPages({ includeSteps: true });
    expect(crowded.length).toBeGreaterThan(1);
    expect(keysOf(crowded.toReversed().flat())).toEqual(keys);

    for (const { callbackUrl } of crowded.toReversed().flat().slice(1)) await post(callbackUrl);
    const pages = await waitPages({ limit: 30 });
    expect(pages.map(keysOf)).toEqual([[keys[0], ...keys.slice(35)], keys.slice(5, 35), keys.slice(1, 5)]);
    const inputs = await allPages(
      'get_run',
      { runUlid, includeAcceptedInputs: true, limit: 40 },
      (reply) => [reply.acceptedInputs, reply.acceptedInputsPage],
      'acceptedInputsCursor',
    );
    expect(inputs.map(keysOf)).toEqual([keys.slice(1, 41), keys.slice(41)]);
  });

  test('pages children in the order of their items', async () => {
    const inner = graph([], takes({ item: 'integer' }));
    await save(inner);
    const { runUlid } = await run(
      graph([child('fan', inner, forEach('${workflow.inputs.list}', 'item', 5))], takes({ list: 'array' })),
      { inputs: { list: [0, 1, 2, 3, 4] } },
    );
    const pages = await allPages('get_run', { runUlid, includeChildren: true, limit: 2 }, ({ children }) => {
      expect(children).toMatchObject({ total: 5, byStatus: { completed: 5 } });
      return [children.runs.map(({ itemIndex }) => itemIndex), children.page];
    });
    expect(pages).toEqual([[0, 1], [2, 3], [4]]);
  });

  test('a long run is read whole, in pages that end where a reply would overflow', async () => {
    const { runUlid } = await run(graph(times(450, (n) => values(`step_${n}`, { n }))));
    const keys = times(450, (n) => `step_${n}`);
    const args = { runUlid, includeSteps: true, limit: 500 };
    for (const pages of [
      await allPages('get_run', args, (reply) => [reply.steps, reply.stepsPage], 'stepsCursor'),
      await allPages('get_run', args, (reply) => [reply.attempts, reply.attemptsPage], 'attemptsCursor'),
      await allPages('events', { runUlid, limit: 500, eventTypes: ['step_completed'] }, (reply) => [
        reply.events,
        reply.page,
      ]),
    ]) {
      expect(pages.length).toBeGreaterThan(1);
      expect(pages.flat().map(({ stepKey }) => stepKey)).toEqual(keys);
    }
  });

  test('each value too large for a reply names the call that pages it', async () => {
    const text = '😀"\n'.repeat(15_000);
    const steps = [
      wait('reply', { outputs: {} }),
      command('print', 'cat', {
        inputs: { stdin: '${workflow.inputs.text}' },
        outputs: { copy: '$.normalized.stdout' },
      }),
      values('pad', { text }),
    ];
    const definitionJson = graph(steps, {
      ...takes({ text: 'string' }),
      ...gives({ copy: ['string', '${steps.print.outputs.copy}'] }),
    });
    const started = (await pm('test_definition', { definitionJson, inputs: { text } })).run;
    await post((await openWait(started)).callbackUrl, { text });
    expect(await paged((await reaches(started, 'completed')).outputJson.copy)).toEqual({ copy: text });

    const markerIn = (value) =>
      value?.truncated && value.page
        ? value
        : Object.values(typeof value === 'object' ? (value ?? {}) : {})
            .map(markerIn)
            .find(Boolean);
    const reply = await read(started, { includeSteps: true, includeAcceptedInputs: true, includeDefinition: true });
    expect(bytesOf(reply)).toBeLessThanOrEqual(64 * 1024);
    expect(await paged(markerIn(reply.run.inputJson))).toEqual({ text });
    expect(await paged(markerIn(reply.steps[1].outputJson))).toEqual({ copy: text });
    expect(await paged(markerIn(reply.acceptedInputs))).toEqual({ text });
    expect(await paged(markerIn(reply.definition))).toEqual(definitionJson);
    const { events } = await pm('events', {
      runUlid: started.runUlid,
      eventTypes: ['step_completed'],
      includePayload: true,
    });
    expect(await paged(markerIn(events[1].payloadJson.normalized))).toMatchObject({ stdout: text, exitCode: 0 });
    expect(await paged(markerIn(await pm('get', { contentHash: (await save(definitionJson)).contentHash })))).toEqual(
      definitionJson,
    );

    const page = (args) => service.pm('get_run', { runUlid: started.runUlid, stepKey: 'print', ...args });
    expect((await page({ offset: 2, limitChars: 8 })).result).toMatchObject({
      text: 'copy":"',
      nextOffset: 9,
      attempt: 1,
    });
    expect(JSON.parse((await page({ part: 'input' })).result.text).preview).toContain('"command":"cat"');
    expect(await page({ stepKey: 'prnit' })).toMatchObject(refusal('not_found', 'print'));
  });
});

describe.concurrent('lists', () => {
  test('list_runs takes every filter, and pages newest first', async () => {
    const projectKey = unique('project');
    const inner = graph([command('fail', 'exit 1')]);
    await save(inner);
    const done = await run(graph([], { name: `Named ${projectKey}` }), { projectKey, taskKey: `${projectKey}-1` });
    const root = await run(graph([child('call', inner)]), { projectKey, contextRef: `${projectKey}-c` });
    const [leaf] = await childrenOf(root);
    for (const [filter, expected] of [
      [{}, [leaf, root, done]],
      [{ workflowKey: root.workflowKey }, [root]],
      [{ taskKey: done.taskKey }, [done]],
      [{ contextRef: root.contextRef }, [leaf, root]],
      [{ status: 'completed' }, [done]],
      [{ status: 'blocked', rootOnly: true }, [root]],
      [{ parentRunUlid: root.runUlid }, [leaf]],
      [{ rootRunUlid: root.runUlid }, [leaf, root]],
      [{ query: `NAMED ${projectKey}` }, [done]],
      [{ category: 'command_failed' }, [leaf]],
      [{ since: '1h', idle: '1ms' }, [leaf, root, done]],
      [{ since: '1ms' }, []],
      [{ idle: '1h' }, []],
      [{ projectKey: 'other' }, []],
    ]) {
      const pages = await allPages('list_runs', { projectKey, limit: 2, ...filter }, ({ runs, page }) => [runs, page]);
      expect(
        pages.flat().map(({ runUlid }) => runUlid),
        JSON.stringify(filter),
      ).toEqual(expected.map(({ runUlid }) => runUlid));
    }
  });

  test('events tell the story in order, with payloads only on request', async () => {
    const { runUlid } = await run(
      graph([command('say', 'printf hi', { outputs: { text: '$.normalized.stdout' } }), command('fail', 'exit 4')]),
    );
    const { events } = await pm('events', { runUlid });
    expect(events.map(({ eventType, stepKey = '' }) => `${eventType} ${stepKey}`.trim())).toEqual([
      'workflow_started',
      'step_started say',
      'step_completed say',
      'step_started fail',
      'step_blocked fail',
      'workflow_blocked fail',
    ]);
    expect(JSON.stringify(events)).not.toContain('payloadJson');
    expect((await pm('events', { runUlid, afterSeq: events[1].seq })).events).toEqual(events.slice(2));
    expect(await allPages('events', { runUlid, limit: 4 }, ({ events, page }) => [events, page])).toEqual([
      events.slice(0, 4),
      events.slice(4),
    ]);
    const eventTypes = ['step_completed', 'workflow_blocked'];
    expect((await pm('events', { runUlid, eventTypes, includePayload: true })).events).toMatchObject([
      { payloadJson: { toolName: 'command', action: 'run', normalized: { exitCode: 0 }, outputs: { text: 'hi' } } },
      {
        stepRunUlid: events[3].stepRunUlid,
        payloadJson: { category: 'command_failed', message: expect.stringContaining('4') },
      },
    ]);
  });
});

test('the step to retry has its eligibility on a page that ends before it', async () => {
  const stopped = await run(graph([...times(60, (index) => values(`s${index}`)), command('last', 'exit 1')]));
  const page = await read(stopped, { includeSteps: true, includeWaits: true, includeChildren: true });
  expect(page.stepsPage.hasMore).toBe(true);
  expect(page.retryEligibilityByStepKey.last).toMatchObject({ eligible: true, latestAttempt: 1 });
});

test("a history's payloads go once Temporal's retention is over, and the run stays whole", async () => {
  const definition = graph([values('only')], {
    ...takes({ text: 'string' }),
    ...gives({ text: ['string', '${workflow.inputs.text}'] }),
  });
  const inputs = { text: 'x'.repeat(20_000) };
  const [old, recent] = [await run(definition, { inputs }), await run(definition, { inputs })];
  await until(() => hasPayloads(service, old.runUlid));
  const dayMs = 24 * 60 * 60 * 1000;
  await backdateEnd(service, old.runUlid, Date.now() - 91 * dayMs);
  await backdateEnd(service, recent.runUlid, Date.now() - 89 * dayMs);
  await service.restart();
  await until(async () => !(await hasPayloads(service, old.runUlid)));
  expect(await hasPayloads(service, recent.runUlid)).toBe(true);
  expect((await read(old)).run.outputJson).toEqual(inputs);
});
