import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { held } from '../host/fixtures.js';
import { loop } from '../support/graph.js';
import { useService } from '../support/service.js';
import { until } from '../support/until.js';
import { commandStep, graph, runWhen, workspace } from './workspace.js';

const service = useService();
const greeting = {
  params: { who: { type: 'string', required: true }, times: { type: 'integer', default: 1 } },
  steps: [{ id: 'greet', shell: 'echo x >> ran; echo ${{ params.who }} ${{ params.times + 1 }}' }],
};
const needsFile = {
  steps: [
    { id: 'first', shell: 'echo x >> first' },
    { id: 'second', shell: 'cat ready' },
  ],
};

describe.concurrent('run', () => {
  test('a pipeline file runs where the caller is, with progress on stderr and only the result on stdout', async () => {
    const { cli, cwd } = workspace(service, { 'greet.yaml': greeting });
    const { code, stdout, stderr } = await cli('run', 'greet.yaml', '-i', 'who=[1]=é', '--inputs', '{"times":4}');
    expect({ code, stdout }).toEqual({ code: 0, stdout: '[1]=é 5\n' });
    expect(stderr).toMatch(/^Started run \w{26} of greet\.\n(.*\n)?✓ greet .*\nCompleted in /);
    expect(existsSync(join(cwd, 'ran'))).toBe(true);
  });

  test('a graph file is a real run: it neither pauses nor is saved', async () => {
    const steps = Array.from({ length: 60 }, (_, index) => ({
      key: `s${index}`,
      name: 'Rest',
      kind: 'sleep',
      seconds: 0,
    }));
    const run = await workspace(service, { 'g.yaml': graph('cli.long', steps) }).json('run', 'g.yaml');
    expect(run).toMatchObject({ status: 'completed', workflowKey: 'cli.long' });
    expect(run.test).toBeUndefined();
    expect((await service.pm('list', { workflowKey: 'cli.long' })).definitions).toEqual([]);
  });

  test('every step of a large fan-out is reported once, and show keeps the one that failed', async () => {
    const fan = { id: 'fan', each: 'range(700)', max_failures: 1, steps: [{ id: 'one', set: '${{ 1 / item }}' }] };
    const { cli, json } = workspace(service, { 'fan.yaml': { steps: [fan] } });
    const { stdout, stderr } = await cli('run', 'fan.yaml', '--json');
    expect(stderr.match(/^[✓✗] fan\[\d+]\.one/gm)).toHaveLength(700);
    const { steps, stepsLeftOut } = await json('show', JSON.parse(stdout).runUlid);
    expect([steps.length, stepsLeftOut]).toEqual([200, 501]);
    expect(steps).toContainEqual(expect.objectContaining({ path: 'fan[0].one', status: 'failed' }));
  });

  test.each([
    [['greet.yaml'], /"who" \(string\) is required/],
    [['greet.yaml', '-i', 'who'], /name=value/],
    [['greet.yaml', '-i', 'who=a', '--inputs', '[]'], /JSON object/],
    [['typo.yaml'], /typo\.yaml:3:5: error: .*"timeout"/],
    [['absent.yaml'], /There is no file absent\.yaml/],
    [['absent'], /no workflow "absent"/],
  ])('run %j is refused with exit code 2', async (args, cause) => {
    const typo = 'steps:\n  - shell: touch ran\n    timeuot: 3\n';
    const { cli, cwd } = workspace(service, { 'greet.yaml': greeting, 'typo.yaml': typo });
    expect(await cli('run', ...args)).toEqual({ code: 2, stdout: '', stderr: expect.stringMatching(cause) });
    expect(existsSync(join(cwd, 'ran'))).toBe(false);
  });

  test('a request id starts one run, and rerun keeps the inputs that it is not given', async () => {
    const { json, ok, cwd } = workspace(service, { 'greet.yaml': greeting });
    const args = ['run', 'greet.yaml', '-i', 'who=Ada', '--request-id', 'once'];
    const { runUlid } = await json(...args);
    expect((await json(...args)).runUlid).toBe(runUlid);
    expect(readFileSync(join(cwd, 'ran'), 'utf8')).toBe('x\n');
    expect(await ok('rerun', runUlid, '-i', 'times=9')).toBe('Ada 10\n');
  });

  test('starts at once with one request id give one run; other inputs are a conflict', async () => {
    const { cli, cwd } = workspace(service, { 'greet.yaml': greeting });
    const start = (who) => cli('run', 'greet.yaml', '-i', `who=${who}`, '--request-id', 'crowd');
    const results = await Promise.all(Array.from({ length: 5 }, () => start('Ada')));
    expect(results).toMatchObject(Array(5).fill({ code: 0, stdout: 'Ada 2\n' }));
    expect(results.filter(({ stderr }) => stderr.startsWith('Started'))).toHaveLength(1);
    expect(await start('Bo')).toMatchObject({ code: 2, stderr: expect.stringContaining('other arguments') });
    expect(readFileSync(join(cwd, 'ran'), 'utf8')).toBe('x\n');
  });

  test('inputs stay data: text as it was typed, other types as JSON, and a 64-bit id with every digit', async () => {
    const params = { text: { type: 'string' }, version: { type: 'string' }, data: { type: 'object' } };
    const steps = [
      { id: 'echo', shell: 'printf %s ${{ params.text }}' },
      { set: ['${{ steps.echo }}', '${{ params.version }}', '${{ params.data }}'] },
    ];
    const { ok, cwd } = workspace(service, { 'echo.yaml': { params, steps } });
    const text = '["it\'s"]\n`touch marker` $(touch marker) ${{ secrets.X }} ${workflow.inputs.x}';
    const inputs = ['-i', `text=${text}`, '-i', 'version=1.10', '--inputs', '{"data": {"id": 12345678901234567890}}'];
    expect(JSON.parse(await ok('run', 'echo.yaml', ...inputs))).toEqual([text, '1.10', { id: '12345678901234567890' }]);
    expect(existsSync(join(cwd, 'marker'))).toBe(false);
  });

  test('Ctrl-C detaches, and the URL that was shown completes the run', async () => {
    const running = workspace(service, { 'w.yaml': { steps: [{ id: 'reply', wait: {} }] } }).spawn(['run', 'w.yaml']);
    const [, url] = await until(() => /curl -X POST '(.+)'/.exec(running.output.stderr));
    running.child.kill('SIGINT');
    const { code, stderr } = await running.done;
    expect(code).toBe(130);
    expect((await fetch(url, { method: 'POST' })).status).toBe(200);
    await runWhen(service, /holdfast cancel (\w+)/.exec(stderr)[1], 'completed');
  });

  test("against a remote service a file's text is sent, which takes full access", async () => {
    const { spawn, ok } = workspace(service, { 'where.yaml': { steps: [{ shell: 'pwd' }] } });
    const runAs = async (access) => {
      const token = (await ok('token', 'create', `remote-${access}`, '--access', access)).trim();
      const env = { HOLDFAST_URL: service.url, HOLDFAST_TOKEN: token, HOLDFAST_HOME: join(service.work, 'unused') };
      return spawn(['run', 'where.yaml'], { env }).done;
    };
    expect(await runAs('full')).toMatchObject({ code: 0, stdout: `${service.work}\n` });
    expect(await runAs('use')).toMatchObject({ code: 2, stderr: expect.stringContaining('needs full access') });
  });
});

