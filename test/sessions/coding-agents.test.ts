import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, describe, expect, test } from 'vitest';
import { crewOf, historyOf, unique } from '../agents/crew.js';
import { filesOf } from '../support/docs.js';
import { doing, useFakeAcpAgent } from '../support/fake-acp-agent.js';
import { mockMcpStdio } from '../support/mock-mcp.js';
import { isAlive } from '../support/processes.js';
import { useService } from '../support/service.js';
import { until } from '../support/until.js';
import { definitionOf, flowsOf, git, initRepository, input, launch, reviewed, sessionOf, tool } from './flows.js';

const fake = useFakeAcpAgent();
const coder = fake.model('load', { API_KEY: '${{ secrets.CODER_KEY }}' });
/** Leaves a process that ignores SIGTERM, and then becomes the agent. */
const stubborn = `(trap '' TERM; exec sleep 600) <&- >&- 2>&- & echo $! > stubborn.pid; exec "$0" "$@"`;
const service = useService({
  config: {
    models: {
      default: coder,
      coder,
      resuming: fake.model('resume'),
      forgetful: fake.model('never'),
      absent: { provider: 'acp', command: 'no-such-coding-agent' },
      stubborn: { ...coder, command: 'sh', args: ['-c', stubborn, coder.command, ...coder.args] },
      broken: {
        provider: 'acp',
        command: 'sh',
        args: ['-c', 'yes é | head -n 25000 >&2; echo "please log in" >&2; exit 3'],
      },
    },
    connections: { tools: mockMcpStdio() },
  },
  secrets: { CODER_KEY: 'k3y-that-stays-sealed', DEPLOY_KEY: 'an0ther-sealed-value' },
});
const flows = flowsOf(service);
const agentHandle = 'coder';
beforeAll(async () => {
  initRepository(service.work);
  const file = join(service.home, 'coder.agent.yaml');
  writeFileSync(file, filesOf('docs/sessions.md')['coder.agent.yaml']);
  expect(await service.cli(['import', file])).toMatchObject({ code: 0 });
});

const coding = (steps: object[], fields: object = {}, more: object = {}) =>
  launch('s', { agentHandle, prompt: doing(...steps), ...fields }, more);
const stubbornPid = (cwd: string) => Number(readFileSync(join(cwd, 'stubborn.pid'), 'utf8'));
const kinds = (runUlid: string) => fake.events(runUlid, 'new', 'load', 'resume').map(({ event }) => event);
const answers = (runUlid: string) => fake.events(runUlid, 'permission').map(({ answer }) => answer);

