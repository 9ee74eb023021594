import { execFileSync } from 'node:child_process';
import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import type { BrowserContextOptions, Locator, Page } from 'playwright-core';
import { expect, test } from 'vitest';
import { useBrowser } from '../support/browser.js';
import { mockMcpStdio } from '../support/mock-mcp.js';
import { callTool, useMockModel } from '../support/mock-model.js';
import { useService } from '../support/service.js';
import { until } from '../support/until.js';
import { command, fixturesOf, gate, graph, pipeline, unique } from './fixtures.js';

const model = useMockModel();
const service = useService(() => ({ config: { models: model.models, connections: { desk: mockMcpStdio() } } }));
const newPage = useBrowser();
const { must, read, reaches, save, start, link } = fixturesOf(service);

const press = (within: Page | Locator, name: string) => within.getByRole('button', { name, exact: true }).click();
const follow = (within: Page | Locator, name: string) => within.getByRole('link', { name, exact: true }).click();
const shows = (within: Page | Locator, text: string | RegExp) => within.getByText(text).first().waitFor();
const cardOf = (page: Page, runId: string) => page.locator(`article:has(form[action^="runs/${runId}/"])`);

/** On the run's page, or else in the inbox. */
async function signedIn(runId?: string, options?: BrowserContextOptions) {
  const page = await newPage(options);
  await page.goto(await link(undefined, runId));
  await press(page, 'Sign in');
  await page.getByRole('button', { name: 'Sign out' }).waitFor();
  return page;
}

test("a reply's link leads through `holdfast console` to the gate, which is approved by keyboard", async () => {
  const runId = await start(graph([gate({ prompt: 'Ship it?', approvalText: 'Ship' })]), 'waiting');
  const { consoleUrl } = (await read(runId)).run.waitingOn[0];
  const page = await newPage();
  await page.goto(consoleUrl);
  await shows(page, 'holdfast console');
  await page.goto((await service.cli(['console'])).stdout.trim());
  await press(page, 'Sign in');
  await page.waitForURL(consoleUrl);

  await page.getByLabel('Comment').fill('Looks right.\nGo.');
  await page.keyboard.press('Tab');
  await page.keyboard.press('Enter');
  await page.getByRole('link', { name: 'Ask: completed' }).waitFor();
  expect((await reaches(runId, 'completed')).acceptedInputs).toMatchObject([
    { outcome: 'approved', actorHandle: 'operator', comment: 'Looks right.\nGo.' },
  ]);
  await press(page, 'Sign out');
  await page.getByLabel('Token').waitFor();
});

test('answers of every type survive live updates, a decision on another gate and a refusal', async () => {
  const options = ['red', 'green', 'blue'].map((id) => ({ id, label: id }));
  const questions = [
    { id: 'why', type: 'text', label: 'Why?' },
    { id: 'sure', type: 'yes_no', label: 'Sure?' },
    { id: 'one', type: 'single_choice', label: 'One colour', options },
    { id: 'many', type: 'multiple_choice', label: 'Many colours', options },
    { id: 'other', type: 'single_choice', label: 'Another colour', options },
    { id: 'spare', type: 'text', label: 'Anything else?', required: false },
  ];
  const earlier = await start(pipeline([{ approve: 'Decided elsewhere?' }]), 'waiting');
  const runId = await start(graph([gate({ prompt: 'Tell me.', questions })]), 'waiting');
  const page = await signedIn();
  const card = cardOf(page, runId);
  const group = (name: string) => card.getByRole('group', { name });
  await group('One colour').getByRole('radio', { name: 'green' }).check();
  await group('Many colours').getByRole('checkbox', { name: 'red' }).check();
  await group('Many colours').getByRole('checkbox', { name: 'blue' }).check();
  await group('Another colour').getByText('Answer in words instead').click();
  await group('Another colour').getByRole('textbox').fill('Mauve');
  await card.getByLabel('Why?').fill('Weil ');
  const place = await card.boundingBox();

  await must(service.api('admin', { action: 'decide', runUlid: earlier, outcome: 'approved' }));
  const later = await start(pipeline([{ approve: 'And this?' }]), 'waiting');
  await shows(cardOf(page, earlier), 'No longer open');
  await shows(cardOf(page, later), 'And this?');
  expect(await card.boundingBox()).toEqual(place);
  await page.keyboard.type('größer 大');
  await press(cardOf(page, later), 'Reject');
  await reaches(later, 'failed');

  await press(card, 'Send answers');
  await shows(card, 'The answer to "sure" is required.');
  await group('Sure?').getByRole('radio', { name: 'No' }).check();
  await press(card, 'Send answers');
  expect((await reaches(runId, 'completed')).acceptedInputs[0].payloadJson.answers).toEqual({
    why: { type: 'text', value: 'Weil größer 大' },
    sure: { type: 'yes_no', value: false },
    one: { type: 'single_choice', value: 'green' },
    many: { type: 'multiple_choice', value: ['red', 'blue'] },
    other: { type: 'text', value: 'Mauve' },
  });
});

