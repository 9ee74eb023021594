import { existsSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, describe, expect, test } from 'vitest';
import { held, unique } from '../agents/crew.js';
import { tablesMentioning } from '../support/graph-store.js';
import { mockMcpStdio } from '../support/mock-mcp.js';
import { callTool, httpError, useMockModel } from '../support/mock-model.js';
import { mockReview } from '../support/mock-review.js';
import { isAlive } from '../support/processes.js';
import { useService } from '../support/service.js';
import { until } from '../support/until.js';
import {
  definitionOf,
  expecting,
  flowsOf,
  git,
  initRepository,
  input,
  launch,
  reviewed,
  sessionOf,
  tool,
} from './flows.js';

const model = useMockModel();
const config = () => ({ models: model.models, connections: { tracker: mockReview, tools: mockMcpStdio() } });
const service = useService(() => ({
  config: config(),
  secrets: { DEPLOY_KEY: 'k3y-that-stays-sealed' },
}));
const flows = flowsOf(service);
beforeAll(() => void initRepository(service.work));

/** An Agent with a script of its own. */
async function scripted(answers: Parameters<typeof model.script>[1][], fields: object = {}) {
  const instructions = unique('Instructions');
  const calls = model.script(instructions, ...answers);
  return { agentHandle: await flows.agent({ instructions, ...fields }), calls };
}

const publish = (verdict: string, body = 'Noted.') => callTool('publish_review', { verdict, body });
const idle = async (fields: object = {}) => (await flows.outputs([launch('s', { run: false, ...fields })])).s.session;
const shell = (key: string, sourceSessionUlid: string, command: string) =>
  tool(key, 'command', 'run', { sourceSessionUlid, command });
const readSession = async (sessionUlid: string) =>
  (await flows.outputs([tool('get', 'pm_session', 'get', { sessionUlid })])).get;

const gated = (source: object = {}) => ({
  ...expecting('finished', 'needs_help'),
  gates: [
    {
      key: 'receipt',
      kind: 'session_output',
      source: { event: 'final_agent_message', ...source },
      extract: { format: 'json', path: '$.results[0].state' },
      outcomes: { done: 'finished', stuck: 'needs_help' },
      payload: { includeParsed: true },
    },
  ],
});
const receipt = (state: unknown) => JSON.stringify({ results: [{ state }] });

const joining = (sessionUlid: string, turn: string, waits = expecting('sent')) => ({
  key: 'join',
  kind: 'await_condition',
  waitsFor: { ...waits.waitsFor, sourceSessionUlid: sessionUlid, sourceTurnClientRequestId: turn },
});