describe.concurrent('a turn', () => {
  test('works in the worktree with what is allowed, and its last message is the answer', async () => {
    const edit = { ask: 'edit', title: 'Write done.txt', write: 'done.txt' };
    const run = await flows.start([
      coding([{ say: 'Looking.' }, edit, { say: 'Fertig ✓ ' }, { sayVariable: 'API_KEY' }]),
    ]);
    const { session, input } = run.outputJson.s;
    expect(input.payload.message).toBe('Fertig ✓ [redacted]');
    expect([session.worktreePath, service.work].map((path) => existsSync(join(path, 'done.txt')))).toEqual([
      true,
      false,
    ]);
    expect(answers(run.runUlid)).toEqual(['allow_once']);
    const [{ text, pid }] = fake.events(run.runUlid, 'prompt');
    expect(text).toMatch(/^Make the smallest change/);
    expect(isAlive(pid)).toBe(false);
    expect((await service.cli(['logs', run.runUlid])).stdout).toBe(
      '── s\nLooking.\n[edit] Write done.txt\nFertig ✓ [redacted]\n',
    );
  });

  test('asks an operator for the rest, while its deadline stands still', async () => {
    const steps = [
      { ask: 'execute', title: 'make clean', input: { command: 'make clean' }, write: 'cleaned' },
      { ask: 'delete', title: 'Remove src', write: 'removed' },
      { say: 'Done.' },
    ];
    const maxRuntimeSeconds = 8;
    const first = await flows.start([coding(steps, { maxRuntimeSeconds })]);
    const prompt = expect.stringContaining('"coder" asks to execute: make clean');
    expect(first).toMatchObject({ status: 'waiting', waitingOn: [{ stepKey: 's', kind: 'gate', prompt }] });
    await flows.outputs([{ key: 'outlast', kind: 'sleep', seconds: maxRuntimeSeconds }]);

    const second = await flows.decide(first.runUlid, 'approved');
    expect(second.waitingOn).toMatchObject([{ prompt: expect.stringContaining('delete: Remove src') }]);
    const { worktreePath } = (await flows.decide(first.runUlid, 'rejected')).outputJson.s.session;
    expect(answers(first.runUlid)).toEqual(['allow_once', 'reject_once']);
    expect(['cleaned', 'removed'].map((file) => existsSync(join(worktreePath, file)))).toEqual([true, false]);
  });

  test('publishes its review, and calls granted tools through the gate, over MCP', async () => {
    const reviewer = await flows.agent({ connections: [{ name: 'tools', tools: ['echo', 'say'] }] });
    const review = { verdict: 'changes_requested', body: 'Too long.' };
    const steps = [
      { call: 'echo', input: { n: 1 } },
      { call: 'say', input: { text: 'Hello' } },
      { call: 'fail', input: { text: 'Not granted' } },
      { ask: 'other', title: 'mcp__holdfast__publish_review', call: 'publish_review', input: review },
    ];
    const { runUlid, waitingOn } = await flows.start([coding(steps, { agentHandle: reviewer }, reviewed)]);
    expect(waitingOn[0].prompt).toMatch(/call tools\.say.*Hello/s);
    const { input } = (await flows.decide(runUlid, 'rejected', { comment: 'Not now.' })).outputJson.s;
    expect(input).toMatchObject({ outcome: 'review_changes_requested', payload: { review } });
    expect(fake.events(runUlid, 'called')).toMatchObject([
      { tools: ['publish_review', 'echo', 'say'], isError: false, text: '{"n":1}' },
      { isError: true, text: expect.stringContaining('Not now.') },
      { isError: true, text: 'There is no tool "fail".' },
      { isError: false },
    ]);
  });

  test('a call that the agent has given up on can no longer be approved', async () => {
    const caller = await flows.agent({ connections: [{ name: 'tools' }] });
    const giveUpAt = join(service.home, unique('impatient'));
    const steps = [{ call: 'say', input: { text: 'Hello' }, giveUpAt }, { hang: true }];
    const { runUlid, status } = await flows.start([coding(steps, { agentHandle: caller })]);
    expect(status).toBe('waiting');
    writeFileSync(giveUpAt, '');
    await until(async () => (await service.pm('get_run', { runUlid })).run.status === 'running');
    const { error } = await service.api('admin', { action: 'decide', runUlid, outcome: 'approved' });
    expect(error.code).toBe('wait_closed');
    await service.pm('cancel', { runUlid });
  });

  test.each([
    [[{ say: 'Half', stop: 'max_tokens' }], {}, 'output_truncated', /token limit/],
    [[{ say: 'No.', stop: 'refusal' }], {}, 'model_refused', /refused/],
    [[{ sayKiB: 100 * 1024 }], {}, 'output_too_large', /8 MiB/],
    [[], {}, 'output_empty', /without a word/],
    [[{ hang: true }], { maxRuntimeSeconds: 1 }, 'budget_exhausted', /1 s/],
    [[], { launcherConfigKey: 'broken' }, 'coding_agent_failed', /code 3: [^\ufffd]*please log in/],
  ])('%j with %j fails as %s', async (steps, fields, category, cause) => {
    const run = await flows.start([coding(steps, fields)]);
    expect(run).toMatchObject({ status: 'blocked', errorJson: { category, message: expect.stringMatching(cause) } });
  });

  test('an answer larger than a Temporal payload reaches the next step whole', async () => {
    const stdin = '${steps.s.outputs.input.payload.message}';
    const definition = JSON.parse(
      definitionOf([coding([{ sayKiB: 3 * 1024 }]), tool('count', 'command', 'run', { command: 'wc -c', stdin })]),
    );
    definition.workflow.outputMappings.s = '${steps.s.outputs.session}';
    expect(Number((await flows.outputs(JSON.stringify(definition))).count.stdout)).toBe(3 * 1024 * 1024);
  });

  test('an agent that is not installed refuses the start', async () => {
    const workflowKey = await flows.save(definitionOf([coding([], { launcherConfigKey: 'absent' })]));
    const { error } = await service.pm('start', { workflowKey });
    expect(error).toMatchObject({ code: 'preflight_failed', message: expect.stringContaining('no-such-coding-agent') });
  });

  test('a cancel reaches the agent, closes its open request and ends its process', async () => {
    const { runUlid } = await flows.start([coding([{ ask: 'execute' }, { hang: true }])]);
    await service.pm('cancel', { runUlid });
    expect((await flows.stopped(runUlid)).status).toBe('cancelled');
    expect(answers(runUlid)).toEqual(['cancelled']);
    expect(fake.events(runUlid, 'cancel').map(({ pid }) => isAlive(pid))).toEqual([false]);
  });

  test.each(['completed', 'cancelled', 'blocked'])('that is %s leaves no process behind', async (status) => {
    const { s } = await flows.outputs([coding([], { launcherConfigKey: 'stubborn', run: false })]);
    const prompt = doing(status === 'completed' ? { say: 'Done.' } : { hang: true });
    const step = input('next', s.session.sessionUlid, prompt, { timeoutSeconds: status === 'blocked' ? 5 : 0 });
    const { runUlid } = await flows.start([step], { waitSeconds: 0 });
    const pid = await until(() => stubbornPid(s.session.worktreePath));
    if (status === 'cancelled') await service.pm('cancel', { runUlid });
    expect((await flows.stopped(runUlid)).status).toBe(status);
    expect(isAlive(pid)).toBe(false);
  });

  test('an abort returns once the agent is gone, and the run of its detached turn has ended', async () => {
    const { s } = await flows.outputs([coding([{ hang: true }], {}, { detached: true })]);
    const turnRun = s.input.turnClientRequestId;
    const { pid } = await until(() => fake.events(turnRun, 'hanging')[0]);
    await flows.outputs([tool('stop', 'pm_session', 'abort', { sessionUlid: s.session.sessionUlid })]);
    expect(isAlive(pid)).toBe(false);
    expect((await service.pm('get_run', { runUlid: turnRun })).run.errorJson.category).toBe('session_aborted');
  });

  test('an agent that dies is not started again unasked, whatever the step says', async () => {
    const fixed = join(service.home, unique('fixed'));
    const steps = [{ say: 'Half way. ' }, { unless: fixed, crash: true }, { say: 'Done.' }];
    const run = await flows.start([coding(steps, {}, { autoRetry: { maxAttempts: 3 } })]);
    expect(run.errorJson).toMatchObject({ category: 'interrupted', message: expect.stringContaining('segmentation') });
    expect(fake.events(run.runUlid, 'prompt')).toHaveLength(1);
    writeFileSync(fixed, '');
    expect((await flows.retry(run.runUlid)).status).toBe('completed');
    expect(kinds(run.runUlid)).toEqual(['new', 'load']);
  });
});