test('a pull request proposal is edited and approved for a named handle, on a phone with no scripts', async () => {
  const initial = { title: 'Fix it', body: '\nOne\nTwo', draft: true };
  const pullRequestProposal = { repository: 'acme/site', baseBranch: 'main', headBranch: 'fix', initial };
  const waitsFor = { kind: 'workflow_input', expected: ['approved', 'rejected'], authorizedHandles: ['@release'] };
  const runId = await start(graph([gate({ prompt: 'Open it?', pullRequestProposal }, { waitsFor })]), 'waiting');
  const page = await signedIn(runId, { javaScriptEnabled: false, viewport: { width: 360, height: 740 } });
  expect(await page.evaluate('document.documentElement.scrollWidth')).toBe(360);
  await page.getByLabel('Decide as').selectOption('release');
  await page.getByLabel('Title').fill('Not yet');
  await page.keyboard.press('Enter');
  await page.getByLabel('Title').fill('Fix the footer');
  await page.getByLabel('Open as a draft').uncheck();
  await press(page, 'Approve');
  const [{ actorHandle, payloadJson }] = (await reaches(runId, 'completed')).acceptedInputs;
  expect(actorHandle).toBe('release');
  expect(payloadJson).toEqual({ title: 'Fix the footer', body: '\nOne\nTwo', draft: false });
});

test("an Agent's tool call shows its arguments, and is made once it is approved", async () => {
  const [instructions, file] = [unique('instructions'), join(service.work, unique('effects'))];
  const calls = model.script(instructions, callTool('work', { file, ms: 0, note: 'a\u202eb' }), 'Done.');
  const operation = { kind: 'create', name: unique('Clerk'), instructions, connections: [{ name: 'desk' }] };
  const { agent } = await must(service.call('crewhelm_change_agents', { operation }));
  const runId = await start(pipeline([{ dispatch: agent.handle, task: 'File it.' }]), 'waiting');
  const card = cardOf(await signedIn(), runId);
  await shows(card, 'Arguments of desk.work');
  const shown = await card.locator('pre').innerText();
  expect(JSON.parse(shown)).toEqual({ file, ms: 0, note: 'a\u202eb' });
  expect(shown).toContain('a\\u202eb');
  expect(calls).toHaveLength(1);
  await press(card, 'Approve');
  expect((await reaches(runId, 'completed')).run.outputJson).toBe('Done.');
});