describe.concurrent('turns', () => {
  test('a session is one conversation, which another run continues with the launch’s model', async () => {
    const { agentHandle, calls } = await scripted(['First answer.', 'Second answer.']);
    const fields = { action: 'launch_task', agentHandle, taskKey: 'T-1', launcherConfigKey: 'anthropic' };
    const { s } = await flows.outputs([
      launch('s', { ...fields, prompt: 'Begin.', additionalInstructions: 'Be brief.' }, expecting('implemented')),
    ]);
    expect(s.input).toEqual({ outcome: 'implemented', payload: { message: 'First answer.' } });

    const { next } = await flows.outputs([input('next', s.session.sessionUlid, 'Go on.')]);
    expect(next).toEqual({
      session: s.session,
      input: { outcome: 'completed', payload: { message: 'Second answer.' } },
    });
    expect(calls.map(({ model }) => model)).toEqual(['claude-model', 'claude-model']);
    expect(calls[1].text).toContain('Begin.\n\nBe brief.\nFirst answer.\nGo on.');
    expect(calls[1].system).toContain('executor for task T-1');
    expect(calls[1].tools).toEqual([]);
  });

  test('turns from two runs are taken one at a time', async () => {
    const first = held();
    const { agentHandle, calls } = await scripted([first.answer, 'Two.']);
    const { sessionUlid } = await idle({ agentHandle });
    expect(calls).toEqual([]);
    await flows.start([input('a', sessionUlid, 'One?')], { waitSeconds: 0 });
    await until(() => calls.length);
    const second = await flows.start([input('b', sessionUlid, 'Two?')], { waitSeconds: 0 });
    await until(async () => (await readSession(sessionUlid)).openTurns === 2);
    expect(calls).toHaveLength(1);
    first.release('One.');
    expect((await flows.stopped(second.runUlid)).status).toBe('completed');
    expect(calls[1].text).toContain('One?\nOne.\nTwo?');
  });

  test.each([
    [{ expectAgentHandle: 'somebody-else' }, 'session_mismatch'],
    [{ expectTaskKey: 'T-9' }, 'session_mismatch'],
    [{ sessionUlid: 'no-such-session' }, 'session_not_found'],
  ])('an input with %j blocks, and sends nothing', async (fields, category) => {
    const { agentHandle, calls } = await scripted(['Never.']);
    const step = input('next', sessionOf('s'), 'Go on.');
    const run = await flows.start([
      launch('s', { agentHandle, taskKey: 'T-2', run: false }),
      { ...step, session: { ...step.session, ...fields } },
    ]);
    expect(run).toMatchObject({ status: 'blocked', errorJson: { category, stepKey: 'next' } });
    expect(calls).toEqual([]);
  });

  test('a gate maps the final message; what it cannot read blocks, and a retry asks again in the same session', async () => {
    const invalid = [`All done: ${receipt('done')}`, receipt('constructor'), receipt(['done']), '{}'];
    const { agentHandle, calls } = await scripted([...invalid, `\`\`\`json\n${receipt('stuck')}\n\`\`\``]);
    let run = await flows.start([launch('s', { agentHandle, prompt: 'Report.' }, gated())]);
    for (const _ of invalid) {
      expect(run).toMatchObject({ status: 'blocked', errorJson: { category: 'gate_invalid' } });
      run = await flows.retry(run.runUlid);
    }
    expect(run.outputJson.s.input).toMatchObject({
      outcome: 'needs_help',
      payload: { gate: { parsed: { results: [{ state: 'stuck' }] } } },
    });
    expect(calls.at(-1)?.text).toContain('All done:');
    const { steps } = await service.pm('get_run', { runUlid: run.runUlid, includeSteps: true });
    const evidence = steps.map((step) => step.gateEvidenceJson);
    expect(evidence).toContainEqual(expect.objectContaining({ gateKey: 'receipt', outcome: 'needs_help' }));
  });

  test('only publish_review decides a review, and its first verdict stands', async () => {
    const { agentHandle, calls } = await scripted([
      'review_approved',
      publish('fine'),
      publish('changes_requested', 'Rename it.'),
      publish('approved'),
      ' ',
    ]);
    const review = { action: 'launch_reviewer', agentHandle, taskKey: 'T-3' };
    const run = await flows.start([{ key: 'r', kind: 'review', review, ...reviewed }]);
    expect(run).toMatchObject({ status: 'blocked', errorJson: { category: 'review_missing' } });
    expect(calls[0]).toMatchObject({ tools: ['publish_review'], prompt: expect.stringContaining('publish_review') });
    expect((await flows.retry(run.runUlid)).outputJson.r.input).toMatchObject({
      outcome: 'review_changes_requested',
      payload: { review: { verdict: 'changes_requested', body: 'Rename it.' } },
    });
  });

  test('a verdict that the step does not expect blocks it', async () => {
    const { agentHandle } = await scripted([publish('changes_requested'), 'Done.']);
    const run = await flows.start([launch('r', { agentHandle, prompt: 'Review.' }, expecting('review_approved'))]);
    expect(run).toMatchObject({ status: 'blocked', errorJson: { category: 'unexpected_outcome' } });
  });

  test.each([
    ['session', { action: 'launch_prompt', prompt: 'Work.' }],
    ['review', { action: 'launch_reviewer', taskKey: 'T-4' }],
  ])('a %s step times out, and fails its run if it says so', async (kind, fields) => {
    const never = held();
    const { agentHandle } = await scripted([never.answer]);
    const policy = { timeoutSeconds: 1, onFailure: { action: 'fail' }, ...(kind === 'review' && reviewed) };
    const run = await flows.start([
      { key: 's', kind, [kind]: { ...fields, agentHandle, worktree: { disabled: true } }, ...policy },
    ]);
    expect(run).toMatchObject({ status: 'failed', errorJson: { category: 'timeout' } });
    never.release('Late.');
  });

  test('autoRetry sends a failed turn again, in the same session', async () => {
    const { agentHandle, calls } = await scripted([' ', 'Second.']);
    const { s } = await flows.outputs([
      launch('s', { agentHandle, prompt: 'Work.' }, { autoRetry: { maxAttempts: 2 } }),
    ]);
    expect(s.input.payload.message).toBe('Second.');
    expect(calls[1].text.match(/Work\./g)).toHaveLength(2);
  });

  test('a secret reaches the model of its turn, and nothing that is kept', async () => {
    const { agentHandle, calls } = await scripted([({ prompt }) => `Echo: ${prompt}`]);
    const { s, next } = await flows.outputs([
      launch('s', { agentHandle, prompt: 'Use ${secrets.DEPLOY_KEY}' }),
      input('next', sessionOf('s'), 'Again.'),
    ]);
    expect(calls[0].prompt).toBe('Use k3y-that-stays-sealed');
    expect(s.input.payload.message).toBe('Echo: Use [redacted]');
    expect(JSON.stringify([next, calls[1]])).not.toContain('k3y');
  });

  test('validation says which launch fields have no effect', async () => {
    const fields = { run: false, provider: 'codex', config: { keepAliveMs: 0, model: 'other' } };
    const { diagnostics } = await service.pm('validate', { definitionYaml: definitionOf([launch('s', fields)]) });
    expect(diagnostics).toMatchObject([{ message: expect.stringContaining('no effect: provider, config.model.') }]);
  });

  test('a start names the missing Agent and model before anything runs', async () => {
    const workflowKey = await flows.save(
      definitionOf([
        launch('a', { agentHandle: 'nobody', launcherConfigKey: 'absent', prompt: 'Go.' }),
        launch('b', { prompt: 'Go.', worktree: { baseRef: 'no-branch' } }),
      ]),
    );
    const { error } = await service.pm('start', { workflowKey });
    expect(error.code).toBe('preflight_failed');
    for (const cause of ['no Agent "nobody"', 'no model "absent"', 'no local branch "no-branch"'])
      expect(error.message).toContain(cause);
  });
});

