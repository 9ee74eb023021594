import { mkdirSync, mkdtempSync, readdirSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import Sqlite from 'better-sqlite3';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { openStore } from '../../src/store/open.js';
import { crewOf } from '../agents/crew.js';
import { replayErrors } from '../guarantees/histories.js';
import { accepted, graphRuns, post } from '../support/graph.js';
import { TestService } from '../support/service.js';
import { saveHome, unpack } from './saving.js';
import { startSurroundings } from './surroundings.js';

/* What a release stored must open in every later one. Never change or remove a folder under homes/. */

const homes = join(import.meta.dirname, 'homes');
const scratch = mkdtempSync(join(tmpdir(), 'holdfast-upgrade-'));
afterAll(() => rmSync(scratch, { recursive: true }));

// This build's own home keeps the script that makes them in working order. `npm run save-home` keeps it.
const { SAVE_HOME: version } = process.env;
const own = version ? join(homes, version) : join(scratch, 'own');
const released = readdirSync(homes).map((name) => [`release ${name}`, join(homes, name)]);

async function schemaOf(home: string) {
  await (await openStore({ home, onError: () => {} })).store.close();
  const db = new Sqlite(join(home, 'holdfast.db'));
  const schema = db.prepare('select name, sql from sqlite_schema order by name').all();
  db.close();
  return schema;
}

describe.each([...released, ['this build', own]])('the home of %s', (label, folder) => {
  const service = new TestService();
  const { pm, read, reaches, openWait, decide, attemptsOf, childrenOf } = graphRuns(service);
  let [surroundings, saved, untouched] = [];
  const runOf = (name) => ({ runUlid: saved.contents.runs[name] });
  const outputOf = async (name) => (await reaches(runOf(name), 'completed')).outputJson;
  const retry = async (name) => accepted(await service.api('admin', { action: 'retry', force: true, ...runOf(name) }));

  beforeAll(async () => {
    if (label === 'this build') {
      expect(released.flat(), 'That version has been saved. Raise it in package.json.').not.toContain(own);
      await saveHome(own);
    }
    surroundings = await startSurroundings('after-opening');
    await service.prepare(surroundings.options);
    saved = unpack(folder, service.home);
    untouched = mkdtempSync(join(scratch, 'untouched-'));
    unpack(folder, untouched);
    await service.start();
  });
  afterAll(() => Promise.all([service.stop(), surroundings?.stop()]));

  test('is migrated to the schema of a new home', async () => {
    const empty = join(untouched, 'empty');
    mkdirSync(empty);
    expect(await schemaOf(untouched)).toEqual(await schemaOf(empty));
  });

  test('has histories of every kind of step, which all replay', async () => {
    const db = new Sqlite(join(untouched, 'holdfast.db'));
    const kinds = db.prepare('select distinct kind from attempts').pluck().all();
    db.close();
    const steps = 'block branch check child each gate repeat sleep stop value wait';
    const effects = 'command dispatch http prompt session sessionJoin stage tool userTool';
    expect(kinds).toEqual(expect.arrayContaining(`${steps} ${effects}`.split(' ')));
    const lastEvents = saved.histories.flatMap(({ history }) => Object.keys(history.events.at(-1)));
    const endings = ['Completed', 'Failed', 'Canceled', 'ContinuedAsNew'];
    expect(lastEvents).toEqual(expect.arrayContaining(endings.map((how) => `workflowExecution${how}EventAttributes`)));
    expect(await replayErrors(untouched, saved.histories)).toEqual([]);
  });

  describe.concurrent('is opened', () => {
    test('ended runs, request ids, tokens, schedules and retained values are as they were', async () => {
      const reader = await service.connect({ token: saved.contents.token });
      expect((await reader.pm('get_run', runOf('small'))).run).toMatchObject({
        status: 'completed',
        outputJson: 'kept',
      });
      expect((await read(runOf('cancelled'))).run.status).toBe('cancelled');
      const repeated = await pm('start', { workflowKey: 'small', clientRequestId: 'small' });
      expect(repeated).toMatchObject({ created: false, run: runOf('small') });
      expect((await service.gc('schedule_list')).schedules).toMatchObject([{ name: 'often', status: 'paused' }]);
      const steps = [
        { id: 'a', call: 'small' },
        { id: 'b', tool: 'gc.recall', with: { key: 'saved' } },
      ];
      const definitionJson = { name: 'later', steps, result: '${{ [steps.a, steps.b] }}' };
      expect((await pm('test_definition', { definitionJson, waitSeconds: 50 })).run.outputJson).toEqual(['kept', 7]);
    });

    test('callback URLs that were handed out still complete their waits', async () => {
      for (const path of saved.contents.callbackPaths)
        expect((await post(service.url + path, { n: 1 })).status).toBe(200);
      const earlier = ['kept', 6000, { pong: true }, { n: 1 }, 'An answer.', 'many', 'kept', '139'];
      expect(await outputOf('everyStep')).toEqual([...earlier, [{ n: 1 }, { n: 1 }]]);
    });

    test('a signal completes its wait', async () => {
      const signal = ['--name', 'input', '--input', '{"stepKey": "reply"}'];
      await service.temporal(['workflow', 'signal', '--workflow-id', runOf('signalled').runUlid, ...signal]);
      expect(await outputOf('signalled')).toBe('kept');
    });

    test.each(['sleeping', 'repeatable'])('the %s run goes on by itself', async (name) => {
      expect(await outputOf(name)).toBe('kept');
    });

    test.each([
      ['halted', 'blocked', 'halted'],
      ['failed', 'failed', 'command_failed'],
      ['unrepeatable', 'failed', 'interrupted'],
    ])('the %s run is retried, and repeats no completed step', async (name, status, category) => {
      expect((await reaches(runOf(name), status)).errorJson.category).toBe(category);
      await retry(name);
      expect(await outputOf(name)).toBe('kept');
      expect((await attemptsOf(runOf(name))).filter((it) => it.startsWith('first'))).toEqual(['first 1 completed']);
    });

    test('a parent retries its blocked child, and starts the next', async () => {
      await retry('parent');
      await outputOf('parent');
      expect(await childrenOf(runOf('parent'))).toMatchObject([{ status: 'completed' }, { status: 'completed' }]);
    });

    test('a loop goes on from its second pass, to a gate and a user tool', async () => {
      const { callbackToken } = await openWait(runOf('looping'), 'review');
      await pm('input', { ...runOf('looping'), callbackToken, outcome: 'good' });
      await openWait(runOf('looping'), 'release');
      accepted(await decide(runOf('looping'), 'approved'));
      expect(await outputOf('looping')).toEqual({ counts: [3, 3] });
      expect(await attemptsOf(runOf('looping'))).toContain('review 2 completed');
    });

    test("an Agent's tool call is approved, and a session remembers its first turn", async () => {
      for (const name of ['dispatching', 'talking']) accepted(await decide(runOf(name), 'approved'));
      expect(await outputOf('dispatching')).toBe('Used.');
      await outputOf('talking');
      expect(surroundings.model.calls.find(({ prompt }) => prompt === 'Go on.').text).toContain('Begin.\nAn answer.');
    });

    test('a deferred Workflow wakes, reads its Brief and delivers', async () => {
      const workflow = await crewOf(service).ended(saved.contents);
      expect(workflow).toMatchObject({ status: 'completed', deliverableContent: 'Shipped.' });
      expect(surroundings.model.calls.find(({ text }) => text.includes('Ship the')).text).toContain('takes long');
    });
  });
});
