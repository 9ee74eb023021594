import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { gunzipSync, gzipSync } from 'node:zlib';
import { Client, Connection } from '@temporalio/client';
import { historyFromJSON, historyToJSON } from '@temporalio/common/proto-utils';
import Sqlite from 'better-sqlite3';
import { expect } from 'vitest';
import { endAbandonedTemporal } from '../../src/host/temporal-process.js';
import { crewOf, twoStages } from '../agents/crew.js';
import { historiesOf } from '../guarantees/histories.js';
import { accepted, graphRuns } from '../support/graph.js';
import { startService, type TestService } from '../support/service.js';
import { until } from '../support/until.js';
import { startSurroundings } from './surroundings.js';
import { graphs, pipelines, userTool } from './workflows.js';

const databases = ['holdfast.db', 'temporal.db'];

/** Fills a home, kills its service in mid-work, and saves its databases, its histories and the ids of what it holds. */
export async function saveHome(folder: string): Promise<void> {
  const surroundings = await startSurroundings('before-saving');
  const service = await startService(surroundings.options);
  try {
    const contents = await fill(service);
    await service.kill9();
    const connection = await Connection.connect({ address: service.record.temporal.address });
    const histories = await historiesOf(new Client({ connection })).finally(() => connection.close());
    await endAbandonedTemporal(service.home);

    mkdirSync(folder, { recursive: true });
    const save = (name: string, data: Buffer | string) => {
      expect(data.includes(process.cwd()), `${name} names the checkout`).toBe(false);
      writeFileSync(join(folder, `${name}.gz`), gzipSync(data, { level: 9 }));
    };
    const hasReplayableTask = ({ history }) => history.events.some((it) => it.workflowTaskCompletedEventAttributes);
    const asJson = ({ workflowId, history }) => ({ workflowId, history: JSON.parse(historyToJSON(history)) });
    save('histories.json', JSON.stringify(histories.filter(hasReplayableTask).map(asJson)));
    for (const name of databases) {
      const db = new Sqlite(join(service.home, name));
      save(name, db.serialize());
      db.close();
    }
    writeFileSync(join(folder, 'contents.json'), `${JSON.stringify(contents, null, 2)}\n`);
  } finally {
    await Promise.all([service.stop(), surroundings.stop()]);
  }
}

/** Puts the saved databases in a home, and gives the rest. */
export function unpack(folder: string, home: string) {
  const read = (name: string) => gunzipSync(readFileSync(join(folder, `${name}.gz`)));
  for (const name of databases) writeFileSync(join(home, name), read(name));
  const saved = JSON.parse(read('histories.json').toString());
  return {
    histories: saved.map(({ workflowId, history }) => ({ workflowId, history: historyFromJSON(history) })),
    contents: JSON.parse(readFileSync(join(folder, 'contents.json'), 'utf8')),
  };
}

async function fill(service: TestService) {
  // A run keeps its directory, and every machine has this one.
  const caller = await service.connect({ transport: 'stdio', cwd: '/' });
  const crew = crewOf(caller);
  const { pm, save, read, reaches, openWait } = graphRuns(service);
  const agent = await crew.agent({ name: 'Helper', handle: 'helper', connections: [{ name: 'mock' }] });
  const { pins } = accepted(await service.api('admin', { action: 'import_tool', ...userTool }));
  const { token } = accepted(await service.api('admin', { action: 'create_token', name: 'reader', access: 'view' }));
  const keys = {};
  for (const [name, definition] of [
    ...Object.entries(pipelines).map(([name, lists]) => [name, { name, ...lists }]),
    ...Object.entries(graphs(pins[0])),
  ]) {
    keys[name] = (await save(definition)).workflowKey;
  }

  const runs: Record<string, string> = {};
  async function start(name: string, status: string) {
    const { run } = accepted(await caller.pm('start', { workflowKey: keys[name], clientRequestId: name }));
    runs[name] = run.runUlid;
    return reaches(run, status);
  }
  const waitsOf = async (run, stepKey: string) =>
    (await read(run, { includeWaits: true })).waits.filter((it) => it.stepKey === stepKey && it.status === 'waiting');

  await start('small', 'completed');
  const everyStep = await start('everyStep', 'waiting');
  const replies = await until(async () => {
    const open = await waitsOf(everyStep, 'reply');
    return open.length === 2 && open;
  });
  for (const name of ['halted', 'parent']) await start(name, 'blocked');
  await start('failed', 'failed');
  await start('signalled', 'waiting');
  await pm('cancel', { runUlid: (await start('cancelled', 'waiting')).runUlid });
  await reaches({ runUlid: runs.cancelled }, 'cancelled');
  await openWait(await start('dispatching', 'waiting'));
  await openWait(await start('talking', 'waiting'), 'go_on');
  const looping = await start('looping', 'waiting');
  const { callbackToken } = await openWait(looping);
  await pm('input', { runUlid: looping.runUlid, callbackToken, outcome: 'bad' });
  await until(async () => (await waitsOf(looping, 'review'))[0].callbackToken !== callbackToken);
  accepted(await caller.gc('schedule_add', { schedule: 'often', workflow: 'small', every: '1s' }));
  await until(async () => (await pm('list_runs', { workflowKey: 'small', rootOnly: true })).runs.length > 1);
  accepted(await caller.gc('schedule_pause', { schedule: 'often' }));

  // These end by themselves, so they come last.
  const brief = await crew.brief('The build takes long.');
  const stages = [{ ...twoStages[0], deferral: {} }, twoStages[1]];
  const { workflowId } = await crew.waiting(await crew.start(agent, 'Ship the build.', { stages, briefs: [brief] }));
  for (const name of ['repeatable', 'unrepeatable']) {
    const run = await start(name, 'running');
    await until(async () => (await read(run, { stepKey: 'busy' })).result.status === 'running');
  }
  await start('sleeping', 'waiting');
  const callbackPaths = replies.map(({ callbackUrl }) => new URL(callbackUrl).pathname).sort();
  return { runs, workflowId, token, callbackPaths };
}