describe.concurrent('detached turns', () => {
  test('they outlive a caller that completes, keep their order, and are joined from another run', async () => {
    const first = held();
    const { agentHandle, calls } = await scripted([first.answer, publish('approved'), 'Reviewed.']);
    const { s, later } = await flows.outputs([
      launch('s', { agentHandle, role: 'reviewer', prompt: 'Read.' }, { detached: true }),
      input('later', sessionOf('s'), 'Judge.', { detached: true }),
    ]);
    expect([s.input.baselineSeq, later.input.baselineSeq]).toEqual([0, 1]);
    const { runUlid } = await flows.start([joining(s.session.sessionUlid, later.input.turnClientRequestId, reviewed)], {
      waitSeconds: 0,
    });
    await until(async () => calls.length && (await service.pm('get_run', { runUlid })).run.status === 'waiting');
    first.release('Read it.');
    expect((await flows.stopped(runUlid)).outputJson.join.input.outcome).toBe('review_approved');
    expect(calls[1].text).toMatch(/Read it\.\nJudge\./);

    const unreviewed = await flows.start([joining(s.session.sessionUlid, s.input.turnClientRequestId, reviewed)]);
    expect(unreviewed.errorJson.category).toBe('review_missing');
  });

  test('one is cancelled with its caller, which frees the session', async () => {
    const never = held();
    const { agentHandle, calls } = await scripted([never.answer, 'Free.']);
    const { sessionUlid } = await idle({ agentHandle });
    const { runUlid } = await flows.start(
      [input('send', sessionUlid, 'Work.', { detached: true }), { key: 'rest', kind: 'sleep', seconds: 600 }],
      { waitSeconds: 0 },
    );
    await until(() => calls.length);
    const { lastTurn } = await readSession(sessionUlid);
    await service.pm('cancel', { runUlid });
    expect((await flows.stopped(lastTurn.runUlid)).status).toBe('cancelled');
    expect((await flows.outputs([input('next', sessionUlid, 'Free?')])).next.input.payload.message).toBe('Free.');
    never.release('Late.');
  });

  test('one that fails stops its join, and both can be retried', async () => {
    const { agentHandle } = await scripted([httpError(401), 'Better.']);
    const run = await flows.start([
      launch('s', { agentHandle, prompt: 'Work.' }, { detached: true }),
      joining(sessionOf('s'), '${steps.s.outputs.input.turnClientRequestId}'),
    ]);
    expect(run).toMatchObject({ status: 'blocked', errorJson: { category: 'turn_failed' } });
    const [, turnRun] = /run (\w{26})/.exec(run.errorJson.message) ?? [];
    expect((await flows.retry(turnRun)).status).toBe('completed');
    const { join } = (await flows.retry(run.runUlid)).outputJson;
    expect(join.input).toEqual({ outcome: 'sent', payload: { message: 'Better.' } });
  });

  test('a callback URL in its prompt is the caller’s', async () => {
    const { agentHandle, calls } = await scripted(['Will do.']);
    const { runUlid } = await flows.start([
      launch('s', { agentHandle, prompt: '${callbacks.back.url}' }, { detached: true }),
      { key: 'back', kind: 'await_condition', ...expecting('ok') },
    ]);
    const { prompt } = await until(() => calls[0]);
    expect((await fetch(prompt, { method: 'POST' })).ok).toBe(true);
    expect((await flows.stopped(runUlid)).status).toBe('completed');
  });
});