describe.concurrent('reading', () => {
  test('logs are live, and have each line once, also of a command that ends at once', async () => {
    const steps = [
      { id: 'quick', shell: 'echo one >&2' },
      { id: 'slow', shell: `echo two; ${held('slow')}` },
    ];
    const { startUntil, spawn, write, ok, cli } = workspace(service, { 'l.yaml': { steps } });
    const runUlid = await startUntil('running', 'l.yaml');
    const following = spawn(['logs', runUlid]);
    await until(() => following.output.stdout.includes('two'));
    write({ 'slow.release': '' });
    expect((await following.done).stdout).toBe('── quick\none\n── slow\ntwo\nreleased\n');
    expect(await ok('logs', runUlid, 'quick')).toBe('── quick\none\n');
    expect(await cli('logs', runUlid, 'quik')).toMatchObject({ code: 2, stderr: expect.stringContaining('"quick"') });
  });

  test('a run is named in either case, or by a beginning of its id that no other shares', async () => {
    const { json, cli } = workspace(service, { 'one.yaml': { steps: [{ set: 1 }] } });
    const start = async () =>
      (await service.api('admin', { action: 'run', name: 'one', text: 'steps: [{set: 1}]' })).run.runUlid;
    // The first eight characters tell the time to about a second.
    const [runUlid] = await until(async () => {
      const pair = await Promise.all([start(), start()]);
      return pair[1].startsWith(pair[0].slice(0, 8)) && pair[0].slice(0, 25) !== pair[1].slice(0, 25) && pair;
    });
    expect((await json('show', runUlid.slice(0, 25).toLowerCase())).run.runUlid).toBe(runUlid);
    expect(await cli('delete', runUlid.slice(0, 8))).toMatchObject({
      code: 2,
      stderr: expect.stringContaining('More than one'),
    });
  });

  test('a filter that is misspelt or has no unit is pointed out', async () => {
    const { ok, cli } = workspace(service, { 'nightly-sync.yaml': { steps: [{ set: 1 }] } });
    await ok('run', 'nightly-sync.yaml');
    expect(await ok('runs', '--workflow', 'nightly-snyc')).toContain('Did you mean "nightly-sync"');
    expect(await cli('cancel', '--idle', '2', '--dry-run')).toMatchObject({
      code: 2,
      stderr: expect.stringContaining('its unit'),
    });
  });

  test('events show a callback that was passed over', async () => {
    const steps = [{ id: 'reply', wait: { when: 'payload.state == "done"' } }];
    const { startUntil, ok, json } = workspace(service, { 'w.yaml': { steps } });
    const runUlid = await startUntil('waiting', 'w.yaml');
    const [{ callbackUrl }] = (await json('show', runUlid)).waits;
    await fetch(callbackUrl, { method: 'POST', body: '{"state": "busy"}' });
    expect(await ok('events', runUlid)).toMatch(/workflow_started.*ignored +reply/s);
  });

  test('names, prompts, output and errors cannot drive the terminal', async () => {
    const evil = 'a\u001b]0;title\u0007\u009b2J\u202eb\rc';
    const steps = [
      { id: 'ask', name: evil, approve: evil },
      { id: 'bad', name: evil, shell: 'cat >&2; exit 1', stdin: evil },
    ];
    const { spawn, ok } = workspace(service, { 'evil.yaml': { steps } });
    const running = spawn(['run', 'evil.yaml']);
    const [, runUlid] = await until(() => /holdfast approve (\w+) ask/.exec(running.output.stderr));
    const waiting = await ok('show', runUlid);
    await ok('approve', runUlid);
    const { code, stderr } = await running.done;
    expect(code).toBe(1);
    const asJson = await ok('show', runUlid, '--json');
    const reads = await Promise.all([ok('show', runUlid), ok('logs', runUlid), ok('runs', '--workflow', 'evil')]);
    for (const text of [waiting, stderr, asJson, ...reads]) {
      expect(text).toContain('a\\u001b]0;title');
      expect(text).not.toMatch(/(?!\n)[\p{Cc}\u202e]/u);
    }
    expect(JSON.parse(asJson).steps[0].name).toBe(evil);
  });
});

