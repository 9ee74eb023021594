import { mkdirSync, writeFileSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import {
  child,
  command,
  gate,
  gives,
  graph,
  graphRuns,
  linesOf,
  loop,
  post,
  refusal,
  takes,
  unique,
  values,
  wait,
} from '../support/graph.js';
import { stubbornCommand } from '../support/graph-processes.js';
import { tablesMentioning } from '../support/graph-store.js';
import { useService } from '../support/service.js';
import { until } from '../support/until.js';

const service = useService();
const {
  pm,
  save,
  run,
  read,
  settled,
  reaches,
  stepsOf,
  attemptsOf,
  childrenOf,
  openWait,
  eventsOf,
  retry,
  decide,
  newFile,
  clientWith,
} = graphRuns(service);

const fail = { onFailure: { action: 'fail' } };
const eligibility = async (stopped) => (await read(stopped, { includeSteps: true })).retryEligibilityByStepKey;

/** A step that fails until it is mended. */
function broken(fields = {}) {
  const file = newFile();
  return { step: command('check', `test -e ${file}`, fields), mend: () => writeFileSync(file, '') };
}

describe.concurrent('starting', () => {
  test('one request id gives one run and one effect, for good and for that caller alone', async () => {
    const file = newFile();
    const { workflowKey } = await save(
      graph([command('note', `echo \${workflow.inputs.n} >> ${file}`)], takes({ n: 'integer' })),
    );
    const request = { workflowKey, inputs: { n: 1 }, clientRequestId: workflowKey };
    const replies = await Promise.all(Array.from({ length: 20 }, () => pm('start', request)));
    expect(new Set(replies.map(({ run }) => run.runUlid)).size).toBe(1);
    expect(replies.filter(({ created }) => created)).toHaveLength(1);
    const { runUlid } = await settled(replies[0].run);
    expect(await pm('start', { ...request, waitSeconds: 5 })).toMatchObject({
      created: false,
      run: { runUlid, status: 'completed' },
    });
    expect(await service.pm('start', { ...request, inputs: { n: 2 } })).toMatchObject(refusal('idempotency_conflict'));
    await pm('delete_run', { runUlid, reason: 'Done.' });
    expect(await service.pm('start', request)).toMatchObject(refusal('not_found', 'deleted'));
    expect(linesOf(file)).toEqual(['1']);
    expect(await (await clientWith('use')).pm('start', request)).toMatchObject({ created: true });
  });

  test('bad inputs and an unknown actor start nothing', async () => {
    const inputs = { n: { type: 'integer', required: true }, text: { type: 'string' }, list: { type: 'array' } };
    const { workflowKey } = await save(graph([], { inputs }));
    const refused = (args) => service.pm('start', { workflowKey, ...args });
    expect(await refused({ inputs: { text: 1, extra: 1 } })).toMatchObject(
      refusal('invalid_inputs', /"extra".*"n".*"text"/),
    );
    expect(await refused({ inputs: { n: 1, text: 'x'.repeat(4 * 2 ** 20) } })).toMatchObject(
      refusal('too_large', '4 MiB'),
    );
    const deep = '['.repeat(50_000) + ']'.repeat(50_000);
    expect(await refused({ inputs: { n: 1, list: deep } })).toMatchObject(refusal('too_large', 'nested'));
    expect(await refused({ inputs: `{"n":1,"list":${deep}}` })).toMatchObject(refusal('too_large', 'nested'));
    expect(await refused({ inputs: { n: 1 }, actorHandle: 'nobody' })).toMatchObject(
      refusal('invalid_request', 'nobody'),
    );
    expect((await pm('list_runs', { workflowKey })).runs).toEqual([]);
  });

  test('a run holds its context while it is waiting or blocked, whatever the version', async () => {
    const definition = graph([wait('hold'), broken().step], takes({ taskKey: 'string' }));
    const workflowKey = definition.workflow.key;
    await save({ ...definition, workflow: { ...definition.workflow, version: '2.0.0' } });
    const start = (args) => service.pm('start', { workflowKey, ...args });
    const holder = await run(definition, { taskKey: 'T-1' });
    expect(holder).toMatchObject({ contextRef: 'T-1', inputJson: { taskKey: 'T-1' } });
    const busy = { ...refusal('context_busy', holder.runUlid), runUlid: holder.runUlid };
    for (const same of [{ taskKey: 'T-1' }, { inputs: { taskKey: 'T-1' } }, { contextRef: 'T-1' }])
      expect(await start(same)).toMatchObject(busy);
    for (const other of [{ taskKey: 'T-2' }, { taskKey: 'T-1', contextRef: 'own' }, {}, {}])
      expect(await start(other)).toMatchObject({ created: true });
    expect(await run(graph([]), { taskKey: 'T-1' })).toMatchObject({ status: 'completed' });
    await pm('test_definition', { definitionJson: definition, taskKey: 'T-1' });
    await post((await openWait(holder)).callbackUrl);
    await reaches(holder, 'blocked');
    expect(await start({ taskKey: 'T-1' })).toMatchObject(busy);
    await pm('cancel', { runUlid: holder.runUlid });
    await reaches(holder, 'cancelled');
    const racers = await Promise.all([1, 2, 3].map(() => start({ taskKey: 'T-1' })));
    expect(racers.filter(({ ok }) => ok)).toHaveLength(1);
  });
});

describe.concurrent('retry_step', () => {
  test.for([
    ['blocked', {}],
    ['failed', fail],
  ])('adds an attempt to a %s run, and repeats nothing else', async ([status, fields]) => {
    const [file, { step, mend }] = [newFile(), broken({ ...fields, retry: { maxAttempts: 1 } })];
    const stopped = await run(graph([command('first', `echo ran >> ${file}`), step, values('last')]));
    expect(stopped).toMatchObject({ status, errorJson: { category: 'command_failed', stepKey: 'check' } });
    expect(await eligibility(stopped)).toMatchObject({
      first: { eligible: false, reasonCode: 'step_completed' },
      check: { eligible: true, reasonCode: 'eligible', latestAttempt: 1 },
      last: { eligible: false, reasonCode: 'step_not_started' },
    });
    expect((await stepsOf(stopped)).check.maxAttempts).toBe(1);
    expect(await retry(stopped, 'first')).toMatchObject(refusal('not_retryable', 'completed'));
    expect(await retry(stopped, 'last')).toMatchObject(refusal('not_retryable', 'not started'));
    expect(await retry(stopped, 'chekc')).toMatchObject(refusal('not_found'));
    const request = { clientRequestId: stopped.runUlid, reason: 'Once more.' };
    expect(await retry(stopped, 'check', 1, request)).toMatchObject({ created: true, run: { status } });
    expect(await retry(stopped, 'check', 1, request)).toMatchObject({ created: false, run: { status } });
    expect(await retry(stopped, 'check', 1)).toMatchObject(refusal('stale_attempt', 'attempt 2'));
    mend();
    const racers = await Promise.all([1, 2, 3].map(() => retry(stopped, 'check', 2)));
    expect(racers.filter(({ ok }) => ok)).toMatchObject([{ run: { status: 'completed', errorJson: null } }]);
    expect(await attemptsOf(stopped)).toEqual([
      'first 1 completed',
      `check 1 ${status}`,
      `check 2 ${status}`,
      'check 3 completed',
      'last 1 completed',
    ]);
    expect(linesOf(file)).toEqual(['ran']);
    expect((await eventsOf(stopped, 'step_retried'))[0].payloadJson).toMatchObject({
      actor: 'local',
      reason: 'Once more.',
    });
    expect(await retry(stopped, 'check', 3)).toMatchObject({ ...refusal('not_retryable'), reasonCode: 'run_closed' });
  });

  test('is refused for a cancelled run, a waiting one and an unsafe category', async () => {
    const [cancelled, waiting] = await Promise.all([run(graph([broken().step])), run(graph([wait('hold')]))]);
    await pm('cancel', { runUlid: cancelled.runUlid });
    const unsafe = (await pm('test_definition', { definitionJson: graph([broken().step]), mockOnly: true })).run;
    for (const [stopped, stepKey, reasonCode] of [
      [cancelled, 'check', 'run_closed'],
      [waiting, 'hold', 'run_active'],
      [unsafe, 'check', 'step_not_retryable'],
    ]) {
      expect((await eligibility(stopped))[stepKey]).toMatchObject({ eligible: false, reasonCode });
      expect(await retry(stopped, stepKey)).toMatchObject({ ...refusal('not_retryable'), reasonCode });
    }
  });

  test('is refused while another run has taken the context of a failed one', async () => {
    const { step, mend } = broken(fail);
    const definition = graph([step, wait('hold')]);
    const failed = await run(definition, { contextRef: 'site' });
    mend();
    const holder = await run(definition, { contextRef: 'site' });
    expect((await eligibility(failed)).check).toMatchObject({ eligible: false, reasonCode: 'context_busy' });
    expect(await retry(failed, 'check')).toMatchObject(refusal('context_busy', holder.runUlid));
    await pm('cancel', { runUlid: holder.runUlid });
    await reaches(holder, 'cancelled');
    expect((await retry(failed, 'check')).run.status).toBe('waiting');
    expect(await service.pm('start', { workflowKey: failed.workflowKey, contextRef: 'site' })).toMatchObject(
      refusal('context_busy'),
    );
  });

  test('asks a rejected gate again', async () => {
    const started = await run(graph([gate('ask'), command('ship', 'true')]));
    await decide(started, 'rejected');
    expect((await retry(started, 'ask')).run.waitingOn).toMatchObject([{ stepKey: 'ask' }]);
    expect((await decide(started, 'approved')).run.status).toBe('completed');
  });

  test('takes the command fields of the saved definition, and nothing else of it; a rerun takes none', async () => {
    const cwd = newFile();
    mkdirSync(cwd);
    const version = (key, step, label) =>
      graph([step], {
        key,
        ...takes({ who: 'string' }),
        ...gives({ text: ['string', `${label} \${steps.say.outputs.stdout}`] }),
      });
    const stopped = await run(
      version(unique(), command('say', 'sleep 60', { inputs: { timeoutSeconds: 0.1 } }), 'old'),
      { inputs: { who: 'Ada' } },
    );
    const mended = command('say', 'sleep 0.2; printf "%s %s %s" $WORD ${workflow.inputs.who} "$(pwd)"', {
      inputs: { cwd, env: { WORD: 'hello' }, timeoutSeconds: 50 },
    });
    const guard = { overwrite: true, expectedContentHash: stopped.workflowContentHash };
    const { contentHash } = await save(version(stopped.workflowKey, mended, 'new'), guard);
    expect(await retry(stopped, 'say', 1, { expectedContentHash: stopped.workflowContentHash })).toMatchObject(
      refusal('stale_hash'),
    );
    const ended = (await retry(stopped, 'say', 1, { expectedContentHash: contentHash })).run;
    expect(ended).toMatchObject({
      workflowContentHash: stopped.workflowContentHash,
      outputJson: { text: `old hello Ada ${cwd}` },
    });
    expect((await read(ended, { includeSteps: true })).attempts).toMatchObject([
      { inputJson: { command: 'sleep 60' }, errorJson: { category: 'timeout' } },
      { inputJson: { cwd }, status: 'completed' },
    ]);
    expect((await pm('rerun', { sourceRunUlid: ended.runUlid, waitSeconds: 55 })).run.errorJson.category).toBe(
      'timeout',
    );
  });

  test.for([
    ['a new output', { outputs: { dir: '$.normalized.stdout' } }, '${steps.find.outputs.dir}', 'has no "dir"'],
    ['a step that it did not need', {}, '${steps.later.outputs.stdout}', 'not upstream'],
  ])(
    'refuses a saved command that reads %s, which this run would give as empty text',
    async ([, fields, reference, cause]) => {
      const [file, key] = [newFile(), unique()];
      const [find, later] = [command('find', 'printf /x'), command('later', 'true', { needs: [] })];
      const stopped = await run(graph([find, command('clean', 'false'), later], { key }));
      const edited = [
        { ...find, ...fields },
        later,
        command('clean', `echo ${reference}/ > ${file}`, { needs: ['find', 'later'] }),
      ];
      await save(graph(edited, { key }), { overwrite: true, expectedContentHash: stopped.workflowContentHash });
      expect(await retry(stopped, 'clean')).toMatchObject(refusal('not_retryable', cause));
      expect(linesOf(file)).toEqual([]);
    },
  );

  test('from the first step of a loop, gives the loop its passes again', async () => {
    const [file, mended] = [newFile(), newFile()];
    const stopped = await run(
      graph([
        command(
          'probe',
          `echo \${runtime.loop.currentPass} >> ${file}; [ -e ${mended} ] && printf ready || printf busy`,
        ),
        loop('ready', '${steps.probe.outputs.stdout}', ['ready', 'busy'], { to: 'probe', max: 2 }),
      ]),
    );
    const from = (fromStep) =>
      service.api('admin', { action: 'retry', runUlid: stopped.runUlid, fromStep, waitSeconds: 55 });
    expect(await from('ready')).toMatchObject(refusal('invalid_request', 'probe'));
    expect((await from('probe')).run.errorJson.category).toBe('loop_exhausted');
    writeFileSync(mended, '');
    expect((await from('probe')).run.status).toBe('completed');
    expect(linesOf(file)).toEqual(['1', '2', '1', '2', '1']);
  });

  test('from a step, is refused after a stop that rules out a retry', async () => {
    const { run: unsafe } = await pm('test_definition', { definitionJson: graph([broken().step]), mockOnly: true });
    expect(await service.api('admin', { action: 'retry', runUlid: unsafe.runUlid, fromStep: 'check' })).toMatchObject(
      refusal('not_retryable', 'not safe'),
    );
  });

  test.for([
    ['the blocked leaf', {}, 'blocked'],
    ['the failed leaf', fail, 'failed'],
    ['the blocked root', {}, 'blocked'],
    ['the failed root', fail, 'failed'],
  ])('on %s resumes the whole tree in place', async ([where, fields, status]) => {
    const [file, { step, mend }] = [newFile(), broken(fields)];
    const leaf = graph([command('first', `echo ran >> ${file}`), step]);
    const middle = graph([child('call', leaf, fields)]);
    await save(leaf);
    await save(middle);
    const root = await run(graph([child('call', middle, fields)]));
    const tree = async () => (await pm('list_runs', { rootRunUlid: root.runUlid })).runs;
    const [leafRun, middleRun] = await tree();
    expect(root).toMatchObject({
      status,
      errorJson: { category: 'child_workflow_blocked', message: expect.stringContaining(middleRun.runUlid) },
    });
    mend();
    expect(await (where.endsWith('leaf') ? retry(leafRun, 'check') : retry(root, 'call'))).toMatchObject({ ok: true });
    await reaches(root, 'completed');
    expect((await tree()).map(({ status }) => status)).toEqual(['completed', 'completed', 'completed']);
    expect(linesOf(file)).toEqual(['ran']);
  });
});

describe.concurrent('rerun', () => {
  test('keeps the scope, and reuses the inputs or replaces them all', async () => {
    const scope = { taskKey: 'T-1', projectKey: 'P', contextRef: 'c' };
    const source = await run(graph([], takes({ taskKey: 'string', a: 'string', b: 'string' })), {
      ...scope,
      inputs: { a: '1', b: '2' },
    });
    const again = async (inputs) => (await pm('rerun', { sourceRunUlid: source.runUlid, inputs, waitSeconds: 55 })).run;
    const same = await again(undefined);
    expect(same).toMatchObject({ ...scope, inputJson: source.inputJson, sourceRunUlid: source.runUlid });
    expect(same.runUlid).not.toBe(source.runUlid);
    expect((await again({ a: '3' })).inputJson).toEqual({ taskKey: 'T-1', a: '3' });
    expect(await service.pm('rerun', { sourceRunUlid: source.runUlid, inputs: { taskKey: 'T-2' } })).toMatchObject(
      refusal('invalid_inputs', 'T-1'),
    );
  });

  test('takes only a root that has ended', async () => {
    const inner = graph([broken(fail).step]);
    await save(inner);
    const root = await run(graph([child('call', inner)]));
    const again = ({ runUlid }) => service.pm('rerun', { sourceRunUlid: runUlid });
    expect(await again((await childrenOf(root))[0])).toMatchObject(refusal('invalid_request', root.runUlid));
    expect(await again(root)).toMatchObject(refusal('run_active', 'blocked'));
    await pm('cancel', { runUlid: root.runUlid });
    await reaches(root, 'cancelled');
    expect(await again(root)).toMatchObject({ created: true });
    expect(await again(await run(inner))).toMatchObject({ created: true });
  });
});

describe.concurrent('stopping', () => {
  test('cancel ends the run, its children and their commands', async () => {
    const stubborn = stubbornCommand(newFile());
    const inner = graph([command('work', stubborn.text)]);
    await save(inner);
    const { runUlid } = await run(graph([child('call', inner), values('never')]), { waitSeconds: 0 });
    await stubborn.started();
    expect(await service.pm('cancel', { runUlid, cascade: false })).toMatchObject(refusal('run_active', 'child'));
    expect(await pm('cancel', { runUlid, reason: 'Wrong branch.' })).toMatchObject({ cancelled: true });
    expect((await reaches({ runUlid }, 'cancelled')).errorJson).toMatchObject({
      category: 'cancelled',
      message: 'Wrong branch.',
    });
    await stubborn.expectGone();
    expect(await childrenOf({ runUlid })).toMatchObject([{ status: 'cancelled' }]);
    expect(await attemptsOf({ runUlid })).toEqual(['call 1 cancelled']);
  });

  test('every change that is sent twice at once is made once, and the other reply says so', async () => {
    const { runUlid } = await run(graph([wait('first'), wait('second')]));
    const { callbackToken } = await openWait({ runUlid });
    for (const [action, args] of [
      ['advance'],
      ['input', { callbackToken }],
      ['cancel'],
      ['delete_run', { reason: 'Done.' }],
    ]) {
      const request = { runUlid, clientRequestId: `${action} ${runUlid}`, ...args };
      const replies = await Promise.all([pm(action, request), pm(action, request)]);
      expect(
        replies.filter(({ created }) => created === false),
        action,
      ).toHaveLength(1);
    }
  });

  test('cascade: false is accepted without children, and an ended run stays as it is', async () => {
    const [waiting, ended] = await Promise.all([run(graph([wait('hold')])), run(graph([]))]);
    await pm('cancel', { runUlid: waiting.runUlid, cascade: false });
    await reaches(waiting, 'cancelled');
    expect((await read(waiting, { includeWaits: true })).waits).toMatchObject([{ status: 'cancelled' }]);
    expect(await pm('cancel', { runUlid: ended.runUlid })).toMatchObject({
      cancelled: false,
      run: { status: 'completed' },
    });
  });

  test('one command can be stopped alone: it keeps its output, and is not retried by itself', async () => {
    const stubborn = stubbornCommand(newFile());
    const { runUlid } = await run(
      graph([values('first'), command('work', stubborn.text, { autoRetry: { maxAttempts: 3 } })]),
      { waitSeconds: 0 },
    );
    await stubborn.started();
    await until(async () => (await attemptsOf({ runUlid })).includes('work 1 running'));
    const stop = (args) => service.pm('cancel', { runUlid, stepKey: 'work', expectedAttempt: 1, ...args });
    expect(await stop({ expectedAttempt: null })).toMatchObject(refusal('invalid_request', 'both'));
    expect(await stop({ cascade: true })).toMatchObject(refusal('invalid_request', 'cascade'));
    expect(await stop({ expectedAttempt: 2 })).toMatchObject(refusal('stale_attempt'));
    expect(await stop({ stepKey: 'first' })).toMatchObject(refusal('invalid_request', 'running command'));
    expect(await stop({ reason: 'Too slow.' })).toMatchObject({ ok: true });
    expect((await reaches({ runUlid }, 'blocked')).errorJson).toMatchObject({
      category: 'cancelled',
      message: expect.stringContaining('Too slow.'),
    });
    await stubborn.expectGone();
    expect((await stepsOf({ runUlid })).work).toMatchObject({ attempt: 1, outputJson: { stdout: 'begun\n' } });
    expect((await eligibility({ runUlid })).work.eligible).toBe(true);
  });

  test('a timeout leaves no process behind', async () => {
    const stubborn = stubbornCommand(newFile());
    expect((await run(graph([command('work', stubborn.text, { timeoutSeconds: 5 })]))).errorJson.category).toBe(
      'timeout',
    );
    await stubborn.expectGone();
  });

  test('advance executes nothing twice, and shows the open wait with its token', async () => {
    const file = newFile();
    const started = await run(graph([command('note', `echo ran >> ${file}; sleep 0.3`), wait('hold')]), {
      waitSeconds: 0,
    });
    await Promise.all([1, 2, 3].map(() => pm('advance', { runUlid: started.runUlid })));
    const { callbackToken } = await openWait(started);
    expect(await pm('advance', { runUlid: started.runUlid })).toMatchObject({
      run: { status: 'waiting' },
      wait: { stepKey: 'hold' },
      callbackToken,
    });
    expect(linesOf(file)).toEqual(['ran']);
  });
});

describe.concurrent('delete_run', () => {
  const remove = ({ runUlid }, args = {}) => service.pm('delete_run', { runUlid, reason: 'Test data.', ...args });

  test('removes a stopped tree with its Temporal histories and stored payloads', async () => {
    const word = unique('payload');
    const inner = graph([command('big', `yes ${word} | head -n 5000`), wait('hold'), broken(fail).step]);
    await save(inner);
    const root = await run(graph([child('call', inner)]));
    const [leaf] = await childrenOf(root);
    expect(await remove(root)).toMatchObject(refusal('run_active', 'Cancel'));
    await post((await openWait(leaf)).callbackUrl);
    await reaches(root, 'blocked');
    await retry(leaf, 'check');
    await reaches(root, 'blocked');
    expect(await remove(leaf)).toMatchObject(refusal('run_active', root.runUlid));
    expect(await remove(root, { reason: ' ' })).toMatchObject(refusal('invalid_request', 'reason'));
    expect(await remove(root, { actorHandle: 'nobody' })).toMatchObject(refusal('invalid_request', 'nobody'));

    const executions = async () => {
      const query = `WorkflowId IN ('${root.runUlid}', '${leaf.runUlid}')`;
      return JSON.parse((await service.temporal(['workflow', 'list', '--query', query, '-o', 'json'])).stdout).length;
    };
    await until(async () => (await executions()) === 3);
    expect(await tablesMentioning(service, leaf.runUlid)).toEqual(
      expect.arrayContaining(['blobs', 'effects', 'attempts']),
    );
    const request = { clientRequestId: root.runUlid };
    const deleted = { deleted: true, deletedRunUlids: [root.runUlid, leaf.runUlid] };
    expect(await remove(root, request)).toMatchObject(deleted);
    expect(await remove(root, request)).toMatchObject(deleted);
    for (const { runUlid } of [root, leaf])
      expect(await service.pm('get_run', { runUlid })).toMatchObject(refusal('not_found'));
    await until(async () => (await executions()) === 0);
    expect((await service.temporal(['workflow', 'show', '-w', leaf.runUlid])).stderr).toMatch(/not found/i);
    expect((await tablesMentioning(service, leaf.runUlid)).filter((table) => table !== 'purges')).toEqual(['requests']);
    expect(await tablesMentioning(service, `${word}\\n${word}`)).toEqual([]);
  });

  test.for([
    ['blocked', {}],
    ['failed', fail],
  ])('may follow the cancel of a %s run at once, while its blocked child is still closing', async ([, fields]) => {
    const inner = graph([broken().step]);
    await save(inner);
    const root = await run(graph([child('call', inner, fields)]));
    const cancelling = pm('cancel', { runUlid: root.runUlid });
    if (root.status === 'failed') await cancelling;
    else await reaches(root, 'cancelled');
    expect((await remove(root)).deletedRunUlids).toHaveLength(2);
    await cancelling.catch(() => {});
  });

  test('removes a child alone once its parent has completed', async () => {
    const inner = graph([]);
    await save(inner);
    const root = await run(graph([child('call', inner)]));
    expect(await remove((await childrenOf(root))[0])).toMatchObject({ deleted: true });
    expect(await read(root, { includeChildren: true })).toMatchObject({
      run: { status: 'completed' },
      children: { total: 0 },
    });
  });
});

test('retention spares a tree until its detached child has ended', async () => {
  const inner = graph([broken().step]);
  await save(inner);
  service.writeConfig({ retention: '1s' });
  const kept = await run(graph([child('call', inner, { detached: true })]));
  const [detached] = await childrenOf(kept);
  await reaches(detached, 'blocked');
  const { runUlid } = await run(graph([child('call', inner, fail)]));
  await until(async () => (await service.pm('get_run', { runUlid })).error?.code === 'not_found');
  expect((await read(detached)).run.status).toBe('blocked');
});