test('a step is retried, its output shows while it runs, and the run is run again and deleted', async () => {
  const folder = unique('flags');
  const flag = (name: string) => writeFileSync(join(service.work, folder, name), '');
  mkdirSync(join(service.work, folder));
  const script = `cd ${folder}; test -e fixed || { echo disk full >&2; exit 3; }; echo half$((1+1)); until test -e go; do sleep 0.1; done`;
  const runId = await start(
    graph([command('first', 'echo one'), command('copy', script, { needs: ['first'] })]),
    'blocked',
  );
  const page = await signedIn(runId);
  const panel = page.getByRole('region', { name: 'Chosen step' });
  await shows(page.getByRole('region', { name: 'Why it stopped' }), 'disk full');
  expect(await page.getByRole('link', { name: 'Temporal Web' }).getAttribute('href')).toContain(runId);

  flag('fixed');
  await press(page, 'Retry');
  await shows(panel, 'half2');
  await page.getByRole('link', { name: 'copy: running' }).waitFor();
  flag('go');
  await page.getByRole('link', { name: 'copy: completed' }).waitFor();
  await follow(panel, 'Attempt 1');
  await shows(panel, 'command_failed');
  await follow(page, 'first: completed');
  await shows(panel, 'echo one');

  await follow(page, 'Run again…');
  await press(page, 'Run again');
  await shows(page, 'Rerun of');
  const again = page.url().split('/').at(-1);
  expect((await reaches(again, 'completed')).run.sourceRunUlid).toBe(runId);
  await follow(page, 'Delete run…');
  await page.getByLabel('Reason').fill('A duplicate.');
  await press(page, 'Delete run');
  await shows(page, 'The run was deleted.');
  expect((await service.pm('get_run', { runUlid: again })).error.code).toBe('not_found');
});

test('a command is stopped alone, and the run is repeated from an earlier step', async () => {
  const file = join(service.work, unique('steps'));
  const steps = [
    { id: 'fetch', shell: `echo fetch >> ${file}` },
    { id: 'build', shell: `echo build >> ${file}` },
    { id: 'fan', each: '[1]', steps: [{ id: 'ship', shell: `until test -e ${file}.go; do sleep 0.1; done` }] },
  ];
  const runId = await start(pipeline(steps, { finally: [{ set: 0 }] }), 'running');
  const page = await signedIn(runId);
  await follow(page, 'ship: running');
  await follow(page, 'Stop command…');
  await page.getByLabel('Reason').fill('It hangs.');
  await press(page, 'Stop command');
  await shows(page.getByRole('region', { name: 'Why it stopped' }), 'stopped by operator: It hangs.');
  expect(await page.getByRole('link', { name: 'Repeat from here…' }).count()).toBe(0);

  await press(page, 'Retry anyway');
  await page.getByRole('link', { name: 'ship: running' }).waitFor();
  await must(service.pm('cancel', { runUlid: runId, stepKey: 'ship', expectedAttempt: 2 }));
  await page.getByRole('link', { name: 'ship: failed' }).waitFor();
  writeFileSync(`${file}.go`, '');
  await follow(page, 'build: completed');
  await follow(page, 'Repeat from here…');
  await press(page, 'Repeat from here');
  await reaches(runId, 'completed');
  expect(readFileSync(file, 'utf8')).toBe('fetch\nbuild\nbuild\n');
});

test('a run is run again with changed inputs, and those left alone keep their exact values', async () => {
  const text = { type: 'string' };
  const params = {
    exact: text,
    large: text,
    absent: text,
    note: text,
    target: { ...text, enum: ['staging', 'production'] },
    dry: { type: 'boolean', default: false },
    count: { type: 'integer', default: 1 },
    data: { type: 'object' },
  };
  const kept = { exact: '\n a\r\nb\r\0</textarea> ', large: 'x'.repeat(20_001) };
  const inputs = { ...kept, note: 'old', target: 'staging', count: 5, data: { a: 1 } };
  const runId = await start(pipeline([{ set: '${{ params }}' }], { params }), 'completed', { inputs });
  const page = await signedIn(runId);
  await follow(page, 'Run again…');
  await page.getByRole('textbox', { name: 'note' }).fill('[1]\n二');
  await page.getByLabel('target').selectOption('production');
  await page.getByLabel('dry').selectOption('true');
  await page.getByLabel('count').fill('');
  await page.getByLabel('data').fill('{"a": ');
  await press(page, 'Run again');
  await shows(page, '"data" must be of type object');
  await page.getByLabel('data').fill('{"a": 2}');
  await press(page, 'Run again');
  await shows(page, 'Rerun of');
  const { run } = await reaches(page.url().split('/').at(-1), 'completed');
  expect(run.outputJson).toEqual({
    ...kept,
    note: '[1]\n二',
    target: 'production',
    dry: true,
    count: 1,
    data: { a: 2 },
  });
});