describe.concurrent('pm_session', () => {
  test('lists, reads and describes sessions', async () => {
    const taskKey = unique('T');
    const { a, b, all, planners, config } = await flows.outputs([
      launch('a', { taskKey, role: 'planner', run: false, config: { keepAliveMs: 0 }, maxRuntimeSeconds: 60 }),
      launch('b', { taskKey, run: false, worktree: { disabled: true } }),
      tool('all', 'pm_session', 'list', { taskKey }),
      tool('planners', 'pm_session', 'list', { taskKey, role: 'planner' }),
      tool('config', 'pm_session', 'config', { sessionUlid: sessionOf('a') }),
    ]);
    expect(all.sessions).toMatchObject([{ ...b.session, directory: service.work, status: 'idle' }, a.session]);
    expect(planners.sessions).toMatchObject([a.session]);
    expect(config.config).toEqual({ keepAliveMs: 0, launcherConfigKey: 'default', maxRuntimeSeconds: 60 });
  });

  test.each(['model', 'operator'])('abort stops a turn that waits for its %s, and the queue', async (awaited) => {
    const never = held();
    const answer = awaited === 'model' ? never.answer : callTool('fail', { text: 'No.' });
    const { agentHandle, calls } = await scripted([answer, 'Back.'], { connections: [{ name: 'tools' }] });
    const { sessionUlid } = await idle({ agentHandle });
    const first = await flows.start([input('a', sessionUlid, 'One?')], { waitSeconds: awaited === 'model' ? 0 : 50 });
    await until(() => calls.length);
    const queued = await flows.start([input('b', sessionUlid, 'Two?')], { waitSeconds: 0 });
    await until(async () => (await readSession(sessionUlid)).openTurns === 2);

    const { stop } = await flows.outputs([tool('stop', 'pm_session', 'abort', { sessionUlid, reason: 'Enough.' })]);
    expect(stop.abortedTurns).toBe(2);
    for (const { runUlid } of [first, queued])
      expect((await flows.stopped(runUlid)).errorJson).toMatchObject({ category: 'session_aborted' });
    expect(calls).toHaveLength(1);
    expect((await flows.outputs([input('c', sessionUlid, 'Back?')])).c.input.payload.message).toBe('Back.');
    never.release('Late.');
  });
});