describe.concurrent('a second turn', () => {
  const first = (launcherConfigKey: string) =>
    coding([{ ask: 'read', title: 'Read the notes' }, { say: 'The word is teal.' }], { launcherConfigKey });
  const second = (sessionUlid: string) => input('next', sessionUlid, doing({ say: 'Teal.' }));
  const retold = /^Make the smallest change.*Read the notes.*The word is teal\..*\nDO \[{"say":"Teal\."}\]$/s;

  test.each([
    ['default', 'load'],
    ['resuming', 'resume'],
  ])('on %s continues the agent’s own session by session/%s', async (model, method) => {
    const { runUlid, outputJson } = await flows.start([first(model), second(sessionOf('s'))]);
    expect(outputJson.next.input.payload.message).toBe('Teal.');
    expect(kinds(runUlid)).toEqual(['new', method]);
    expect(fake.events(runUlid, 'prompt')[1].text).toBe(doing({ say: 'Teal.' }));
  });

  test('does not leak a secret that the agent remembers from the first', async () => {
    const { next } = await flows.outputs([
      coding([{ remember: 'It is ${secrets.DEPLOY_KEY}.', say: 'Noted.' }]),
      input('next', sessionOf('s'), doing({ recall: true })),
    ]);
    expect(next.input.payload.message).toBe('It is [redacted].');
  });

  test.each(['forgetful', 'default'])('on %s, with no session to load, is told the conversation', async (model) => {
    const earlier = await flows.start([first(model)]);
    fake.forget(fake.events(earlier.runUlid, 'new')[0].sessionId);
    const { runUlid, status } = await flows.start([second(earlier.outputJson.s.session.sessionUlid)]);
    expect([status, ...kinds(runUlid)]).toEqual(['completed', 'new']);
    expect(fake.events(runUlid, 'prompt')[0].text).toMatch(retold);
  });
});

