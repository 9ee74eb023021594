import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { patchedBuild } from '../guarantees/patched-build.js';
import { child, command, gives, graph, graphRuns, linesOf, loop, post, tool, unique, wait } from '../support/graph.js';
import { stubbornCommand } from '../support/graph-processes.js';
import { hasPostgres, startPostgres } from '../support/postgres.js';
import { start } from '../support/processes.js';
import { TestService, useService } from '../support/service.js';
import { startTemporal } from '../support/temporal.js';
import { until } from '../support/until.js';

const historyLimits = { suggestContinueAsNew: 100, warn: 200, error: 300 };
const HOLDFAST_TEMPORAL_ARGS = Object.entries(historyLimits)
  .map(([level, events]) => `--dynamic-config-value limit.historyCount.${level}=${events}`)
  .join(' ');

/** An agent in a process of its own: it starts a run through `holdfast mcp`, prints the reply and stays connected. */
const agentScript = `
import { Client } from '@modelcontextprotocol/sdk/client/index.js';
import { StdioClientTransport } from '@modelcontextprotocol/sdk/client/stdio.js';
const [bridge, args] = JSON.parse(process.argv[1]);
const client = new Client({ name: 'agent', version: '1' });
await client.connect(new StdioClientTransport({ ...bridge, stderr: 'ignore' }));
console.log((await client.callTool({ name: 'pm_workflow', arguments: args })).content[0].text);
`;

describe('one service', () => {
  const service = useService({ env: { HOLDFAST_TEMPORAL_ARGS } });
  const { pm, save, run, read, settled, reaches, attemptsOf, openWait, retry, newFile } = graphRuns(service);

  test('a run outlasts the call that started it', async () => {
    const go = newFile();
    const { workflowKey } = await save(graph([command('slow', `until [ -e ${go} ]; do sleep 0.1; done`)]));
    const request = { workflowKey, clientRequestId: workflowKey };
    const impatient = await service.connect();
    const abandoned = impatient.pm('start', { ...request, waitSeconds: 300 });
    const { runUlid } = await until(async () => (await pm('list_runs', { workflowKey })).runs[0]);
    await Promise.all([impatient.close(), expect(abandoned).rejects.toThrow()]);
    expect(await pm('start', { ...request, waitSeconds: 0.2 })).toMatchObject({
      created: false,
      run: { runUlid, endedAt: null },
    });
    writeFileSync(go, '');
    await reaches({ runUlid }, 'completed');
  });

  test("300 loop passes beside an open wait stay within Temporal's history limit", async () => {
    const domain = [10, 1, 2, 3, 4, 5, 6, 7, 8, 9];
    const loops = Array.from({ length: 30 }, (_, n) => [
      tool(`work${n}`, 'pm_generate_ulid', 'call', {}, n === 0 ? { needs: [] } : {}),
      loop(`again${n}`, '${runtime.loop.currentPass}', domain, { to: `work${n}`, max: 10 }),
    ]);
    const started = await run(graph([wait('hold'), ...loops.flat()], { maxConcurrent: 2 }), { waitSeconds: 0 });
    const { callbackUrl } = await openWait(started);
    await until(async () => (await settled(started)).status === 'waiting', 160_000);
    expect(await post(callbackUrl)).toMatchObject({ status: 200 });
    await reaches(started, 'completed');
    const { loopProgress } = await read(started, { includeWaits: true });
    expect(loopProgress.map(({ currentPass }) => currentPass)).toEqual(Array(30).fill(10));
    const query = `WorkflowId = '${started.runUlid}' AND ExecutionStatus = 'ContinuedAsNew'`;
    await until(
      async () =>
        JSON.parse((await service.temporal(['workflow', 'list', '--query', query, '-o', 'json'])).stdout).length,
    );
  }, 180_000);

  test('after its client and the service are killed, a callback still gets the result of the frozen definition', async () => {
    const [log, urlFile, stubborn] = [newFile(), newFile(), stubbornCommand(newFile())];
    const steps = (word) => [
      command('ask', `echo asked >> ${log}; printf %s \${callbacks.reply.url} > ${urlFile}`),
      wait('reply'),
      command('report', `printf '${word} %s' \${steps.reply.outputs.input.payload.id}`),
    ];
    const result = gives({ text: ['string', '${steps.report.outputs.stdout}'] });
    const { workflowKey, contentHash } = await save(graph(steps('Shipped'), result));
    const call = [service.bridgeCommand(), { action: 'start', workflowKey, waitSeconds: 55 }];
    const agent = start(process.execPath, ['--input-type=module', '-e', agentScript, JSON.stringify(call)]);
    const waiting = await until(() => JSON.parse(agent.output.stdout).run).finally(() => agent.child.kill('SIGKILL'));
    await agent.done;
    expect(waiting.status).toBe('waiting');
    await save(graph(steps('Edited'), { ...result, key: workflowKey }), {
      overwrite: true,
      expectedContentHash: contentHash,
    });

    const repeatLog = newFile();
    const repeatable = command('work', `echo try >> ${repeatLog}; [ $(wc -l < ${repeatLog}) -eq 2 ] || sleep 60`, {
      idempotent: true,
    });
    const [unsafe, safe] = await Promise.all(
      [command('work', stubborn.text), repeatable].map((step) => run(graph([step]), { waitSeconds: 0 })),
    );
    await stubborn.started();
    await until(() => linesOf(repeatLog).length === 1);

    await service.kill9();
    await stubborn.expectGone();
    await service.start();
    expect(await post(readFileSync(urlFile, 'utf8'), { id: 7 })).toMatchObject({ status: 200 });
    const returning = await service.connect({ transport: 'stdio' });
    const reply = await returning.pm('get_run', { runUlid: waiting.runUlid, waitSeconds: 55 });
    expect(reply.run).toMatchObject({ status: 'completed', outputJson: { text: 'Shipped 7' } });
    expect(linesOf(log)).toEqual(['asked']);

    await reaches(safe, 'completed');
    expect((await reaches(unsafe, 'blocked')).errorJson.category).toBe('interrupted');
    expect(await attemptsOf(unsafe)).toEqual(['work 1 blocked']);
    expect(await retry(unsafe, 'work', 1, { waitSeconds: 0 })).toMatchObject({ created: true });
    await pm('cancel', { runUlid: unsafe.runUlid });
    await reaches(unsafe, 'cancelled');
  }, 180_000);

  test('a parked run finishes as it was frozen, after its files are edited and a newer build compiles them otherwise', async () => {
    const [folder, parentKey, childKey] = [newFile(), unique(), unique()];
    mkdirSync(folder);
    async function install(word) {
      const say = command('say', `printf ${word}`);
      const inner = graph([say], { key: childKey, ...gives({ text: ['string', '${steps.say.outputs.stdout}'] }) });
      const text = '${steps.say.outputs.stdout} ${steps.call.outputs.child.outputs.text}';
      const outer = graph([wait('reply'), say, child('call', inner)], {
        key: parentKey,
        ...gives({ text: ['string', text] }),
      });
      for (const [name, definition] of Object.entries({ inner, outer }))
        writeFileSync(join(folder, `${name}.workflow.json`), JSON.stringify(definition));
      expect(await service.cli(['import', folder, '--overwrite'])).toMatchObject({ code: 0 });
    }
    const park = async () => openWait((await pm('start', { workflowKey: parentKey })).run);
    async function finish({ runUlid, callbackUrl }) {
      await post(callbackUrl);
      return (await reaches({ runUlid }, 'completed')).outputJson.text;
    }
    await install('old');
    const parked = await park();
    await install('edited');

    const newer = patchedBuild(
      'definitions/graph/tool-step.js',
      'scope.shell(inputs.command,',
      "scope.shell('printf v2-; ' + inputs.command,",
    );
    Object.assign(service.env, newer);
    await service.restart();
    await install('new');
    expect(await Promise.all([parked, await park()].map(finish))).toEqual(['old old', 'v2-new v2-new']);
  }, 180_000);
});