test("a document is read in its session's worktree, which outlasts the run while it has changes", async () => {
  const git = (...args: string[]) => execFileSync('git', args, { cwd: service.work });
  git('init', '--quiet');
  git('-c', 'user.name=Test', '-c', 'user.email=test@example.com', 'commit', '--quiet', '--allow-empty', '-m', 'Start');
  const instructions = unique('instructions');
  model.script(instructions, 'Done.');
  const operation = { kind: 'create', name: unique('Writer'), instructions };
  const { agent } = await must(service.call('crewhelm_change_agents', { operation }));
  const session = { action: 'launch_prompt', agentHandle: agent.handle, launcherConfigKey: 'default', prompt: 'Plan.' };
  const outputs = { id: '$.normalized.session.sessionUlid' };
  const waitsFor = { kind: 'workflow_input', expected: ['done'] };
  const sourceSessionUlid = '${steps.plan.outputs.id}';
  const documents = [{ key: 'plan', label: 'Plan', path: 'plan.md', sourceSessionUlid }];
  const steps = [
    { key: 'plan', name: 'Plan', kind: 'session', session, waitsFor, outputs },
    command('write', '', { needs: ['plan'], inputs: { command: 'echo Three steps > plan.md', sourceSessionUlid } }),
    gate({ prompt: 'A good plan?', preview: { documents } }, { needs: ['write'] }),
  ];
  const runId = await start(graph(steps), 'waiting');
  const page = await signedIn(runId);
  await shows(cardOf(page, runId), 'Three steps');
  await press(page, 'Approve');
  await follow(page, 'Delete run…');
  await page.getByLabel('Reason').fill('Done with.');
  await press(page, 'Delete run');
  await shows(page, /The worktree .* was kept/);
});

test('a callback wait is overridden, and the run is cancelled', async () => {
  const runId = await start(pipeline([{ id: 'hook', wait: {} }, { sleep: '1h' }]), 'waiting');
  const page = await signedIn(runId);
  await page.getByText('Override this wait').click();
  await page.getByLabel('Reason').fill('Confirmed by phone.');
  await page.getByLabel('Payload').fill('{"id": 7');
  await press(page, 'Override');
  await shows(page, 'The payload is not JSON');
  await page.getByLabel('Payload').fill('{"id": 7}');
  await press(page, 'Override');
  await page.getByRole('link', { name: 'hook: completed' }).waitFor();
  await follow(page, 'Cancel run…');
  await press(page, 'Cancel run');
  expect((await reaches(runId, 'cancelled')).acceptedInputs).toMatchObject([
    { kind: 'override', payloadJson: { id: 7 }, comment: 'Confirmed by phone.' },
  ]);
});

test('a definition is retired once nothing needs it, and restored', async () => {
  const definition = graph([gate({ prompt: 'Hold on.' })]);
  const { key: workflowKey } = definition.workflow;
  const runId = await start(definition, 'waiting');
  const page = await signedIn();
  const row = page.getByRole('row', { name: workflowKey });
  await follow(page, 'Catalog');
  await follow(row, 'Retire');
  await page.getByRole('link', { name: `Run ${runId}` }).waitFor();
  expect(await page.getByRole('button', { name: 'Retire' }).count()).toBe(0);

  await must(service.pm('cancel', { runUlid: runId }));
  await reaches(runId, 'cancelled');
  await page.reload();
  await page.getByLabel('Reason').fill('Replaced.');
  await press(page, 'Retire');
  await shows(page, 'is retired');
  expect(await row.count()).toBe(0);
  expect((await service.pm('start', { workflowKey })).error.code).toBe('retired');

  await follow(page, 'Show retired');
  await follow(row, 'Restore');
  await page.getByLabel('Reason').fill('Needed after all.');
  await press(page, 'Restore');
  await shows(page, 'is active');
  await must(service.pm('start', { workflowKey }));
});