describe.concurrent('other steps', () => {
  test('dispatch runs in its cwd, and has a typed answer repaired in the same session', async () => {
    const task = doing({ say: `Prose.\n${doing({ say: '{"files": 2}' })}` });
    const schema = { type: 'object', required: ['files'] };
    const steps = [{ dispatch: agentHandle, task, schema, cwd: 'src' }];
    const { runUlid, outputJson } = await flows.start(JSON.stringify({ name: unique('dispatch'), steps }));
    expect(outputJson).toEqual({ files: 2 });
    expect(kinds(runUlid)).toEqual(['new', 'load']);
    expect(fake.events(runUlid, 'prompt')[0].cwd).toBe(join(service.work, 'src'));
  });

  test('stages checkpoint over MCP and ask an operator, and none of it enters Temporal', async () => {
    const crew = crewOf(service);
    const check = [{ call: 'workflow_stage_checkpoint', input: { state: 'done' } }, { say: 'Checked.' }];
    const stages = [
      { name: 'Check', prompt: doing(...check), deferral: { maxWaitSeconds: 60 } },
      { name: 'Report', prompt: doing({ ask: 'fetch', title: 'private-title' }, { say: 'private-report' }) },
    ];
    const workflow = await crew.start(await crew.agent(), 'Look into it.', { stages });
    const { run } = await service.pm('get_run', { runUlid: workflow.runUlid, waitSeconds: 50 });
    expect(run.waitingOn).toMatchObject([{ stepKey: 'stage_1', prompt: expect.stringContaining('private-title') }]);
    expect((await crew.inspect(workflow)).pendingApproval.tool).toBe('fetch: private-title');
    await flows.decide(run.runUlid, 'approved');
    const ended = await crew.ended(workflow);
    expect(ended.status).toBe('completed');
    expect(JSON.stringify(ended)).toContain('private-report');
    expect(kinds(run.runUlid)).toEqual(['new', 'load']);
    expect(await historyOf(service, run.runUlid)).not.toContain('private-');
  });
});

describe.concurrent('examples/coding-loop.workflow.yaml', () => {
  const example = readFileSync(new URL('../../examples/coding-loop.workflow.yaml', import.meta.url), 'utf8');
  const tests = 'echo "got $(cat src/answer.txt)"; grep -q 42 src/answer.txt';
  const write = (text: string) => ({ ask: 'edit', write: 'src/answer.txt', text });
  let workflowKey: string;
  beforeAll(async () => {
    workflowKey = await flows.save(example);
  });
  const start = async (task: string) =>
    (await service.pm('start', { workflowKey, inputs: { task, tests }, waitSeconds: 50 })).run;

  test('sends failures back until the tests pass, then asks for approval', async () => {
    const run = await start(doing(write('43'), { when: ':\ngot 43', ...write('42') }, { say: 'Changed the answer.' }));
    expect(run.waitingOn).toMatchObject([
      { stepKey: 'approve', prompt: expect.stringContaining('Changed the answer.') },
    ]);
    expect(kinds(run.runUlid)).toEqual(['new', 'load']);
    const { outputJson } = await flows.decide(run.runUlid, 'approved');
    expect(readFileSync(join(outputJson.worktree, 'src/answer.txt'), 'utf8')).toBe('42');
    expect(git(service.work, 'show', `${outputJson.branch}:src/answer.txt`)).toBe('42');
  });

  test('fails after four rounds', async () => {
    const run = await start(doing({ say: 'It looks fine to me.' }));
    expect(run).toMatchObject({ status: 'failed', errorJson: { stepKey: 'passing' } });
    expect(fake.events(run.runUlid, 'prompt')).toHaveLength(4);
  });
});

test('a crash of the service kills the agent, closes its request, and leaves the turn to a person', async () => {
  const allowed = join(service.home, unique('allowed'));
  const { runUlid } = await flows.start([
    coding(
      [{ unless: allowed, ask: 'execute' }, { say: 'Done.' }],
      { launcherConfigKey: 'stubborn' },
      { idempotent: true },
    ),
  ]);
  const [{ pid, cwd }] = fake.events(runUlid, 'prompt');
  const pids = [pid, stubbornPid(cwd)];
  expect(pids.map(isAlive)).toEqual([true, true]);
  const crew = crewOf(service);
  const staged = await crew.waiting(await crew.start(await crew.agent(), doing({ ask: 'execute' })));
  await service.kill9();
  await until(() => !pids.some(isAlive));
  await service.start();

  expect(await flows.stopped(runUlid)).toMatchObject({ status: 'blocked', errorJson: { category: 'interrupted' } });
  const { waits } = await service.pm('get_run', { runUlid, includeWaits: true });
  expect(waits).toMatchObject([{ status: 'cancelled' }]);
  expect(fake.events(runUlid, 'prompt')).toHaveLength(1);
  writeFileSync(allowed, '');
  expect((await flows.retry(runUlid)).status).toBe('completed');
  expect(kinds(runUlid)).toEqual(['new', 'load']);
  const failure = { code: 'run_failed', nextAction: 'inspect_run', message: expect.stringContaining('start another') };
  expect((await crew.ended(staged)).failure).toMatchObject(failure);
});
