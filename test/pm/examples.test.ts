import { readFileSync } from 'node:fs';
import { beforeAll, describe, expect, test } from 'vitest';
import which from 'which';
import { temporalBinary } from '../../src/host/temporal-binary.js';
import { accepted, command, graph, graphRuns, takes, unique, wait } from '../support/graph.js';
import { start } from '../support/processes.js';
import { useService } from '../support/service.js';
import { until } from '../support/until.js';

const service = useService();
const { pm, save, run, read, reaches, openWait, attemptsOf, clientWith } = graphRuns(service);

function blocksOf(page, language) {
  const text = readFileSync(new URL(`../../docs/${page}`, import.meta.url), 'utf8');
  const blocks = [...text.matchAll(new RegExp(`\`\`\`${language}\\n(.*?)\`\`\``, 'gs'))].map(([, block]) => block);
  expect(blocks).not.toEqual([]);
  return blocks;
}

let contentHash: string;
beforeAll(async () => {
  const [{ action, ...args }] = (await pm('help', { topic: 'save_definition' })).examples;
  contentHash = (await pm(action, args)).definition.contentHash;
});

/** Makes the call with real ids in place of its placeholders. Each call gets runs of its own. */
async function tryExample(client, example) {
  const text = JSON.stringify(example);
  const ids = { contentHash };
  if (text.includes('<waitingRunUlid>')) {
    const { runUlid, callbackToken } = await openWait(await run(graph([wait('reply')])));
    Object.assign(ids, { waitingRunUlid: runUlid, callbackToken });
  }
  if (text.includes('<blockedRunUlid>')) ids.blockedRunUlid = (await run(graph([command('check', 'false')]))).runUlid;
  if (text.includes('<completedRunUlid>'))
    ids.completedRunUlid = (await pm('start', { workflowKey: 'demo.hello', waitSeconds: 55 })).run.runUlid;
  const args = JSON.parse(text.replace(/<(\w+)>/g, (placeholder, name) => ids[name] ?? placeholder));
  const reply = await client.call('pm_workflow', args);
  expect(reply.error, text).toBeUndefined();
  if (args.action === 'validate') expect(reply.valid).toBe(true);
  if (['start', 'rerun', 'test_definition', 'input', 'override_wait'].includes(args.action))
    await reaches(reply.run, 'completed');
}

describe.concurrent('examples', () => {
  test('help has a working example of every action, and a topic narrows it to one', async () => {
    const operator = await clientWith('operator');
    const all = await pm('help');
    expect(await pm('help', { topic: 'all' })).toEqual(all);
    expect(new Set(all.examples.map(({ action }) => action))).toEqual(new Set(Object.keys(all.actions)));
    expect(all.whenToUse.test_definition).toContain('real effects');
    const one = await pm('help', { topic: 'start' });
    expect([one.actions, one.examples]).toEqual([
      { start: all.actions.start },
      all.examples.filter(({ action }) => action === 'start'),
    ]);
    await Promise.all(
      all.examples.map((example) =>
        tryExample(all.actions[example.action].access === 'operator' ? operator : service, example),
      ),
    );
  });

  test.for(['format', 'pipeline'])('the examples of the help topic %s run to their end', async (topic) => {
    const { examples } = await pm('help', { topic });
    expect(examples).not.toEqual([]);
    await Promise.all(examples.map((example) => tryExample(service, example)));
  });

  test('the calls in docs/pm-workflow.md work', async () => {
    await Promise.all(blocksOf('pm-workflow.md', 'json').map((block) => tryExample(service, JSON.parse(block))));
  });

  test.for(blocksOf('callbacks.md', 'sh'))('docs/callbacks.md: %s', async (block, { skip }) => {
    skip(block.startsWith('curl') && !which.sync('curl', { nothrow: true }), 'curl is not installed');
    const { runUlid, callbackUrl } = await openWait(await run(graph([wait('reply')])));
    const { address, namespace } = service.record.temporal;
    const env = {
      RUN: runUlid,
      CALLBACK_URL: callbackUrl,
      TEMPORAL_ADDRESS: address,
      TEMPORAL_NAMESPACE: namespace,
      PROGRAM: await temporalBinary(() => {}),
      no_proxy: '127.0.0.1',
    };
    const { code, stdout, stderr } = await start('sh', ['-c', block.replace(/^temporal/, '"$PROGRAM"')], { env }).done;
    expect(code, stderr).toBe(0);
    if (block.includes('query')) expect(stdout).toContain('"status":"waiting"');
    else await reaches({ runUlid }, 'completed');
  });

  test("a client written for Valdr's contract is served, with every argument that it sends", async () => {
    const call = async (action, args) =>
      accepted(await service.pm(action, { ...args, clientRequestId: unique('bot:') }));
    const empty =
      'schemaVersion: 1.0\nworkflow:\n  key: bare.flow\n  name: Bare\n  version: 0.0.1\n  start:\n    mode: manual\n  inputs: {}\n  steps: []';
    expect(await pm('validate', { definitionYaml: empty })).toMatchObject({ valid: true });
    await pm('save_definition', { definitionYaml: empty });

    const actorHandle = unique('release-bot');
    await clientWith('use', actorHandle);
    const fields = takes({ taskKey: 'string', script: 'string' });
    const { workflowKey, version } = await save(
      graph([wait('built'), command('verify', '${workflow.inputs.script}')], fields),
    );
    const inputs = { taskKey: 'SHOP-7', script: 'sleep 60' };
    const { runUlid } = (await call('start', { workflowKey, version, taskKey: 'SHOP-7', actorHandle, inputs })).run;
    await openWait({ runUlid });
    const { wait: open, callbackToken } = await pm('advance', { runUlid });
    const source = { kind: 'callback', origin: 'agent_session', sourceSessionUlid: runUlid };
    await call('input', {
      runUlid,
      stepKey: 'built',
      waitUlid: open.waitUlid,
      outcome: 'done',
      callbackToken,
      ...source,
    });
    await until(async () => (await attemptsOf({ runUlid })).includes('verify 1 running'));
    await call('cancel', { runUlid, stepKey: 'verify', expectedAttempt: 1, reason: 'It hangs.' });
    await reaches({ runUlid }, 'blocked');
    await call('retry_step', { runUlid, stepKey: 'verify', expectedAttempt: 1, actorHandle, reason: 'Once more.' });
    await call('cancel', { runUlid });
    await reaches({ runUlid }, 'cancelled');
    expect((await read({ runUlid })).run.actorHandle).toBe(actorHandle);
    const again = await call('rerun', { sourceRunUlid: runUlid, inputs: { script: 'true' } });
    expect(again.run.inputJson).toEqual({ taskKey: 'SHOP-7', script: 'true' });
    expect(await call('delete_run', { runUlid, actorHandle, reason: 'Superseded.' })).toMatchObject({ deleted: true });
  });
});