test('markup in a name, a prompt, a link, a document or an output shows as text', async () => {
  const markup = `"'></title></textarea></pre></svg><img id=injected src=x><script>document.title=1</script>&amp;`;
  const [file, text] = [unique('notes'), '${workflow.inputs.text}'];
  writeFileSync(join(service.work, file), markup);
  const asking = gate(
    {
      prompt: text,
      approvalText: markup,
      references: [
        { kind: 'url', target: '${workflow.inputs.url}', label: 'Script' },
        { kind: 'url', target: 'https://docs.example/a?b=1&c=2', label: markup },
        { kind: 'run', target: '../../healthz' },
      ],
      preview: { documents: [{ key: 'notes', label: markup, path: file }] },
      pullRequestProposal: {
        repository: text,
        baseBranch: text,
        headBranch: text,
        initial: { title: text, body: text },
      },
    },
    { name: markup, needs: ['say'] },
  );
  const inputs = { text: { type: 'string' }, url: { type: 'string' } };
  const definition = graph([command('say', `printf %s ${text}`), asking], {
    name: markup,
    description: markup,
    inputs,
  });
  const runId = await start(definition, 'waiting', {
    inputs: { text: markup, url: 'javascript:alert(1)' },
    contextRef: markup,
  });
  const page = await signedIn(runId);
  const card = cardOf(page, runId);

  expect(await page.title()).toContain(markup);
  for (const shown of [page.locator('h1'), card.locator('h2'), card.locator('.prose'), card.locator('pre')])
    expect(await shown.textContent()).toBe(markup);
  for (const label of ['Title', 'Description'])
    expect(await card.getByRole('textbox', { name: label }).inputValue()).toBe(markup);
  const links = await card.getByRole('link').all();
  expect(await Promise.all(links.map((one) => one.getAttribute('href')))).toEqual(['https://docs.example/a?b=1&c=2']);
  await follow(page, 'say: completed');
  await until(async () => (await page.locator('.log').textContent())?.trim() === markup);

  const search = new URLSearchParams({ query: markup });
  for (const path of [`runs/${runId}?step=say`, `runs/${runId}/cancel`, '', `runs?${search}`, `catalog?${search}`]) {
    await page.goto(`${service.url}/console/${path}`);
    expect(await page.locator('main').textContent()).toContain(markup);
    expect(await page.locator('#injected, body script').count()).toBe(0);
  }
});

test('the graph draws needs downwards, and steps inside their containers', async () => {
  const child = await save(graph([command('only', 'true')]));
  const inner = [
    { id: 'a', set: 1 },
    { id: 'b', call: child.workflowKey },
  ];
  const steps = [
    { id: 'loop', each: '[1, 2, 3]', steps: [{ id: 'both', parallel: inner }] },
    { id: 'pick', branch: [{ if: 'false', steps: [{ id: 'never', set: 1 }] }, { steps: [{ id: 'else', set: 2 }] }] },
  ];
  const page = await signedIn(await start(pipeline(steps, { finally: [{ id: 'tidy', set: 0 }] }), 'completed'));
  const boxOf = (name: string) => page.getByRole('link', { name }).boundingBox();
  const order = ['loop', 'both', 'a', 'pick', 'else', 'tidy'];
  const tops = await Promise.all(order.map(async (id) => (await boxOf(`${id}: completed`)).y));
  expect(new Set(tops).size).toBe(order.length);
  expect(tops).toEqual(tops.toSorted((a, b) => a - b));
  const [loop, a, b] = await Promise.all(['loop', 'a', 'b'].map((id) => boxOf(`${id}: completed`)));
  expect([loop.x < a.x, a.x + a.width < b.x, b.x + b.width < loop.x + loop.width]).toEqual([true, true, true]);
  await shows(page.getByRole('link', { name: 'a: completed' }), '3 done');
  await page.getByRole('link', { name: 'never: pending' }).waitFor();
  expect(await page.getByRole('region', { name: 'Child runs' }).getByRole('link').count()).toBe(3);
});
