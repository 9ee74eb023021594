import { randomUUID } from 'node:crypto';
import { mkdirSync, statSync, writeFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { openStore } from '../../src/store/open.js';
import { inChunks } from '../../src/store/store.js';
import type { RunRow } from '../../src/store/tables.js';
import { crewOf, held } from '../agents/crew.js';
import type { Json } from '../support/mcp-client.js';
import { useMockModel } from '../support/mock-model.js';
import { isAlive } from '../support/processes.js';
import { useService } from '../support/service.js';
import { until } from '../support/until.js';
import { cel, linesOf, pipelinesOf, post, uniqueName } from './pipelines.js';

const model = useMockModel();
const service = useService(() => ({ config: { models: model.models }, env: { HOME: service.work } }));
const { gc, pm } = service;
const { write, run, start, newFile, openWait, decide } = pipelinesOf(service);

const isoTime = expect.stringMatching(/^\d{4}-\d\d-\d\dT[\d:.]+Z$/);
const threeSteps = [
  { id: 'first', set: 1 },
  { id: 'second', set: { n: 2 } },
  { id: 'tail', tool: 'gc.retain', with: { key: 'k', value: 3 } },
];
const parked = [{ id: 'hook', wait: {} }];
const idsOf = ({ executions }: Json) => executions.map(({ id }: Json) => id);
const isGone = async (id: string) => (await gc('show', { id })).error?.code === 'not_found';

async function callerWith(access: string) {
  const { token } = await service.api('admin', { action: 'create_token', name: uniqueName(), access });
  return service.connect({ token });
}

/** One execution of one workflow in each status. */
async function oneOfEach() {
  const workflow = write({
    params: { end: { type: 'string', required: true } },
    steps: [
      { id: 'stop', if: 'params.end == "failed"', fail: 'Broken.' },
      { if: 'params.end == "halted"', halt: 'Look.' },
      { if: 'params.end in ["waiting", "cancelled"]', wait: {} },
    ],
  });
  const ids: Record<string, string> = {};
  for (const end of ['completed', 'failed', 'halted', 'cancelled', 'waiting']) {
    ids[end] = (await gc('run', { workflow, params: { end } })).execution_id;
  }
  await gc('cancel', { id: ids.cancelled });
  return { workflow, ids };
}

test('the description and the schema are small, flat and complete', async () => {
  const { tools } = await (await service.connect()).client.listTools();
  const { description, inputSchema } = tools.find(({ name }) => name === 'gc_workflow') as Json;
  expect(Buffer.byteLength(description + JSON.stringify(inputSchema))).toBeLessThan(3.5 * 1024);
  const names = `id key async force limit action params reason return select status dry_run timeout interval workflow
    run_timeout execution_id include_hidden older_than_hours execution_timeout`.split(/\s+/);
  expect(Object.keys(inputSchema.properties)).toEqual(expect.arrayContaining(names));
  for (const property of Object.values(inputSchema.properties))
    expect(property).toHaveProperty('type', expect.any(String));
  expect(inputSchema.required).toEqual(['action']);
});

describe.concurrent('arguments', () => {
  test.each([
    ['runn', {}, 'Did you mean "run"'],
    ['run', {}, '`workflow`'],
    ['run', { workflow: 'x', timeuot: 1 }, 'Did you mean "timeout"'],
    ['run', { workflow: 'x', timeout: 0 }, 'positive number of seconds'],
    ['run', { workflow: 'x', run_timeout: 'soon' }, 'positive number of seconds'],
    ['run', { workflow: 'x', params: '[1]' }, 'params: expected an object'],
    ['run', { workflow: 'x', params: '{"a":' }, 'params: expected an object'],
    ['show', {}, '`id`'],
    ['watch', {}, '`id`'],
    ['list', { status: 'done' }, 'completed'],
    ['list', { select: 'id,staus' }, 'Did you mean "status"'],
    ['help', {}, 'pm_workflow help'],
    ['status', {}, 'Did you mean "show"'],
    ['run', { workflow: 'x', inputs: {} }, 'Did you mean "params"'],
    ['run', { workflow: 'x', from_step: 'a' }, '"resume"'],
    ['run', { workflow: 'x', cron: '0 3 * * *' }, '"schedule_add"'],
    ['prune', { id: 'x' }, '"delete"'],
    ['prune', { id: '' }, '"delete"'],
    ...['run', 'resume', 'cancel', 'dismiss', 'delete'].map((action) => [
      action,
      { dry_run: true },
      'nothing was done',
    ]),
  ] as [string, object, string][])('%s with %o is refused', async (action, args, cause) => {
    expect((await gc(action, args)).error).toEqual({
      code: 'invalid_request',
      message: expect.stringContaining(cause),
    });
  });

  test('a key that is misspelt deep inside an argument gets the nearest one', async () => {
    const crew = crewOf(service);
    const stages = ['One', 'Two'].map((name) => ({ name, prompt: 'Go.', deferal: {} }));
    const { error } = await crew.work('start_workflow', { agent: await crew.agent(), objective: 'Go.', stages });
    expect(error.message).toContain('stages[0]: there is no key "deferal". Did you mean "deferral"?');
  });

  test('execution_id stands for id, and id wins', async () => {
    const { execution_id: id } = await run(threeSteps);
    for (const action of ['show', 'get_execution', 'detail', 'context', 'wait', 'watch', 'cancel', 'dismiss']) {
      expect(await gc(action, { execution_id: id })).toMatchObject({ ok: true });
      expect((await gc(action, { id: 'absent', execution_id: id })).error.code).toBe('not_found');
    }
  });

  test('text is decoded only where no string is expected, and what is unused is passed over', async () => {
    const workflow = write({
      params: { text: { type: 'string' }, n: { type: 'integer' }, names: { type: 'list<string>' } },
      steps: [{ set: cel('params') }],
    });
    const params = JSON.stringify({ text: '{"a": 1}', n: '30', names: ['x'] });
    const unused = { select: null, return: null, id: null, limit: 5, dry_run: false, force: false };
    const reply = await gc('run', { workflow, params, async: 'false', timeout: '600', ...unused });
    expect(reply.result).toEqual({ text: '{"a": 1}', n: 30, names: ['x'] });
    expect((await gc('list', { workflow, limit: '30' })).executions).toHaveLength(1);
  });

  test.each([
    [{}, 'since'],
    [{ since: 'x', sinse: 'y' }, 'sinse'],
    [{ since: 'x', projects: [1] }, 'projects'],
    [{ since: 'y' }, 'one of'],
  ])('the params %o are refused, and nothing starts', async (params, cause) => {
    const declared = {
      since: { type: 'string', required: true, enum: ['x'] },
      projects: { type: 'list<string>', default: [] },
    };
    const workflow = write({ params: declared, steps: threeSteps });
    expect((await gc('run', { workflow, params })).error).toEqual({
      code: 'invalid_inputs',
      message: expect.stringContaining(cause),
    });
    expect((await gc('list', { workflow })).executions).toEqual([]);
  });
});

describe.concurrent('run', () => {
  const head = { ok: true, execution_id: expect.any(String), status: 'complete', last_step: 'second' };
  const steps = { first: 1, second: { n: 2 }, tail: null };
  const trace = Object.entries({ first: 'set', second: 'set', tail: 'tool' }).map(([step, type]) => ({
    step,
    type,
    status: 'completed',
    attempt: 1,
    started_at: isoTime,
    duration_ms: expect.any(Number),
  }));

  test.each([
    [{}, { result: { n: 2 } }],
    [{ return: 'result' }, { result: { n: 2 } }],
    [{ return: 'steps' }, { result: { n: 2 }, steps }],
    [{ return: 'trace' }, { trace }],
    [{ return: 'full' }, { result: { n: 2 }, steps, trace }],
    [{ select: 'first' }, { last_step: 'first', selected_step: 'first', result: 1 }],
    [{ select: 'tail' }, { last_step: 'tail', selected_step: 'tail', result: null }],
    [{ select: 'first, tail', return: 'full' }, { selected: { first: 1, tail: null } }],
  ])('%o shapes the reply', async (args, shaped) => {
    expect(await run(threeSteps, args)).toEqual({ ...head, ...shaped });
  });

  test('names the final step when every result is null', async () => {
    const reply = await run([threeSteps[2], { id: 'note', tool: 'gc.notify', with: { message: 'Hi.' } }]);
    expect(reply).toEqual({ ...head, last_step: 'note', result: null });
  });

  test.each([0, false, ''])('takes %o for a result', async (value) => {
    expect(await run([{ set: 1 }, { id: 'second', set: value }])).toEqual({ ...head, result: value });
  });

  test('refuses to select a step that does not exist before anything starts', async () => {
    const workflow = write(threeSteps);
    expect((await gc('run', { workflow, select: 'secnd' })).error.message).toContain('Did you mean "second"');
    expect((await gc('list', { workflow })).executions).toEqual([]);
  });

  test('a failed run is a failed call', async () => {
    expect(await run([{ set: 1 }, { id: 'bad', shell: 'echo Disk full >&2; exit 2' }])).toMatchObject({
      ok: false,
      status: 'failed',
      last_step: 'bad',
      result: null,
      error: { step: 'bad', category: 'command_failed', message: expect.stringContaining('Disk full') },
    });
  });

  test('a step with no id is named for its number, and comes with its line', async () => {
    const failed = await run('steps:\n  - set: 1\n\n  - each: [1]\n    steps:\n      - shell: exit 3\n');
    const error = { step: 'step_3', path: 'step_2[0].step_3', line: 6 };
    const id = failed.execution_id;
    expect(failed.error).toMatchObject(error);
    expect((await gc('show', { id })).execution.error).toMatchObject(error);
    expect((await gc('detail', { id })).steps).toMatchObject([{ step: 'step_1', line: 2 }, { line: 4, error }, error]);
  });

  test('last_step never names a selected step that has not run', async () => {
    const reply = await run([{ id: 'stop', halt: 'Look.' }, ...threeSteps], { select: 'first' });
    expect(reply).toMatchObject({ status: 'halted', last_step: 'stop', selected_step: 'first', result: null });
  });

  test('async answers at once, and wait gives the outcome', async () => {
    const started = await run([...parked, ...threeSteps], { async: true });
    expect(started).toEqual({ ok: true, status: 'started', execution_id: expect.any(String) });
    const waiting = gc('wait', { id: started.execution_id, interval: '1' });
    await post((await openWait(started.execution_id, 'hook')).callback_url);
    expect(await waiting).toEqual({ ...head, result: { n: 2 } });
  });

  test.each(['none', 'infinity', 'infinite'])('"%s" lifts either deadline', async (none) => {
    expect((await run([{ sleep: '50ms' }], { timeout: none, run_timeout: none })).status).toBe('complete');
  });

  test.each(['run_timeout', 'execution_timeout'])('%s fails the run itself', async (name) => {
    expect((await run([{ sleep: '1h' }], { [name]: '0.2' })).error.category).toBe('timeout');
  });

  test('returns when a person is needed, and so does wait', async () => {
    const reply = await run([{ id: 'ask', approve: 'Ship it?' }]);
    const command = `holdfast approve ${reply.execution_id} ask`;
    expect(reply).toMatchObject({ status: 'waiting', waiting_on: [{ step: 'ask', prompt: 'Ship it?', command }] });
    expect(await gc('wait', { id: reply.execution_id })).toEqual(reply);
  });

  test('a value too large for the reply comes with the call that pages it', async () => {
    const big = [
      { id: 'result', shell: 'yes ä | head -n 40000' },
      { id: 'list', set: cel('range(10000).map(n, "item " + string(n))') },
    ];
    const { execution_id: id, result, steps } = await run(big, { return: 'steps' });
    async function readAll({ page }: Json) {
      let text = '';
      for (let offset = page.offset; offset !== null;) {
        const piece = await service.call('gc_workflow', { ...page, offset, limit_chars: 50_000 });
        text += piece.value;
        offset = piece.next_offset;
      }
      return text;
    }
    const text = 'ä\n'.repeat(40_000).trimEnd();
    expect(JSON.parse(await readAll(result))).toHaveLength(10_000);
    expect(await readAll(steps.result)).toBe(text);
    expect(await readAll((await gc('wait', { id, select: 'result' })).result)).toBe(text);
    expect(await readAll((await gc('detail', { id })).steps[0].result)).toBe(text);
    expect(await readAll((await gc('show', { id })).execution.runtime.steps.result)).toBe(text);
    expect(await readAll((await gc('context', { id, key: 'steps.result' })).value)).toBe(text);
  });
});

describe.concurrent('choosing a workflow', () => {
  test('a saved key runs its newest version, and a file of that name comes first', async () => {
    const name = uniqueName();
    for (const version of ['1.9.0', '1.10.0']) {
      await pm('save_definition', { definitionJson: { name, version, steps: [{ set: version }] } });
    }
    expect((await gc('run', { workflow: name })).result).toBe('1.10.0');
    expect((await gc('list_workflows', { select: name })).workflows).toMatchObject([{ name, file: null }]);
    write([{ set: 'file' }], name);
    expect((await gc('run', { workflow: name })).result).toBe('file');
    expect((await gc('run', { workflow: `${name}@1.9.0` })).result).toBe('1.9.0');
    expect((await gc('run', { workflow: `${name}@3.0.0` })).error.message).toContain('1.10.0');
    expect((await gc('run', { workflow: `${name}x` })).error.message).toContain(`Did you mean "${name}"`);
  });

  test.each(['yaml', 'yml', 'json'])(
    'a .%s file in the original tool’s folder runs, unless the home has its name',
    async (extension) => {
      const [folder, workflow] = [join(service.work, '.config/gc/workflows'), uniqueName()];
      mkdirSync(folder, { recursive: true });
      writeFileSync(join(folder, `${workflow}.${extension}`), '{"steps": [{"set": "theirs"}]}');
      expect((await gc('run', { workflow })).result).toBe('theirs');
      write([{ set: 'ours' }], workflow);
      expect((await gc('run', { workflow })).result).toBe('ours');
    },
  );

  test('a file with a fault keeps its name, so that no other workflow runs in its place', async () => {
    const name = uniqueName();
    await pm('save_definition', { definitionJson: { name, steps: [{ set: 'saved' }] } });
    write({ name, steps: [{ sett: 'file' }] });
    expect((await gc('run', { workflow: name })).error.code).toBe('invalid_definition');
  });

  test('a saved graph runs by its key', async () => {
    const key = uniqueName();
    const steps = [{ key: 'nap', name: 'Nap', kind: 'sleep', seconds: 0 }];
    await pm('save_definition', {
      definitionJson: { schemaVersion: 1, workflow: { key, name: key, version: '1.0.0', steps } },
    });
    expect(await gc('run', { workflow: key })).toMatchObject({ status: 'complete', last_step: 'nap' });
  });

  test('only a local caller may give a path', async () => {
    const file = `${newFile()}.yaml`;
    writeFileSync(file, 'steps: [{ set: by path }]');
    expect((await gc('run', { workflow: file })).error.code).toBe('forbidden');
    const local = await service.connect({ transport: 'stdio' });
    expect((await local.gc('run', { workflow: basename(file) })).result).toBe('by path');
    expect((await local.gc('run', { workflow: 'absent.yaml' })).error.code).toBe('not_found');
  });

  test('list_workflows gives summaries, bodies on request, and the error of a broken file', async () => {
    const body = 'description: Says hi.\nsteps: [{ set: hi }]\n';
    const [name, broken] = [write(body), write('steps:\n  - shel: ls\n')];
    const twin = write(`name: ${name}\n${body}`, `z${name}`);
    const file = join(service.home, 'workflows', `${name}.yaml`);
    const summary = { name, file, description: 'Says hi.', size_bytes: statSync(file).size };
    const { workflows, folders } = await gc('list_workflows');
    expect(folders).toContain(join(service.home, 'workflows'));
    expect(workflows).toContainEqual(summary);
    expect(workflows.find((row: Json) => row.name === broken).error).toMatch(/Line 2.*shell/);
    expect(workflows.find((row: Json) => row.file?.includes(twin)).error).toContain(file);
    expect((await gc('run', { workflow: broken })).error.code).toBe('invalid_definition');
    const selected = await gc('list_workflows', { select: `${name},${broken}`, return: 'summary' });
    expect(selected.workflows).toHaveLength(3);
    expect(selected.workflows).toContainEqual({ ...summary, params: {}, body });
    const page = await gc('list_workflows', { return: 'full', limit: 2 });
    expect(page).toMatchObject({ workflows: Array(2).fill({ body: expect.any(String) }), next_offset: 2 });
  });
});

describe.concurrent('resume', () => {
  test('goes on after a halt, named by id or by workflow', async () => {
    const file = newFile();
    const workflow = write({
      params: { n: { type: 'integer', default: 1 } },
      steps: [{ shell: `echo x >> ${file}` }, { id: 'one', halt: 'First.' }, { halt: 'Second.' }, { set: 'done' }],
    });
    const halted = await gc('run', { workflow });
    const id = halted.execution_id;
    expect(halted).toMatchObject({ ok: true, status: 'halted', last_step: 'one', message: 'First.' });
    expect((await gc('resume', { id, params: { n: 2 } })).error.message).toContain('"n" differs');
    const again = { id, params: { n: 1 }, request_id: randomUUID() };
    expect((await gc('resume', again)).message).toBe('Second.');
    expect((await gc('resume', again)).message).toBe('Second.');
    expect(await gc('resume', { workflow })).toMatchObject({ execution_id: id, status: 'complete', result: 'done' });
    expect(linesOf(file)).toEqual(['x']);
    expect((await gc('resume', { id })).error.code).toBe('not_retryable');
  });

  test('takes the file’s name for a workflow that calls itself something else', async () => {
    const workflow = write({ name: uniqueName(), steps: [{ halt: 'Look.' }, { set: 'done' }] });
    expect((await gc('resume', { workflow })).error.code).toBe('not_found');
    const { execution_id } = await gc('run', { workflow });
    expect(await gc('resume', { workflow })).toMatchObject({ execution_id, result: 'done' });
  });

  test('from_step repeats with fresh keys and URLs, and sets the earlier results aside', async () => {
    const file = newFile();
    const { execution_id: id } = await run([
      { id: 'kept', set: 'kept' },
      { id: 'count', shell: `echo $HOLDFAST_IDEMPOTENCY_KEY >> ${file}; wc -l < ${file}`, parse: 'json' },
      ...parked,
      { branch: [{ if: 'steps.count == 1', steps: [{ id: 'once', set: 'first time' }, { fail: 'Again.' }] }] },
    ]);
    const { callback_url: oldUrl } = await openWait(id, 'hook');
    await post(oldUrl);
    expect((await gc('wait', { id })).status).toBe('failed');
    expect((await gc('resume', { id, from_step: 'cont' })).error.code).toBe('invalid_request');
    const [{ callback_url: newUrl }] = (await gc('resume', { id, from_step: 'count' })).waiting_on;
    expect(newUrl).not.toBe(oldUrl);
    await post(newUrl);
    const { selected } = await gc('wait', { id, select: 'kept,count,once' });
    expect(selected).toEqual({ kept: 'kept', count: 2, once: null });
    expect((await gc('context', { id, key: 'once' })).error.code).toBe('not_found');
    expect((await gc('detail', { id })).steps.map(({ step }: Json) => step)).not.toContain('once');
    expect(new Set(linesOf(file)).size).toBe(2);
  });
});

describe.concurrent('wait and watch', () => {
  test('they stop at their timeout, with progress meanwhile, and the run goes on', async () => {
    const id = (await run(parked)).execution_id;
    const messages: unknown[] = [];
    const onprogress = ({ message }: Json) => messages.push(message);
    const holding = gc('wait', { id, timeout: 'none', interval: 0.1 }, { onprogress });
    await until(() => messages.length >= 2);
    expect(messages.slice(0, 2)).toEqual(Array(2).fill(`status status=waiting step=hook id=${id}`));
    const waited = await gc('wait', { id, timeout: 0.1 });
    expect(waited).toMatchObject({ ok: true, status: 'waiting', timed_out: true });
    expect(await gc('watch', { id, timeout: 0.1 })).toMatchObject({ final_event: 'timeout', timed_out: true });
    expect((await post(waited.waiting_on[0].callback_url)).status).toBe(200);
    expect((await holding).status).toBe('complete');
  });

  test('watch sends each event, holds through an approval, and returns the last', async () => {
    const id = await start([
      { id: 'ask', approve: 'Go?' },
      { id: 'last', set: 'done' },
    ]);
    const sent: Json[] = [];
    const watching = gc('watch', { id, interval: 600 }, { onprogress: (progress) => sent.push(progress) });
    await until(() => sent.some(({ message }) => message === `step_started step=ask id=${id}`));
    await decide(id, 'approved');
    const reply = await watching;
    expect(reply).toMatchObject({ id, final_event: 'final', terminal: { status: 'completed', result: 'done' } });
    const data = { id, step: 'last' };
    expect(reply.events).toContainEqual({ event: 'step_completed', data, rawData: JSON.stringify(data) });
    expect(reply.event_count).toBe(reply.events.length);
    const numbered = reply.events.map(({ event }: Json, index: number) => [index + 1, event]);
    expect(sent.map(({ progress, message }) => [progress, message.split(' ')[0]])).toEqual(numbered);
  });

  test('watch is a failed call when the run fails', async () => {
    const reply = await gc('watch', { id: await start([{ fail: 'No.' }]) });
    expect(reply).toMatchObject({ ok: false, error: { message: 'No.' }, terminal: { status: 'failed' } });
  });
});

describe.concurrent('reading', () => {
  test('show, detail and context describe one execution', async () => {
    const workflow = write({
      params: { names: { type: 'list<string>' } },
      steps: [
        { id: 'all', each: 'params.names', steps: [{ id: 'say', shell: `echo ${cel('item')}` }] },
        { id: 'child', call: write([{ set: 'inner' }]) },
      ],
    });
    const params = { names: ['a', 'bcd'] };
    const { execution_id: id } = await gc('run', { workflow, params });

    const shown = await gc('show', { id });
    const runtime = { params, result: 'inner', steps: { all: ['a', 'bcd'], say: 'bcd', child: 'inner' } };
    expect(shown.execution).toMatchObject({ id, workflow, status: 'completed', ended_at: isoTime, runtime });
    expect(shown.execution.runtime.trace).toHaveLength(4);
    expect(await gc('get_execution', { id })).toEqual(shown);

    const { steps } = await gc('detail', { id });
    expect(steps).toMatchObject([
      { step: 'all', type: 'each' },
      { step: 'say', path: 'all[0].say', status: 'completed', result: 'a', meta: { exit_code: 0 } },
      { path: 'all[1].say', result: 'bcd' },
      { step: 'child', type: 'call' },
    ]);
    expect((await gc('show', { id: steps[3].child_execution_id })).execution.parent_id).toBe(id);
    expect(await gc('detail', { id, offset: 1, limit: 2 })).toMatchObject({ steps: steps.slice(1, 3), next_offset: 3 });

    expect((await gc('context', { id })).keys).toEqual(['params', 'result', 'all', 'say', 'child']);
    expect((await gc('context', { id, key: 'params' })).value).toEqual(params);
    expect(await gc('context', { id, key: 'all[0].say' })).toMatchObject({ value: 'a', meta: { status: 'completed' } });
    const page = await gc('context', { id, key: 'say', offset: 1, limit_chars: 1 });
    expect(page).toMatchObject({ value: 'c', encoded: false, total_chars: 3, truncated: true, next_offset: 2 });
    expect((await gc('context', { id, key: 'nope' })).error.message).toContain('all, ');
  });

  test('lists filter, shape and page, and the report adds them up', async () => {
    const { workflow, ids } = await oneOfEach();
    const list = (args: object = {}) => gc('list_executions', { workflow, ...args });
    const all = await list();
    expect(all.executions).toEqual(
      Object.entries(ids)
        .reverse()
        .map(([status, id]) => ({ id, workflow, status, started_at: isoTime, updated_at: isoTime })),
    );
    expect(await gc('list', { workflow, return: 'summary' })).toEqual(all);
    for (const [status, id] of Object.entries({ ...ids, running: ids.waiting, complete: ids.completed })) {
      expect(idsOf(await list({ status }))).toEqual([id]);
    }
    expect((await list({ return: 'full', limit: 1 })).executions).toMatchObject([
      { runtime: { params: { end: 'waiting' } } },
    ]);
    const picked = await list({ select: 'id,status', return: 'full', limit: 2 });
    expect(picked.executions).toEqual(['waiting', 'cancelled'].map((status) => ({ id: ids[status], status })));
    expect(idsOf(await list({ cursor: picked.next_cursor }))).toEqual(idsOf(all).slice(2));

    const counts = { running: 0, waiting: 1, completed: 1, failed: 1, halted: 1, cancelled: 1 };
    const figures = { total: 5, counts, success_rate: 0.5, duration_ms: { median: expect.any(Number) } };
    expect(await gc('report', { workflow })).toMatchObject({
      ...figures,
      window: { covers_all: true },
      workflows: [{ workflow, ...figures }],
      stale: [],
      stale_checked_all: true,
      worker_alive: true,
      recent_failures: [{ id: ids.failed, error: { step: 'stop', message: 'Broken.' } }],
    });

    await gc('dismiss', { id: ids.failed, reason: 'Known.' });
    expect(idsOf(await list())).not.toContain(ids.failed);
    expect((await list({ include_hidden: true, status: 'failed' })).executions).toMatchObject([{ hidden: true }]);
    expect((await gc('report', { workflow })).recent_failures).toEqual([]);
    const { events } = await pm('events', { runUlid: ids.failed, eventTypes: ['dismissed'], includePayload: true });
    expect(events).toMatchObject([{ payloadJson: { actor: 'local', reason: 'Known.' } }]);
  });
});

describe.concurrent('cleaning up', () => {
  test('delete takes the children too', async () => {
    const { execution_id: id } = await run([{ call: write([{ set: 1 }]) }]);
    const child = (await gc('detail', { id })).steps[0].child_execution_id;
    const deletion = { id, request_id: randomUUID() };
    expect(await gc('delete', deletion)).toMatchObject({ deleted: true, deleted_children: 1 });
    expect([await isGone(id), await isGone(child)]).toEqual([true, true]);
    expect((await gc('delete', deletion)).deleted).toBe(true);
  });

  test('delete refuses a running execution; force stops its command and lets it clean up', async () => {
    const [pid, cleaned] = [newFile(), newFile()];
    const id = await start({
      steps: [{ shell: `echo $$ > ${pid}; exec sleep 600` }],
      finally: [{ shell: `echo yes > ${cleaned}` }],
    });
    await until(() => linesOf(pid)[0]);
    expect((await gc('delete', { id })).error.code).toBe('run_active');
    expect((await gc('delete', { id, force: true, timeout: 45 })).deleted).toBe(true);
    expect([await isGone(id), isAlive(Number(linesOf(pid)[0])), linesOf(cleaned)]).toEqual([true, false, ['yes']]);
  });

  test('a forced delete is not held up by a clean-up that never ends', async () => {
    const { execution_id: id } = await run({ steps: parked, finally: [{ sleep: '1h' }] });
    expect((await gc('delete', { id, force: 'true', timeout: 0.2 })).deleted).toBe(true);
  });

  test('prune takes only ended executions that are old enough', async () => {
    const { workflow, ids } = await oneOfEach();
    const prune = async (args: object) => (await gc('prune', { workflow, older_than_hours: 0, ...args })).execution_ids;
    await gc('dismiss', { id: ids.failed });
    expect((await gc('prune', { workflow })).count).toBe(0);
    expect(await prune({ dry_run: true })).toEqual([ids.completed, ids.failed, ids.cancelled]);
    const firstTwo = await gc('prune', { workflow, older_than_hours: 0, dry_run: true, limit: 2 });
    expect(firstTwo).toMatchObject({ execution_ids: [ids.completed, ids.failed], has_more: true });
    expect(await prune({ status: 'cancelled' })).toEqual([ids.cancelled]);
    expect(await prune({ include_hidden: false })).toEqual([ids.completed]);
    expect(await prune({})).toEqual([ids.failed]);
    expect(idsOf(await gc('list', { workflow, include_hidden: true }))).toEqual([ids.waiting, ids.halted]);
  });
});

describe.concurrent('who may do what', () => {
  test('view reads and sees no callback URL; use runs and cannot delete', async () => {
    const [viewer, user] = [await callerWith('view'), await callerWith('use')];
    const workflow = write(parked);
    const { execution_id: id, waiting_on } = await user.gc('run', { workflow });
    const token = waiting_on[0].callback_url.split('/').at(-1);
    for (const action of ['show', 'detail', 'context', 'wait', 'watch', 'list', 'list_workflows', 'report']) {
      const reply = await viewer.gc(action, { id, workflow, timeout: 0.01, return: 'full' });
      expect(reply.ok).toBe(true);
      expect(JSON.stringify(reply)).not.toContain(token);
    }
    for (const action of ['run', 'resume', 'cancel', 'dismiss']) {
      expect((await viewer.gc(action, { id, workflow })).error.code).toBe('forbidden');
    }
    for (const action of ['delete', 'prune', 'repair_stale'])
      expect((await user.gc(action)).error.code).toBe('forbidden');
  });

  test('a run of pm_workflow is read and cancelled, never pruned, and deleted only with a reason', async () => {
    const workflow = uniqueName();
    await pm('save_definition', { definitionJson: { name: workflow, steps: parked } });
    const id = (await pm('start', { workflowKey: workflow, waitSeconds: 30 })).run.runUlid;
    expect((await gc('delete', { id, force: true })).error.message).toContain('`reason`');
    expect((await gc('show', { id })).execution.status).toBe('waiting');
    expect((await gc('cancel', { id, reason: 'Enough.' })).status).toBe('cancelled');
    expect((await gc('show', { id })).execution.message).toBe('Enough.');
    expect((await gc('prune', { workflow, older_than_hours: 0 })).count).toBe(0);
    expect((await gc('delete', { id, reason: 'Test data.' })).deleted).toBe(true);
  });

  test('an Agent’s Workflow is read without its content, cancelled, and otherwise left alone', async () => {
    const crew = crewOf(service);
    const [objective, polished] = [`private-${uniqueName()}`, held()];
    const calls = model.script(objective, 'private-draft', polished.answer);
    const { runUlid: id } = await crew.start(await crew.agent({ instructions: 'private-instructions' }), objective);
    await until(() => calls.length === 2);
    for (const action of ['dismiss', 'delete']) {
      expect((await gc(action, { id, force: true })).error.code).toBe('forbidden');
    }
    expect(await gc('cancel', { id, timeout: 45 })).toMatchObject({ status: 'cancelled', cancelled: true });
    polished.release('private-answer');
    for (const action of ['show', 'detail', 'context', 'wait', 'watch']) {
      const reply = await gc(action, { id, key: 'stage_0', return: 'full' });
      expect(reply.ok).toBe(true);
      expect(JSON.stringify(reply)).not.toContain('private-');
    }
    expect((await gc('resume', { id })).error.code).toBe('not_retryable');
    expect((await gc('prune', { older_than_hours: 0, dry_run: true })).execution_ids).not.toContain(id);
  });

  test('a full caller manages schedules, and a dry run adds none', async () => {
    const adding = { schedule: uniqueName(), workflow: write(threeSteps), cron: '0 3 1 1 *' };
    const listed = async () => JSON.stringify((await gc('schedule_list')).schedules).includes(adding.schedule);
    expect((await gc('schedule_add', { ...adding, dry_run: true })).error.code).toBe('invalid_request');
    expect(await listed()).toBe(false);
    expect((await gc('schedule_add', adding)).ok).toBe(true);
    await until(listed);
    expect((await gc('schedule_remove', adding)).removed).toBe(adding.schedule);
  });
});

describe('a store with a past', () => {
  /** Adds copies of a real run's row, of which Temporal has never heard. Their ids sort before all real ones. */
  async function seedCopies(id: string, count: number, changes: Partial<RunRow>) {
    const { store } = await openStore({
      home: service.home,
      databaseUrl: service.env.HOLDFAST_DATABASE_URL,
      onError: (error) => expect.unreachable(error.message),
    });
    const ids = Array.from({ length: count }, () => `00${randomUUID()}`);
    const run = await store.db.selectFrom('runs').selectAll().where('id', '=', id).executeTakeFirstOrThrow();
    const values = await store.db.selectFrom('runValues').selectAll().where('runId', '=', id).executeTakeFirstOrThrow();
    await store.write(async ({ db }) => {
      for (const chunk of inChunks(ids)) {
        await db
          .insertInto('runs')
          .values(chunk.map((id) => ({ ...run, ...changes, id, rootId: id })))
          .execute();
        await db
          .insertInto('runValues')
          .values(chunk.map((runId) => ({ ...values, runId })))
          .execute();
      }
    });
    await store.close();
    return ids;
  }

  test('repair_stale fails the runs that Temporal lost, and never a healthy one', async () => {
    const workflow = write(parked);
    const healthy = (await gc('run', { workflow })).execution_id;
    // The reconciler takes a few every two seconds, so most are still there for the calls below.
    const lost = await seedCopies(healthy, 100, {});
    const { stale } = await gc('report', { workflow });
    expect(stale[0]).toMatchObject({ status: 'waiting', reason: expect.stringContaining('Temporal') });

    const preview = await gc('repair_stale', { workflow, dry_run: true, timeout: 'none' });
    expect(lost).toEqual(expect.arrayContaining(preview.execution_ids));
    const repaired = await gc('repair_stale', { workflow, timeout: 'none' });
    expect(repaired).toMatchObject({ dry_run: false, has_more: false });
    expect(repaired.count).toBeGreaterThan(0);
    expect(preview.execution_ids).toEqual(expect.arrayContaining(repaired.execution_ids));
    expect(idsOf(await gc('list', { workflow, status: 'running' }))).toEqual([healthy]);
    expect((await gc('resume', { id: lost[0] })).error.code).toBe('not_retryable');
  });

  test('prune counts 24 hours from the end, lists show 20, and the report covers the newest 1,000', async () => {
    const workflow = write([{ set: 1 }]);
    const { execution_id: id } = await gc('run', { workflow });
    const hoursAgo = (hours: number) => Date.now() - hours * 3_600_000;
    await seedCopies(id, 1000, { createdAt: hoursAgo(100), endedAt: hoursAgo(23) });
    const old = await seedCopies(id, 60, { createdAt: hoursAgo(100), endedAt: hoursAgo(25) });
    expect((await gc('list', { workflow })).executions).toHaveLength(20);
    expect((await gc('list', { workflow, limit: 5000 })).executions).toHaveLength(200);
    expect(await gc('report')).toMatchObject({ total: 1000, window: { covers_all: false } });
    expect(await gc('prune', { timeout: 'none' })).toMatchObject({ execution_ids: old.sort(), has_more: false });
  });
});

test('of many waits, a polling reply leads with the gate and says that there are more; show has them all', async () => {
  const hooks = { each: 'range(12)', concurrency: 12, steps: [{ wait: {} }] };
  const late = [{ shell: 'true' }, { id: 'ask', approve: 'Go? '.repeat(120) }];
  const id = await start([{ parallel: [hooks, { branch: [{ if: 'true', steps: late }] }] }]);
  const reply = await gc('wait', { id });
  expect(reply.waiting_on[0]).toMatchObject({ step: 'ask', kind: 'gate' });
  expect(reply.waiting_on_more).toBe(true);
  expect(JSON.stringify(reply).length).toBeLessThan(2048);
  const { execution } = await gc('show', { id, return: 'summary' });
  expect(execution.waiting_on.filter((wait: Json) => wait.callback_url)).toHaveLength(12);
  expect(execution.waiting_on_more).toBeUndefined();
  expect((await pm('get_run', { runUlid: id })).run.waitingOnMore).toBe(true);
});

test('a file whose keys were only reordered runs as it now is', async () => {
  const results = [];
  const workflow = uniqueName();
  for (const set of [
    { b: 1, a: 2 },
    { a: 2, b: 1 },
  ]) {
    write([{ id: 'body', set }, { set: cel('toJson(steps.body)') }], workflow);
    results.push((await gc('run', { workflow })).result);
  }
  expect(results).toEqual(['{"b":1,"a":2}', '{"a":2,"b":1}']);
});

test.each([
  ['params that are not JSON', [{ set: 1 }], { params: '{"s":"x",}' }, 'not valid JSON'],
  ['a short name that is like no other', [{ id: 'a', set: 1 }], { select: 'zz' }, 'Use one of: a.'],
])('%s is named as the cause', async (_, steps, args, cause) => {
  expect((await run(steps, args)).error.message).toContain(cause);
});