describe.concurrent('worktrees', () => {
  test('a launch gets its own, which commands and other sessions share', async () => {
    const head = git(service.work, 'rev-parse', 'main');
    git(service.work, 'update-ref', 'refs/heads/release', head);
    const { a, b, shared, read } = await flows.outputs([
      launch('a', { run: false, worktree: { baseRef: 'release', branchPrefix: 'agents' } }),
      launch('b', { run: false }),
      launch('shared', { run: false, sourceSessionUlid: sessionOf('a') }),
      shell('write', sessionOf('a'), 'echo 42 > src/answer.txt'),
      shell('read', sessionOf('shared'), 'cat src/answer.txt; git branch --show-current'),
    ]);
    expect(a.session).toMatchObject({ baseRef: 'release', headAtStart: head });
    expect(b.session.baseRef).toBe('main');
    expect(shared.session).toEqual({ ...a.session, sessionUlid: expect.not.stringMatching(a.session.sessionUlid) });
    expect(read.stdout).toBe(`42\nagents/${a.session.sessionUlid}\n`);
    for (const folder of [service.work, b.session.worktreePath])
      expect(readFileSync(join(folder, 'src/answer.txt'), 'utf8')).toBe('41\n');
    expect(git(service.work, 'status', '--porcelain')).toBe('');
  });

  test('a run in a subfolder works in that subfolder; one outside a repository works in place, or is refused', async () => {
    const plain = join(service.home, 'plain');
    mkdirSync(plain);
    const startIn = async (cwd: string, worktree: object) => {
      const steps = [launch('s', { run: false, worktree }), shell('where', sessionOf('s'), 'pwd')];
      const workflowKey = await flows.save(definitionOf(steps));
      return (await service.connect({ transport: 'stdio', cwd })).pm('start', { workflowKey, waitSeconds: 50 });
    };
    const [inner, inPlace, refused] = await Promise.all([
      startIn(join(service.work, 'src'), {}),
      startIn(plain, {}),
      startIn(plain, { requireLinked: true }),
    ]);
    const { s, where } = inner.run.outputJson;
    expect(where.stdout).toBe(`${s.session.worktreePath}/src\n`);
    expect(inPlace.run.outputJson).toMatchObject({ s: { session: { worktreePath: null } }, where: { cwd: plain } });
    expect(refused.error).toMatchObject({ code: 'preflight_failed', message: expect.stringContaining('not in a git') });
  });

  test('deleting a run removes its sessions and only those worktrees that hold nothing', async () => {
    const keys = ['clean', 'edited', 'untracked', 'committed', 'lent'];
    const { runUlid, outputJson } = await flows.start(keys.map((key) => launch(key, { run: false })));
    const sessions = keys.map((key) => outputJson[key].session);
    const [clean, edited, untracked, committed, lent] = sessions;
    writeFileSync(join(edited.worktreePath, 'src/answer.txt'), '42\n');
    writeFileSync(join(untracked.worktreePath, 'notes.txt'), '');
    git(committed.worktreePath, 'commit', '--quiet', '--no-gpg-sign', '--allow-empty', '--message=Work');
    await idle({ sourceSessionUlid: lent.sessionUlid });

    const { code, stdout, stderr } = await service.cli(['delete', runUlid]);
    expect(code).toBe(0);
    expect(sessions.filter(({ worktreePath }) => !existsSync(worktreePath))).toEqual([clean]);
    expect(stdout + stderr).toContain(edited.worktreePath);
    expect(git(service.work, 'for-each-ref', 'refs/heads/holdfast')).not.toContain(clean.sessionUlid);
    expect((await flows.start([input('next', edited.sessionUlid, 'Hello?')])).errorJson.category).toBe(
      'session_not_found',
    );
  });

  test('a session that is kept remembers its turns after its run has been deleted, until it is deleted itself', async () => {
    const second = held();
    const { agentHandle, calls } = await scripted(['The word is teal.', second.answer]);
    const { runUlid, outputJson } = await flows.start([launch('s', { agentHandle, prompt: 'Pick a word.' })]);
    expect((await service.pm('delete_run', { runUlid, reason: 'Done.' })).error).toBeUndefined();
    const { sessionUlid, worktreePath } = outputJson.s.session;
    const next = await flows.start([input('next', sessionUlid, 'Which?')], { waitSeconds: 0 });
    expect((await until(() => calls[1])).text).toContain('The word is teal.');
    const listed = (await service.cli(['session', 'list', '--limit', '200'])).stdout;
    expect(listed).toMatch(new RegExp(`${sessionUlid} +${agentHandle} +running +deleted`));
    expect((await service.api('admin', { action: 'delete_session', sessionUlid })).error.code).toBe('session_busy');

    second.release('Teal.');
    await flows.stopped(next.runUlid);
    expect((await service.cli(['session', 'delete', sessionUlid])).stdout).toContain('and its worktree');
    expect(existsSync(worktreePath)).toBe(false);
    expect(await tablesMentioning(service, 'The word is teal.')).toEqual([]);
  });
});