describe.concurrent('deciding', () => {
  const gate = { steps: [{ id: 'ask', approve: 'Go?' }] };
  const options = [
    { id: 'eu', label: 'Europe' },
    { id: 'us', label: 'America' },
  ];
  const questions = [
    { id: 'sure', label: 'Sure?', type: 'yes_no' },
    { id: 'home', label: 'Home', type: 'single_choice', options },
    { id: 'also', label: 'Also', type: 'multiple_choice', options },
    { id: 'why', label: 'Why', type: 'text', required: false },
  ];
  const form = { steps: [{ id: 'ask', approve: 'Where?', questions }], result: '${{ steps.ask.answers }}' };

  test('an approval has its actor and comment; a step cannot give one, even with a token', async () => {
    const { startUntil, ok, spawn } = workspace(service, { 'gate.yaml': gate });
    const runUlid = await startUntil('waiting', 'gate.yaml');
    const env = { HOLDFAST_RUN_ID: runUlid, HOLDFAST_TOKEN: service.tokens.operator };
    expect((await spawn(['approve', runUlid], { env }).done).code).toBe(2);
    await ok('approve', runUlid, '--as', 'ada', '-m', 'Fine.');
    expect((await runWhen(service, runUlid, 'completed')).outputJson).toMatchObject({ by: 'ada', comment: 'Fine.' });
    expect(await ok('show', runUlid)).toContain('ask: approved by ada: Fine.');
  });

  test('with two gates open the step must be named', async () => {
    const parallel = ['left', 'right'].map((id) => ({ id, approve: 'Go?' }));
    const { startUntil, ok, cli } = workspace(service, { 'two.yaml': { steps: [{ parallel }] } });
    const runUlid = await startUntil('waiting', 'two.yaml');
    expect(await cli('reject', runUlid)).toMatchObject({
      code: 2,
      stderr: expect.stringMatching(/left, right|right, left/),
    });
    await ok('approve', runUlid, 'left');
    await ok('reject', runUlid, 'right');
    expect((await runWhen(service, runUlid, 'failed')).errorJson).toMatchObject({
      category: 'gate_rejected',
      stepKey: 'right',
    });
  });

  test('answers come from flags, and a slip leaves the gate open', async () => {
    const { startUntil, ok, cli } = workspace(service, { 'form.yaml': form });
    const runUlid = await startUntil('waiting', 'form.yaml');
    const rest = ['-a', 'sure=No', '-a', 'also=us,eu'];
    expect((await cli('answer', runUlid, ...rest, '-a', 'home=ue')).stderr).toContain('Choose from: eu, us');
    expect((await cli('answer', runUlid, ...rest)).stderr).toContain('"home" is required');
    await ok('answer', runUlid, ...rest, '--text', 'home=The moon');
    expect((await runWhen(service, runUlid, 'completed')).outputJson).toEqual({
      sure: { type: 'yes_no', value: false },
      home: { type: 'text', value: 'The moon' },
      also: { type: 'multiple_choice', value: ['us', 'eu'] },
    });
  });

  test('on a terminal the questions are asked until they are answered', async () => {
    const { startUntil, spawn } = workspace(service, { 'form.yaml': form });
    const runUlid = await startUntil('waiting', 'form.yaml');
    const env = { NODE_OPTIONS: '--import=data:text/javascript,process.stdin.isTTY=true' };
    const answerWith = (input) => spawn(['answer', runUlid, '-a', 'sure=y'], { env, input }).done;
    expect(await answerWith('1\n')).toMatchObject({ code: 2, stderr: expect.stringContaining('Nothing was sent') });
    expect((await answerWith('\n3\n2\n1, us\n\n')).stderr).toContain('2. America');
    expect((await runWhen(service, runUlid, 'completed')).outputJson).toEqual({
      sure: { type: 'yes_no', value: true },
      home: { type: 'single_choice', value: 'us' },
      also: { type: 'multiple_choice', value: ['eu', 'us'] },
    });
  });

  test('an override settles a callback wait', async () => {
    const { startUntil, ok } = workspace(service, { 'w.yaml': { steps: [{ id: 'reply', wait: {} }] } });
    const runUlid = await startUntil('waiting', 'w.yaml');
    await ok('override', runUlid, 'reply', 'ok', '--reason', 'By phone.', '--payload', '{"id":7}');
    expect((await runWhen(service, runUlid, 'completed')).outputJson).toEqual({ outcome: 'ok', payload: { id: 7 } });
  });
});