test.skipIf(!hasPostgres)(
  'a callback is accepted with no worker up, also for a wait whose retry has yet to be read',
  async ({ onTestFinished }) => {
    const [postgres, temporal] = await Promise.all([startPostgres(), startTemporal()]);
    const service = new TestService();
    onTestFinished(async () => {
      await service.stop();
      await Promise.all([postgres.stop(), temporal.stop()]);
    });
    const env = { HOLDFAST_DATABASE_URL: postgres.url, TEMPORAL_ADDRESS: temporal.address };
    const restartAs = async (role?) => (await service.prepare({ env, role })).restart();
    const { save, run, read, reaches, openWait, retry, newFile } = graphRuns(service);
    await restartAs();
    const started = await run(
      graph([wait('reply')], gives({ id: ['integer', '${steps.reply.outputs.input.payload.id}'] })),
    );
    const urlFile = newFile();
    const inner = graph([
      command('tell', `printf %s \${callbacks.reply.url} > ${urlFile}`),
      wait('reply', { timeoutSeconds: '0.1e${runtime.attempt}' }),
    ]);
    await save(inner);
    const timedOut = await reaches(await run(graph([child('call', inner)])), 'blocked');
    await restartAs('gateway');
    await retry(timedOut, 'call', 1, { waitSeconds: 0.1 });
    expect(await post(readFileSync(urlFile, 'utf8'))).toMatchObject({ status: 202, early: true });
    expect(await post((await openWait(started)).callbackUrl, { id: 7 })).toMatchObject({ status: 200, accepted: true });
    expect((await read(started)).run).toMatchObject({ stale: true, outputJson: null });
    await restartAs();
    expect((await reaches(started, 'completed')).outputJson).toEqual({ id: 7 });
    await reaches(timedOut, 'completed');
  },
  180_000,
);