describe.concurrent('a writer and a reviewer in a loop', () => {
  const verdicts = [publish('changes_requested', 'Add limits.'), 'Sent back.', publish('approved'), 'Good.'];

  test('requested changes go back to the same writer', async () => {
    const writer = await scripted([receipt('done')]);
    const reviewer = await scripted(verdicts);
    const review = { action: 'launch_reviewer', agentHandle: reviewer.agentHandle, run: false };
    const verdict = '${steps.judge.outputs.input.outcome}';
    const { judge } = await flows.outputs([
      launch('w', { agentHandle: writer.agentHandle, run: false }),
      tool('open', 'pm_review', 'start', { taskKey: 'T-7', reviewerHandles: ['critic'] }),
      { key: 'r', kind: 'review', review: { ...review, sourceSessionUlid: sessionOf('w') } },
      input(
        'draft',
        sessionOf('w'),
        'Draft. ${runtime.loop.previous.outputs.notes}',
        gated({ sessionUlid: sessionOf('w') }),
      ),
      input('judge', sessionOf('r'), 'Judge ${steps.open.outputs.review.id}.', reviewed),
      {
        key: 'again',
        kind: 'condition',
        checks: [
          { kind: 'value_equals', value: verdict, equals: 'review_approved', domain: reviewed.waitsFor.expected },
        ],
        outputs: { notes: '${steps.judge.outputs.input.payload.review.body}' },
        onFailure: { action: 'loop_back', to: 'draft', max: 3, exhausted: 'block' },
      },
    ]);
    expect(judge.input.outcome).toBe('review_approved');
    expect(writer.calls.map(({ prompt }) => prompt.trim())).toEqual(['Draft.', 'Draft. Add limits.']);
    expect(writer.calls[1].text).toContain(receipt('done'));
    expect(reviewer.calls[0].prompt).toContain('Judge review-T-7.');
  });

  const corpus = process.env.HOLDFAST_VALDR_CORPUS;
  test.skipIf(!corpus)('Valdr’s own spec-cycle runs unchanged', async () => {
    const writer = await scripted(['{"outcome": "written"}'], { handle: 'spec-writer' });
    const reviewer = await scripted(verdicts, { handle: 'spec-reviewer' });
    const source = await idle();
    const yaml = readFileSync(join(corpus ?? '', 'valdr-workflow.workflow.spec-cycle.workflow.yaml'), 'utf8');
    const inputs = { taskKey: 'T-8', taskSlug: 'limits', sourceSessionUlid: source.sessionUlid };
    const outputs = await flows.outputs(yaml, { inputs: { ...inputs, launcherConfigKey: 'openai' } });

    expect(outputs).toMatchObject({ outcome: 'review_approved', reviewId: 'review-T-8' });
    expect([writer.calls.length, reviewer.calls.length]).toEqual([2, 4]);
    expect(writer.calls[1].text).toContain('{"outcome": "written"}');
    expect(reviewer.calls[0].prompt).toContain('assignment-spec-reviewer');
    for (const sessionUlid of [outputs.writerSessionUlid, outputs.reviewerSessionUlid])
      expect(await readSession(sessionUlid)).toMatchObject({ worktreePath: source.worktreePath, lastTurn: { seq: 2 } });
  });
});

test('a crash during a checkout ends git, and the launch then gets a whole worktree', async () => {
  const cwd = initRepository(join(service.home, 'slow'));
  const pidFile = join(service.home, 'filter.pid');
  writeFileSync(join(cwd, '.git/info/attributes'), '* filter=slow\n');
  git(cwd, 'config', 'filter.slow.smudge', `test -e '${pidFile}' && exec cat; echo $$ > '${pidFile}'; exec sleep 600`);
  const steps = [launch('s', { run: false }), shell('read', sessionOf('s'), 'cat src/answer.txt; git status -s')];
  const workflowKey = await flows.save(definitionOf(steps));
  const { run } = await (await service.connect({ transport: 'stdio', cwd })).pm('start', { workflowKey });
  const pid = await until(() => existsSync(pidFile) && Number(readFileSync(pidFile, 'utf8')));
  await service.kill9();
  await until(() => !isAlive(pid));
  await service.start();

  expect((await flows.stopped(run.runUlid)).outputJson).toMatchObject({ read: { stdout: '41\n' } });
  expect(git(cwd, 'worktree', 'list').split('\n')).toHaveLength(2);
});

test('retention takes a session with the last run that used it', async () => {
  const never = held();
  const { agentHandle } = await scripted([never.answer]);
  const startExpiring = (steps: object[], fields?: object) => {
    service.writeConfig({ ...config(), retention: '1s' });
    return flows.start(steps, fields).finally(() => service.writeConfig(config()));
  };
  const steps = [launch('used', { agentHandle, run: false }), launch('spare', { run: false })];
  const launcher = await startExpiring([...steps, { key: 'hold', kind: 'await_condition', ...expecting('ok') }]);
  const { sessions } = (await flows.outputs([tool('all', 'pm_session', 'list', { limit: 2 })])).all;
  const [spare, used] = sessions;
  await startExpiring([input('next', used.sessionUlid, 'Work.')], { waitSeconds: 0 });
  await until(async () => (await readSession(used.sessionUlid)).openTurns === 1);

  await service.pm('cancel', { runUlid: launcher.runUlid });
  await until(() => !existsSync(spare.worktreePath));
  expect(existsSync(used.worktreePath)).toBe(true);
  never.release('Done.');
  await until(() => !existsSync(used.worktreePath));
});
