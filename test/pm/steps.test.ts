import { existsSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import {
  child,
  command,
  condition,
  equals,
  forEach,
  gate,
  gives,
  graph,
  graphRuns,
  linesOf,
  loop,
  post,
  refusal,
  takes,
  values,
  wait,
} from '../support/graph.js';
import { useService } from '../support/service.js';
import { until } from '../support/until.js';

const service = useService({ secrets: { X: 'never-to-be-read' } });
const { pm, save, run, read, settled, reaches, stepsOf, attemptsOf, childrenOf, openWait, eventsOf, decide, newFile } =
  graphRuns(service);

const block = { onFailure: { action: 'block' } };
const statuses = async (ended) => Object.values(await stepsOf(ended)).map(({ status }) => status);

describe.concurrent('order and checks', () => {
  test('ready steps run one at a time in file order, and a skip does not cascade', async () => {
    const file = newFile();
    const note = (key, fields) => command(key, `echo ${key} >> ${file}`, fields);
    const steps = [
      note('last', { needs: ['skip', 'b'] }),
      note('a', { needs: [] }),
      note('skip', { when: [equals(1, 2)] }),
      note('b', { needs: [] }),
    ];
    const ended = await run(
      graph(
        steps,
        gives({
          gone: ['string', '${steps.skip.outputs.stdout}'],
          text: ['string', 'is:${steps.skip.outputs.stdout}'],
        }),
      ),
    );
    expect(linesOf(file)).toEqual(['a', 'b', 'last']);
    expect(ended.outputJson).toEqual({ text: 'is:' });
  });

  test('maxConcurrent bounds the steps under way, waits included', async () => {
    const started = await run(
      graph(
        ['a', 'b', 'c'].map((key) => wait(key, { needs: [] })),
        { maxConcurrent: 2 },
      ),
    );
    expect(await statuses(started)).toEqual(['waiting', 'waiting', 'pending']);
    await post((await openWait(started, 'b')).callbackUrl);
    await openWait(started, 'c');
    expect(await statuses(started)).toEqual(['waiting', 'completed', 'waiting']);
  });

  test('every kind of check', async () => {
    const [list, absent] = ['${workflow.inputs.list}', '${workflow.inputs.absent}'];
    const unique = (value) => ({ kind: 'array_unique_nonempty_strings', value });
    const permutes = (expected) => ({ kind: 'array_permutation_equals', value: list, expected });
    const among = (value, allowed) => ({ kind: 'value_in', value, allowed });
    const cel = (test) => ({ kind: 'expression', test });
    const nothing = '${workflow.inputs.data.nothing}';
    const holding = [
      equals(list, ['a', 'b']),
      equals(nothing, null, { allowNull: true }),
      among(0, ['', 0]),
      among('b', ['${workflow.inputs.list[1]}']),
      unique(list),
      permutes(['b', 'a']),
      cel('size(workflow.inputs.list) == 2'),
    ];
    const failing = [
      equals('1', 1),
      equals(absent, absent),
      equals(nothing, null),
      among(absent, ['']),
      unique('${workflow.inputs.data.empty}'),
      unique(['a', 'a']),
      unique(['']),
      permutes(['a', 'a']),
      cel('has(workflow.inputs.absent)'),
    ];
    const steps = [...holding, ...failing].map((check, index) => values(`s${index}`, {}, { when: [check] }));
    const inputs = { list: ['a', 'b'], data: { nothing: null, empty: [] } };
    const ended = await run(graph(steps, takes({ list: 'array', data: 'object', absent: 'string' })), { inputs });
    expect(await statuses(ended)).toEqual([...holding.map(() => 'completed'), ...failing.map(() => 'skipped')]);
  });

  test('a condition stops the run only with onFailure, and records both sides', async () => {
    const checks = [equals('${runtime.actor}', 'ada')];
    const ended = await run(
      graph([
        condition('idle', checks),
        condition('guard', checks, { ...block, outputs: { reason: 'Not Ada.' } }),
        values('never'),
      ]),
    );
    expect(ended).toMatchObject({
      status: 'blocked',
      errorJson: { category: 'condition_not_matched', stepKey: 'guard' },
    });
    expect(await read(ended, { includeSteps: true })).toMatchObject({
      run: {
        outputJson: {
          status: 'blocked',
          partial: { guard: { reason: 'Not Ada.' } },
          error: { category: 'condition_not_matched' },
        },
      },
      steps: [
        { status: 'completed' },
        { status: 'blocked', gateEvidenceJson: { matched: false, expected: 'ada', actual: 'pm' } },
        { status: 'pending' },
      ],
      retryEligibilityByStepKey: { guard: { eligible: true, failsAgain: true } },
    });
  });

  test('an output takes its default, and a required one with no value blocks the run', async () => {
    const withOutput = (field) =>
      graph([], {
        ...takes({ word: 'string' }),
        outputs: { word: field },
        outputMappings: { word: '${workflow.inputs.word}' },
      });
    expect((await run(withOutput({ type: 'string', required: true, default: 'none' }))).outputJson).toEqual({
      word: 'none',
    });
    expect(await run(withOutput({ type: 'string', required: true }))).toMatchObject({
      status: 'blocked',
      errorJson: { category: 'output_invalid' },
    });
  });
});

describe.concurrent('values', () => {
  test('a whole reference keeps its type, and in text a collection is JSON', async () => {
    const data = { list: [1, 'a'], map: { a: 1 }, zero: 0, no: false, empty: '', nothing: null };
    const references = Object.keys(data).map((name) => [name, `\${workflow.inputs.data.${name}}`]);
    const outputs = { whole: Object.fromEntries(references), text: references.map(([, text]) => text).join('|') };
    const ended = await run(graph([values('copy', outputs)], takes({ data: 'object' })), { inputs: { data } });
    expect((await stepsOf(ended)).copy.outputJson).toEqual({ whole: data, text: '[1,"a"]|{"a":1}|0|false||' });
  });

  test('an input or a payload that looks like a reference arrives unchanged', async () => {
    const text = '${workflow.inputs.x} ${{ secrets.X }} ${secrets.X} $${x} $.normalized';
    const steps = [
      wait('reply'),
      command('first', 'printf %s%s ${workflow.inputs.x} ${steps.reply.outputs.input.payload}'),
      command('second', 'printf %s "$TEXT"', { inputs: { env: { TEXT: '${steps.first.outputs.stdout}' } } }),
    ];
    const started = await run(
      graph(steps, { ...takes({ x: 'string' }), ...gives({ text: ['string', '${steps.second.outputs.stdout}'] }) }),
      { inputs: { x: text } },
    );
    await post((await openWait(started)).callbackUrl, text, 'text/plain');
    expect((await settled(started)).outputJson).toEqual({ text: text + text });
  });

  test('a value in shell text is data, bare and in both kinds of quotes', async () => {
    const marker = newFile();
    const x = `it's "so"\n\`touch ${marker}\` $(touch ${marker}) \\ * $HOME`;
    const echo = command('echo', `printf '%s|' \${workflow.inputs.x} "\${workflow.inputs.x}" '\${workflow.inputs.x}'`);
    const ended = await run(graph([echo], takes({ x: 'string' })), { inputs: { x } });
    expect((await stepsOf(ended)).echo.outputJson.stdout).toBe(`${x}|`.repeat(3));
    expect(existsSync(marker)).toBe(false);
  });

  test('output keeps a character that lies across a buffer boundary', async () => {
    const file = newFile();
    writeFileSync(file, `${'x'.repeat(65_535)}é`);
    const same = ['stdout', 'stderr'].map((stream) =>
      equals(`\${steps.print.outputs.${stream}}`, '${workflow.inputs.text}'),
    );
    const steps = [command('print', `cat ${file}; cat ${file} >&2`), condition('same', same, block)];
    const inputs = { text: readFileSync(file, 'utf8') };
    expect(await run(graph(steps, takes({ text: 'string' })), { inputs })).toMatchObject({ status: 'completed' });
  });

  test('a command takes cwd, env, stdin and okCodes, and knows its place', async () => {
    const cwd = newFile();
    mkdirSync(cwd);
    const inputs = { cwd, stdin: 'in', okCodes: [0, 3], env: { N: 1, MAP: { a: true } } };
    const ended = await run(
      graph([
        command('all', 'echo "$(pwd) $(cat) $N $MAP ${UNSET:-y} $HOLDFAST_RUN_ID $HOLDFAST_STEP"; exit 3', { inputs }),
      ]),
    );
    expect((await stepsOf(ended)).all.outputJson).toMatchObject({
      exitCode: 3,
      stdout: `${cwd} in 1 {"a":true} y ${ended.runUlid} all\n`,
    });
  });
});

describe.concurrent('loops and automatic retry', () => {
  const polling = (file, readyAt, onFailure) =>
    graph(
      [
        command('before', `echo before >> ${file}`),
        command(
          'probe',
          `echo \${runtime.loop.currentPass}:\${runtime.loop.previous.outputs.seen} >> ${file}; [ \${runtime.loop.currentPass} = ${readyAt} ] && printf ready || printf busy`,
        ),
        loop(
          'ready',
          '${steps.probe.outputs.stdout}',
          ['ready', 'busy'],
          { to: 'probe', ...onFailure },
          { outputs: { seen: '${steps.probe.outputs.stdout}' } },
        ),
      ],
      gives({ state: ['string', '${steps.probe.outputs.stdout}'] }),
    );

  test('loop_back repeats the corridor until the check holds', async () => {
    const file = newFile();
    const ended = await run(polling(file, 3, { max: 10 }));
    expect(ended.outputJson).toEqual({ state: 'ready' });
    expect(linesOf(file)).toEqual(['before', '1:', '2:busy', '3:busy']);
    expect((await read(ended)).loopProgress).toMatchObject([
      { currentPass: 3, maxPasses: 10, completedLoopBacks: 2, lastRoute: 'matched' },
    ]);
    expect((await attemptsOf(ended)).slice(-2)).toEqual(['probe 3 completed', 'ready 3 completed']);
    const routes = (await eventsOf(ended, 'step_completed')).flatMap(
      ({ payloadJson }) => payloadJson.loopTransition?.route ?? [],
    );
    expect(routes).toEqual(['loop_back', 'loop_back', 'matched']);
  });

  test.for([
    [undefined, 'blocked'],
    ['fail', 'failed'],
  ])('max counts the first pass, and exhausted: %s leaves the run %s', async ([exhausted, status]) => {
    const file = newFile();
    const ended = await run(polling(file, 3, { max: 2, exhausted }));
    expect(ended).toMatchObject({ status, errorJson: { category: 'loop_exhausted', stepKey: 'ready' } });
    expect(linesOf(file)).toHaveLength(3);
  });

  test('a poll that is ready on its third call makes three, and sleeps no further', async () => {
    const state = '${steps.probe.outputs.stdout}';
    const ended = await run(
      graph([
        command('probe', '[ ${runtime.loop.currentPass} = 3 ] && printf ready || printf busy'),
        { key: 'pause', kind: 'sleep', seconds: 0.01, when: [equals(state, 'busy')] },
        loop('ready', state, ['ready', 'busy'], { to: 'probe', max: 10 }),
      ]),
    );
    expect((await attemptsOf(ended)).slice(6)).toEqual(['probe 3 completed', 'pause 3 skipped', 'ready 3 completed']);
  });

  test('autoRetry repeats with one idempotency key, up to its limit; retry.maxAttempts does nothing', async () => {
    const flaky = async (fields) => {
      const file = newFile();
      const ended = await run(
        graph([command('flaky', `echo $HOLDFAST_IDEMPOTENCY_KEY >> ${file}; [ $(wc -l < ${file}) -ge 3 ]`, fields)]),
      );
      expect(new Set(linesOf(file)).size).toBe(1);
      return attemptsOf(ended);
    };
    const upTo = (maxAttempts) => ({ autoRetry: { maxAttempts, initialSeconds: 0.01 } });
    expect(await flaky(upTo(5))).toEqual(['flaky 1 failed', 'flaky 2 failed', 'flaky 3 completed']);
    expect(await flaky(upTo(2))).toEqual(['flaky 1 failed', 'flaky 2 blocked']);
    expect(await flaky({ retry: { maxAttempts: 5 } })).toEqual(['flaky 1 blocked']);
  });
});

describe.concurrent('timeouts and policies', () => {
  const parks = graph([wait('hold')], takes({ item: 'integer' }));
  const slow = {
    command: command('slow', 'sleep 60'),
    sleep: { key: 'slow', kind: 'sleep', seconds: 60 },
    await_condition: wait('slow'),
    human_gate: gate('slow'),
    subworkflow: child('slow', parks),
    forEach: child('slow', parks, forEach('${workflow.inputs.list}', 'item', 2)),
  };
  const list = { inputs: { list: { type: 'array', default: [1, 2] } } };

  test.for(Object.keys(slow))('a %s step times out under either policy, and can be retried', async (kind) => {
    await save(parks);
    await Promise.all(
      [
        ['block', 'blocked'],
        ['fail', 'failed'],
      ].map(async ([action, status]) => {
        const started = await run(graph([{ ...slow[kind], timeoutSeconds: 0.3, onFailure: { action } }], list));
        expect((await reaches(started, status)).errorJson).toMatchObject({ category: 'timeout', stepKey: 'slow' });
        await pm('retry_step', { runUlid: started.runUlid, stepKey: 'slow', expectedAttempt: 1 });
        await reaches(started, status);
        expect(await attemptsOf(started)).toEqual([`slow 1 ${status}`, `slow 2 ${status}`]);
        for (const inner of await childrenOf(started)) await reaches(inner, 'cancelled');
      }),
    );
  });

  test('autoRetry is refused where it would do nothing', async () => {
    const { command: _, ...others } = slow;
    for (const step of [...Object.values(others), values('slow')]) {
      const reply = await pm('validate', { definitionJson: graph([{ ...step, autoRetry: { maxAttempts: 2 } }], list) });
      expect(reply).toMatchObject({ valid: false, diagnostics: [{ message: expect.stringContaining('autoRetry') }] });
    }
  });

  test('a sleep ends by itself, after seconds or at a time', async () => {
    const steps = [
      { key: 'nap', kind: 'sleep', seconds: 0.05 },
      { key: 'past', kind: 'sleep', until: '2020-01-01T00:00:00Z' },
    ];
    expect(await run(graph(steps))).toMatchObject({ status: 'completed' });
  });
});

describe.concurrent('children', () => {
  const fanOut = async (inner, maxConcurrent, items) => {
    await save(inner);
    const fan = child('fan', inner, forEach('${steps.source.outputs.items}', 'item', maxConcurrent));
    const fields = { ...takes({ data: 'object' }), ...gives({ children: ['array', '${steps.fan.outputs.children}'] }) };
    return run(graph([values('source', { items: '${workflow.inputs.data.items}' }), fan], fields), {
      inputs: { data: { items } },
    });
  };
  const echoes = (steps) =>
    graph(steps, { ...takes({ item: 'string' }), ...gives({ item: ['string', '${workflow.inputs.item}'] }) });

  test("a child gives its outputs, and takes its parent's scope unless it is given a task", async () => {
    const inner = graph([], {
      ...takes({ taskKey: 'string' }),
      ...gives({ scope: ['string', '${runtime.taskKey} ${runtime.rootRunUlid}'] }),
    });
    await save(inner);
    const ended = await run(graph([child('same', inner), child('own', inner, { inputs: { taskKey: 'SUB-2' } })]), {
      taskKey: 'TOP-1',
    });
    const [{ same, own }, children] = [await stepsOf(ended), await childrenOf(ended)];
    expect(same.outputJson).toEqual({
      child: { runUlid: children[0].runUlid, status: 'completed', outputs: { scope: `TOP-1 ${ended.runUlid}` } },
    });
    expect(own.outputJson.child.outputs.scope).toBe(`SUB-2 ${ended.runUlid}`);
    expect(children[0]).toMatchObject({
      parentRunUlid: ended.runUlid,
      parentStepKey: 'same',
      parentStepRunUlid: same.stepRunUlid,
    });
    const events = await eventsOf(ended, 'child_run_started', 'child_run_completed');
    expect(events.map(({ childRunUlid }) => childRunUlid)).toEqual(
      children.flatMap(({ runUlid }) => [runUlid, runUlid]),
    );
  });

  test('a detached child outlives its parent', async () => {
    const inner = graph([wait('hold')]);
    await save(inner);
    const ended = await reaches(await run(graph([child('call', inner, { detached: true })])), 'completed');
    const [detached] = await childrenOf(ended);
    await post((await openWait(detached)).callbackUrl);
    await reaches(detached, 'completed');
  });

  test('forEach over nothing gives nothing, and over a string is a type error', async () => {
    expect((await fanOut(echoes([]), 1, [])).outputJson).toEqual({ children: [] });
    expect(await fanOut(echoes([]), 1, 'abc')).toMatchObject({
      status: 'blocked',
      errorJson: { category: 'type_error', stepKey: 'fan' },
    });
  });

  test('a parallel forEach keeps to its bound, and gives results in item order', async () => {
    const started = await fanOut(echoes([wait('hold')]), 2, ['a', 'b', 'c']);
    const finish = async (inner) => {
      await post((await openWait(inner)).callbackUrl);
      await reaches(inner, 'completed');
    };
    const first = await childrenOf(started);
    expect(first).toMatchObject([
      { itemIndex: 0, itemJson: 'a' },
      { itemIndex: 1, itemJson: 'b' },
    ]);
    await finish(first[1]);
    const third = await until(async () => (await childrenOf(started))[2]);
    await finish(third);
    await finish(first[0]);
    const expected = [...first, third].map(({ runUlid, itemJson: item }, index) => ({
      index,
      item,
      runUlid,
      status: 'completed',
      outputs: { item },
    }));
    expect((await reaches(started, 'completed')).outputJson.children).toEqual(expected);
  });

  test('a stopped item blocks the step before later items start, and a retry repeats only that item', async () => {
    const [log, fixed] = [newFile(), newFile()];
    const work = command(
      'work',
      `echo \${workflow.inputs.item} >> ${log}; [ \${workflow.inputs.item} != b ] || [ -e ${fixed} ]`,
    );
    const stopped = await fanOut(echoes([work]), 1, ['a', 'b', 'c']);
    expect(stopped).toMatchObject({
      status: 'blocked',
      errorJson: { category: 'child_workflow_blocked', stepKey: 'fan' },
    });
    writeFileSync(fixed, '');
    const reply = await pm('retry_step', {
      runUlid: stopped.runUlid,
      stepKey: 'fan',
      expectedAttempt: 1,
      waitSeconds: 55,
    });
    expect(reply.run.status).toBe('completed');
    expect(linesOf(log)).toEqual(['a', 'b', 'b', 'c']);
  });
});

describe.concurrent('human gates', () => {
  const decided = gives({ input: ['object', '${steps.ask.outputs.input}'] });

  test('a gate says how to decide it, and only an operator can', async () => {
    const started = await run(graph([gate('ask', { humanGate: { prompt: 'Ship ${runtime.taskKey}?' } })], decided), {
      taskKey: 'T-1',
    });
    const { runUlid } = started;
    expect(started.waitingOn).toEqual([
      {
        stepKey: 'ask',
        kind: 'gate',
        prompt: 'Ship T-1?',
        consoleUrl: `${service.url}/console/runs/${runUlid}`,
        command: `holdfast approve ${runUlid} ask`,
      },
    ]);
    const claim = { action: 'decide', runUlid, outcome: 'approved', actorHandle: 'operator' };
    expect(await service.api('admin', claim, service.tokens.local)).toMatchObject(refusal('forbidden'));
    expect((await decide(started, 'approved', { comment: 'Fine.' })).run.outputJson.input).toMatchObject({
      outcome: 'approved',
      by: 'operator',
      comment: 'Fine.',
    });
    expect((await read(started, { includeAcceptedInputs: true })).acceptedInputs).toMatchObject([
      { kind: 'decision', outcome: 'approved', actorHandle: 'operator' },
    ]);
    expect(await decide(started, 'rejected')).toMatchObject(refusal('wait_closed'));
  });

  test('authorizedHandles names who may decide, also for a gate in a child', async () => {
    const inner = graph([gate('ask', { waitsFor: { authorizedHandles: ['@ada'] } })]);
    await save(inner);
    const started = await run(graph([child('call', inner)]));
    expect(started.waitingOn[0]).toMatchObject({ stepKey: 'ask', runUlid: (await childrenOf(started))[0].runUlid });
    expect(await decide(started, 'approved', { actorHandle: 'bob' })).toMatchObject(refusal('forbidden', 'ada'));
    expect((await decide(started, 'approved', { actorHandle: 'ada' })).run.status).toBe('completed');
  });

  const approved = equals('${steps.ask.outputs.input.outcome}', 'approved');
  test.for([
    ['an unguarded step follows', {}, [command('ship', 'true')], ['blocked', 'pending']],
    ['a later step tests the outcome', {}, [command('ship', 'true', { when: [approved] })], ['completed', 'skipped']],
    ['no step follows', {}, [], ['completed']],
    ['the policy is to fail', { onFailure: { action: 'fail' } }, [], ['failed']],
  ])('a rejection when %s', async ([, fields, later, expected]) => {
    const started = await run(graph([gate('ask', fields), ...later]));
    const ended = (await decide(started, 'rejected')).run;
    expect(await statuses(ended)).toEqual(expected);
    expect([ended.status, ended.errorJson?.category]).toEqual([
      expected[0],
      expected[0] === 'completed' ? undefined : 'gate_rejected',
    ]);
  });

  test('questions take only answers that fit them', async () => {
    const options = [
      { id: 'eu', label: 'Europe' },
      { id: 'us', label: 'America' },
    ];
    const questions = [
      { id: 'region', type: 'single_choice', label: 'Where?', options },
      { id: 'mirrors', type: 'multiple_choice', label: 'Mirrors?', options },
      { id: 'now', type: 'yes_no', label: 'Now?' },
      { id: 'note', type: 'text', label: 'Notes', required: false },
    ];
    const definition = graph([gate('ask', { humanGate: { questions: '${workflow.inputs.questions}' } })], {
      ...takes({ questions: 'array' }),
      ...decided,
    });
    expect((await run(definition, { inputs: { questions: [{ id: 'a' }] } })).errorJson.category).toBe(
      'questions_invalid',
    );
    const started = await run(definition, { inputs: { questions } });
    const answers = {
      region: { type: 'single_choice', value: 'eu' },
      mirrors: { type: 'multiple_choice', value: ['us'] },
      now: { type: 'text', value: 'After lunch' },
    };
    expect(await decide(started, 'approved')).toMatchObject(refusal('invalid_request', 'holdfast answer'));
    const wrong = { ...answers, region: { type: 'single_choice', value: 'moon' }, now: undefined };
    expect(await decide(started, 'answered', { answers: wrong })).toMatchObject(
      refusal('invalid_request', /"region".*"now"/),
    );
    expect((await decide(started, 'answered', { answers })).run.outputJson.input).toMatchObject({
      outcome: 'answered',
      questions,
      payload: { answers },
    });
  });

  test('a gate passes as approved only when `enabled` is false, or a reference that gives false', async () => {
    const outcomeWith = async (enabled, inputs) => {
      const definition = graph([gate('ask', { humanGate: { enabled } })], { ...takes({ on: 'boolean' }), ...decided });
      const started = await run(definition, { inputs });
      return started.outputJson?.input.outcome ?? started.waitingOn[0].kind;
    };
    const on = '${workflow.inputs.on}';
    expect(
      await Promise.all([
        outcomeWith(false),
        ...[{ on: false }, { on: true }, {}].map((inputs) => outcomeWith(on, inputs)),
      ]),
    ).toEqual(['approved', 'approved', 'gate', 'gate']);
  });
});

describe.concurrent('test_definition', () => {
  test('runs for real, durably, and saves nothing', async () => {
    const file = join(service.work, 'tested');
    const definitionJson = graph([command('write', 'echo once >> tested'), wait('hold')]);
    const request = { definitionJson, clientRequestId: definitionJson.workflow.key, taskKey: 'T-1' };
    const reply = await pm('test_definition', request);
    expect(reply).toMatchObject({
      run: { status: 'waiting', test: true, taskKey: 'T-1' },
      drive: { status: 'waiting', paused: false, transitions: 2 },
      stepResults: [
        { stepKey: 'write', status: 'completed' },
        { stepKey: 'hold', status: 'waiting' },
      ],
      validation: { valid: true },
    });
    expect(await pm('test_definition', request)).toMatchObject({ created: false, run: { runUlid: reply.run.runUlid } });
    expect(linesOf(file)).toEqual(['once']);
    expect((await pm('list', { workflowKey: definitionJson.workflow.key })).definitions).toEqual([]);
  });

  test('mocks any kind of step, with one envelope for each pass and nothing installed', async () => {
    const session = {
      key: 'agent',
      kind: 'session',
      session: { action: 'launch_prompt', agentHandle: 'nobody', launcherConfigKey: 'none', prompt: 'Go.' },
    };
    const steps = [
      command('probe', 'echo ${secrets.NOT_SET}', { outputs: { state: '$.normalized.stdout' } }),
      loop('ready', '${steps.probe.outputs.state}', ['ready', 'busy'], { to: 'probe', max: 5 }),
      gate('ask'),
      wait('reply'),
      child('call', graph([])),
      session,
      { key: 'nap', kind: 'sleep', seconds: 3600 },
      command('last', 'true'),
    ];
    const mocks = {
      probe: [{ stdout: 'busy' }, { stdout: 'ready' }],
      ask: { input: { outcome: 'approved' } },
      reply: { input: { outcome: 'done' } },
      call: { child: { outputs: {} } },
      agent: { session: { sessionUlid: 'S' } },
      nap: {},
      last: { $error: 'Out of ink.' },
    };
    const { run, stepResults } = await pm('test_definition', { definitionJson: graph(steps), mocks, mockOnly: true });
    expect(run.errorJson).toMatchObject({ category: 'mock_error', message: 'Out of ink.', stepKey: 'last' });
    expect(stepResults.map(({ stepKey }) => stepKey).join(' ')).toBe(
      'probe ready probe ready ask reply call agent nap last',
    );
  });

  test('never runs a step for real through a misspelt or a missing mock, in a child either', async () => {
    const file = newFile();
    const inner = graph([command('deploy', `touch ${file}`)], takes({ item: 'integer' }));
    await save(inner);
    const definitionJson = graph(
      [child('call', inner, forEach('${workflow.inputs.list}', 'item')), values('note')],
      takes({ list: 'array' }),
    );
    const tested = (args) => service.pm('test_definition', { definitionJson, inputs: { list: [1] }, ...args });
    expect(await tested({ mocks: { cal: {} } })).toMatchObject(refusal('invalid_request', '"call"'));
    expect(await tested({ mocks: { 'call.deplyo': {} } })).toMatchObject(refusal('invalid_request', '"deploy"'));
    expect(await tested({ mocks: { 'note.deploy': {} } })).toMatchObject(refusal('invalid_request', 'child'));
    expect(await tested({ mocks: { 'call.deploy': [] } })).toMatchObject(refusal('invalid_request', 'empty'));
    expect((await tested({ mocks: { 'call.deploy': {} } })).run.status).toBe('completed');
    expect((await tested({ mockOnly: true })).run.errorJson.details.category).toBe('mock_missing');
    expect(existsSync(file)).toBe(false);
  });

  test('pauses after 50 transitions, and each advance then makes exactly one', async () => {
    const definitionJson = graph(Array.from({ length: 53 }, (_, index) => values(`s${index}`)));
    const { run, drive } = await pm('test_definition', { definitionJson });
    expect([run, drive]).toMatchObject([
      { status: 'running', paused: true },
      { paused: true, transitions: 50 },
    ]);
    const advance = async (args = {}) => {
      await pm('advance', { runUlid: run.runUlid, ...args });
      const { status } = await settled(run);
      return `${status} ${(await eventsOf(run, 'step_completed')).length}`;
    };
    expect(await advance({ clientRequestId: run.runUlid })).toBe('running 51');
    expect(await advance({ clientRequestId: run.runUlid })).toBe('running 51');
    expect(await advance()).toBe('running 52');
    expect(await advance()).toBe('completed 53');
    expect(await advance()).toBe('completed 53');
  });
});

test('a million steps in nested fan-outs and runaway expressions hold up no other run, and a cancel gets through', async () => {
  const lists = takes({ item: 'integer', list: 'array' });
  const fanOver = (inner) =>
    graph(
      [
        child('fan', inner, {
          ...forEach('${workflow.inputs.list}', 'item', 2),
          inputs: { list: '${workflow.inputs.list}' },
        }),
      ],
      lists,
    );
  const leaf = graph(
    Array.from({ length: 100 }, (_, n) => values(`s${n}`, { n })),
    lists,
  );
  const middle = fanOver(leaf);
  await save(leaf);
  await save(middle);
  const inputs = { list: Array.from({ length: 100 }, (_, n) => n) };
  const huge = await run(fanOver(middle), { inputs, waitSeconds: 0 });
  await until(async () => (await pm('list_runs', { rootRunUlid: huge.runUlid, status: 'completed' })).runs.length);

  const testing = (test) => run(graph([condition('check', [{ kind: 'expression', test }], block)], lists), { inputs });
  const nested = ['a', 'b', 'c', 'd', 'e'].reduce(
    (inner, name) => `workflow.inputs.list.all(${name}, ${inner})`,
    'true',
  );
  expect((await testing(nested)).errorJson).toMatchObject({
    category: 'expression_error',
    message: expect.stringMatching(/cost/),
  });
  expect((await testing(`'${'a'.repeat(200)}!'.matches('^(a+)+$')`)).errorJson.category).toBe('condition_not_matched');
  await pm('cancel', { runUlid: huge.runUlid });
  await reaches(huge, 'cancelled');
});

test('values are equal whatever their keys are called', async () => {
  const odd = { constructor: { a: 1 }, valueOf: 1 };
  const check = condition('same', [equals('${workflow.inputs.odd}', odd)], block);
  expect((await run(graph([check], takes({ odd: 'object' })), { inputs: { odd } })).status).toBe('completed');
});

test("a child's taskKey input that cannot be a scope is only an input", async () => {
  const inner = graph([values('only')], takes({ taskKey: 'string' }));
  await save(inner);
  const calls = graph([child('call', inner, { inputs: { taskKey: 'k'.repeat(501) } })]);
  const ended = await run(calls, { taskKey: 'T-scope' });
  expect(await childrenOf(ended)).toMatchObject([{ status: 'completed', taskKey: 'T-scope' }]);
});

test.each(
  [{ outcome: 'rejected' }, { input: { outcome: 'denied' } }, [{ input: { outcome: 'approved' } }, {}]].map((mock) => [
    mock,
  ]),
)('the mock %j of a gate is refused, and does not pass for an approval', async (ask) => {
  const definitionJson = graph([gate('ask'), command('act', 'true')]);
  expect(await service.pm('test_definition', { definitionJson, mocks: { ask } })).toMatchObject(
    refusal('invalid_request', 'input.outcome must be one of approved, rejected'),
  );
});

test('a retried command takes its stdin and okCodes from the saved definition too', async () => {
  const first = graph([command('say', 'exit 1')]);
  const stopped = await run(first);
  const inputs = { stdin: 'x', okCodes: [3] };
  const mended = graph([command('say', 'test "$(cat)" = x && exit 3', { inputs })], { key: first.workflow.key });
  await save(mended, { overwrite: true, expectedContentHash: stopped.workflowContentHash });
  expect((await graphRuns(service).retry(stopped, 'say')).run.status).toBe('completed');
});

test('a sleep until a day that does not exist is an error', async () => {
  const nap = { key: 'nap', kind: 'sleep', until: '${workflow.inputs.day}' };
  const ended = await run(graph([nap], takes({ day: 'string' })), { inputs: { day: '2020-02-30T09:00:00Z' } });
  expect(ended.errorJson.message).toContain('must be an ISO time');
});