describe.concurrent('recovering', () => {
  test('retry takes filters, and a dry run changes nothing', async () => {
    const { startUntil, json, ok, write, cwd } = workspace(service, {
      'bulk.yaml': needsFile,
      'spared.yaml': needsFile,
    });
    const [spared, ...ids] = await Promise.all(
      ['spared', 'bulk', 'bulk'].map((name) => startUntil('failed', `${name}.yaml`)),
    );
    write({ ready: 'done' });
    const filters = ['--workflow', 'bulk', '--category', 'command_failed'];
    expect((await json('retry', ...filters, '--dry-run')).results.map((each) => each.runUlid)).toEqual(ids.sort());
    expect(await ok('runs', ...filters)).toMatch(
      /^RUN .*\n(\w{26} +bulk +failed +\S+ +second +command_failed: .*\n){2}$/,
    );
    expect(await ok('retry', ...filters, '--wait')).toBe(ids.map((id) => `${id} is completed.\n`).join(''));
    await runWhen(service, spared, 'failed');
    expect(await ok('retry', spared, '--wait')).toBe('done\n');
    expect(readFileSync(join(cwd, 'first'), 'utf8')).toBe('x\n'.repeat(3));
  });

  test('a dry run shows each error, and --error picks runs by it', async () => {
    const { startUntil, ok, json, cli } = workspace(service, {
      'picky.yaml': { params: { why: { type: 'string' } }, steps: [{ id: 'send', fail: '${{ params.why }}' }] },
    });
    const start = (why) => startUntil('failed', 'picky.yaml', '-i', `why=${why}`);
    const [older, newer] = [await start('401 Schlüssel'), await start('401 Schlüssel'), await start('500')];
    const filters = ['--workflow', 'picky', '--error', 'SCHLÜSSEL'];
    expect(await ok('retry', ...filters, '--dry-run')).toBe(
      [older, newer].map((id) => `${id} (picky, failed at send: 401 Schlüssel): would retry.\n`).join(''),
    );
    expect(await json('runs', ...filters, '--limit', '1')).toMatchObject({ runs: [{ runUlid: newer }], hasMore: true });
    for (const filter of ['--error', '--workflow', '--category'])
      expect((await cli('cancel', filter, '')).code).toBe(2);
  });

  test('a loop that has used its passes is given the command for more', async () => {
    const { cli, ok, write } = workspace(service, {
      'loop.yaml': graph('cli.loop', [
        {
          ...commandStep('probe', '[ -e ready ] && printf ready || printf busy'),
          outputs: { stdout: '$.normalized.stdout' },
        },
        loop(
          'again',
          '${steps.probe.outputs.stdout}',
          ['ready', 'busy'],
          { to: 'probe', max: 2 },
          { name: 'again', needs: ['probe'] },
        ),
        { ...commandStep('after', 'true'), name: 'The last step', needs: ['again'] },
      ]),
    });
    const [, runUlid] = /passes again: holdfast retry (\w+) --from-step probe\n/.exec(
      (await cli('run', 'loop.yaml')).stderr,
    );
    expect(await ok('show', runUlid)).toMatch(/probe\[2\] +completed +[\d.]+m?s *\n.*The last step +not started/s);
    expect(await ok('retry', runUlid, '--dry-run')).toContain('would stop there again');
    write({ ready: '' });
    await ok('retry', runUlid, '--from-step', 'probe', '--wait');
  });

  test('a retry is advised, and a dry run promises one, only where it can work', async () => {
    const { cli, ok, write, cwd } = workspace(service, {
      'tidy.yaml': { ...needsFile, finally: [{ set: 1 }] },
      'typo.yaml': { steps: [{ set: '${{ 1 / 0 }}' }] },
      'late.yaml': { steps: [{ wait: {}, timeout: '1ms' }] },
    });
    expect((await cli('run', 'late.yaml')).stderr).toMatch(/To wait for another callback.*\n.*--from-step/);
    expect((await cli('run', 'typo.yaml')).stderr).toMatch(/would stop here again.*at line 2/s);
    const { stderr } = await cli('run', 'tidy.yaml');
    expect(stderr).not.toContain('To try again');
    const [, runUlid] = /holdfast retry (\w+) --from-step STEP/.exec(stderr);
    expect(await ok('retry', runUlid, '--dry-run')).toContain('would be refused');
    expect(await cli('retry', runUlid)).toMatchObject({ code: 2, stderr: expect.stringContaining('--from-step') });
    expect((await cli('retry', '--workflow', 'tidy', '--force', '--wait')).code).toBe(1);
    write({ ready: 'done' });
    expect(await ok('retry', runUlid, '--from-step', 'first', '--wait')).toBe('done\n');
    expect(readFileSync(join(cwd, 'first'), 'utf8')).toBe('x\nx\n');
  });

  test("a file's run is retried with its own command, not that of a saved namesake", async () => {
    const { startUntil, ok, write, cwd } = workspace(service, {
      'saved.yaml': graph('cli.namesake', [commandStep('only', 'touch wrong')]),
      'draft.yaml': graph('cli.namesake', [commandStep('only', 'cat ready')]),
    });
    await ok('import', 'saved.yaml');
    const runUlid = await startUntil('blocked', 'draft.yaml');
    write({ ready: '' });
    await ok('retry', runUlid, '--wait');
    expect(existsSync(join(cwd, 'wrong'))).toBe(false);
  });

  test('cancel goes on past a run that is refused, and never means every run; delete needs a stopped run', async () => {
    const { startUntil, cli, ok } = workspace(service, { 'idle.yaml': { steps: [{ sleep: '1h' }] } });
    const runUlid = await startUntil('waiting', 'idle.yaml');
    for (const args of [['cancel'], ['cancel', runUlid, '--workflow', 'idle'], ['delete', runUlid]]) {
      expect((await cli(...args)).code).toBe(2);
    }
    expect(await cli('cancel', 'NOPE', runUlid)).toMatchObject({
      code: 1,
      stderr: expect.stringContaining('no run NOPE'),
    });
    await runWhen(service, runUlid, 'cancelled');
    await ok('delete', runUlid);
    expect((await service.pm('get_run', { runUlid })).error.code).toBe('not_found');
  });
});

test('a run is followed across a crash of the service', async () => {
  const { spawn } = workspace(service, { 'w.yaml': { steps: [{ id: 'reply', wait: {} }], result: 'after' } });
  const running = spawn(['run', 'w.yaml']);
  const [, url] = await until(() => /curl -X POST '(.+)'/.exec(running.output.stderr));
  await service.kill9();
  await until(async () => (await fetch(url, { method: 'POST' })).ok);
  expect(await running.done).toMatchObject({ code: 0, stdout: 'after\n' });
});
