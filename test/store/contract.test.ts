import { randomUUID } from 'node:crypto';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { sql } from 'kysely';
import pg from 'pg';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { compileDefinition } from '../../src/definitions/compile.js';
import { requireValid } from '../../src/service/catalog/lookup.js';
import { once } from '../../src/service/requests.js';
import { requireFreeSlot } from '../../src/service/runs/starting.js';
import type { Service } from '../../src/service/service.js';
import { getBlob, putBlob } from '../../src/store/blobs.js';
import { appendEvents } from '../../src/store/events.js';
import { claimEffect } from '../../src/store/journal.js';
import { takeDueNotifications } from '../../src/store/notifications.js';
import { openStore } from '../../src/store/open.js';
import { messagesAfter } from '../../src/store/outbox.js';
import { findRuns } from '../../src/store/run-search.js';
import { deleteRuns } from '../../src/store/run-tables.js';
import { findRun, insertRun, lockRun, runValues } from '../../src/store/runs.js';
import type { Store, Tx } from '../../src/store/store.js';
import { findRound, insertWait, settleWait } from '../../src/store/waits.js';
import { renewLease } from '../../src/store/workers.js';
import { patchedBuild } from '../guarantees/patched-build.js';
import { hasPostgres, type Postgres, startPostgres } from '../support/postgres.js';
import { holdfast, start } from '../support/processes.js';
import { until } from '../support/until.js';

const folder = mkdtempSync(join(tmpdir(), 'holdfast-store-'));
afterAll(() => rmSync(folder, { recursive: true }));

const revision = requireValid(compileDefinition({ json: { name: 'job', steps: [{ set: 1 }] } }));
const times = <T>(count: number, make: (index: number) => T) =>
  Array.from({ length: count }, (_, index) => make(index));

function addRun(tx: Tx, facts = {}) {
  const scope = { taskKey: null, projectKey: null, contextRef: null };
  const who = { family: 'gc', origin: 'start', actor: 'pm', owner: 'local', cwd: '/', retentionMs: null } as const;
  return insertRun(tx, { revision, inputs: {}, options: {}, pins: {}, ...scope, ...who, ...facts });
}

const opening = (round: string, gate?: Record<string, string>) => ({
  ...{ waitId: round, round, stepKey: 'wait', path: 'wait', attemptRef: round, outcomes: ['ok'] },
  gate,
});

describe.for(['sqlite', 'postgres'])('the store on %s', (dialect) => {
  const isPostgres = dialect === 'postgres';
  const it = test.skipIf(isPostgres && !hasPostgres);
  let postgres: Postgres | undefined;
  let place: { home: string; databaseUrl?: string };
  let store: Store;
  /** As another process sees it. One SQLite store is only ever served by one. */
  let other: Store;
  const either = (index: number) => (index % 2 ? store : other);
  const open = (where = place) => openStore({ ...where, onError: () => {} });

  /** By default, as on most servers, the database's own order is not that of bytes. */
  async function emptyPlace(settings = "locale_provider icu icu_locale 'en'") {
    const home = mkdtempSync(join(folder, 'home-'));
    if (!postgres) return { home };
    const name = `db${randomUUID().slice(0, 8)}`;
    const admin = new pg.Client(postgres.url);
    await admin.connect();
    await admin.query(`create database ${name} template template0 ${settings}`);
    await admin.end();
    return { home, databaseUrl: postgres.url.replace(/postgres$/, name) };
  }

  beforeAll(async () => {
    if (isPostgres && hasPostgres) postgres = await startPostgres();
    place = await emptyPlace();
    store = (await open()).store;
    other = isPostgres ? (await open()).store : store;
  });
  afterAll(async () => {
    await Promise.all([...new Set([store, other])].map((each) => each.close()));
    await postgres?.stop();
  });

  it('is migrated once when several processes open it together', async () => {
    const script = `
      const { openStore } = await import(${JSON.stringify(new URL('../../dist/store/open.js', import.meta.url))});
      const { store, installation } = await openStore({ ...JSON.parse(process.argv[1]), onError: console.error });
      console.log(JSON.stringify(installation));
      await store.close();`;
    const args = ['--input-type=module', '-e', script, JSON.stringify(await emptyPlace())];
    const results = await Promise.all(times(3, () => start(process.execPath, args).done));
    expect(results[0].stdout).toContain('callbackKey');
    expect(results).toEqual(times(3, () => ({ code: 0, stdout: results[0].stdout, stderr: '' })));
  });

  it('is refused when it is newer than the code', async () => {
    const newer = await emptyPlace();
    const { store } = await open(newer);
    await store.write(({ db }) => sql`insert into migrations (version) values (999)`.execute(db));
    await store.close();
    await expect(open(newer)).rejects.toThrow(/schema version 999.*Upgrade Holdfast/);
  });

  test.runIf(isPostgres && hasPostgres)(
    'is not migrated by a newer `holdfast token`, under a running service',
    async () => {
      const env = { HOLDFAST_HOME: place.home, HOLDFAST_DATABASE_URL: place.databaseUrl };
      const newer = patchedBuild('store/migrations/migrate.js', '[first]', '[first, async () => {}]');
      const { code, stderr } = await holdfast(['token', 'list'], { env: { ...env, ...newer } }).done;
      expect([code, stderr]).toEqual([1, expect.stringMatching(/schema version 1.*Upgrade the service first/)]);
      expect((await holdfast(['token', 'list'], { env }).done).code).toBe(0);
    },
  );

  test.runIf(isPostgres && hasPostgres)('is refused when it is missing or cannot hold every script', async () => {
    await expect(open({ ...place, databaseUrl: `${place.databaseUrl}x` })).rejects.toThrow(/DATABASE_URL.*not exist/);
    await expect(open(await emptyPlace("encoding 'LATIN1'"))).rejects.toThrow(/has the encoding LATIN1/);
  });

  it('undoes a write that fails, and none of those beside it', async () => {
    const write = (index: number) =>
      store.write(async (tx) => {
        await addRun(tx, { taskKey: 'partial', projectKey: `${index}` });
        if (index === 1) throw new Error('No.');
      });
    await Promise.allSettled(times(3, write));
    const runs = await findRuns(store, { taskKey: 'partial' }, 10);
    expect(runs.map((run) => run.projectKey).sort()).toEqual(['0', '2']);
  });

  it('carries out concurrent copies of a request once', async () => {
    const request = { caller: { name: 'local', access: 'full' }, id: 'same', content: 1 } as const;
    const send = (index: number) =>
      once({ store: either(index) } as Service, request, async (tx) => (await addRun(tx, { taskKey: 'once' })).id);
    const replies = await Promise.all(times(40, send));
    expect(replies.filter(({ isRepeat }) => !isRepeat)).toHaveLength(1);
    const runs = await findRuns(store, { taskKey: 'once' }, 50);
    expect([...new Set(replies.map(({ result }) => result))]).toEqual(runs.map(({ id }) => id));
  });

  it('gives a context to one of many starts', async () => {
    const take = (index: number) =>
      either(index).write(async (tx) => {
        await requireFreeSlot(tx, { origin: 'start', workflowKey: 'job', contextRef: 'slot' });
        await addRun(tx, { contextRef: 'slot' });
        return 'started';
      });
    const outcomes = await Promise.all(times(20, (index) => take(index).catch((error) => error.code)));
    expect(outcomes.sort()).toEqual([...times(19, () => 'context_busy'), 'started']);
  });

  it('lets one of many settle a wait, with one message', async () => {
    const { id } = await store.write(async (tx) => {
      const run = await addRun(tx);
      await insertWait(tx, run, opening('w'), 'waiting');
      return run;
    });
    const settle = (index: number) =>
      either(index).write(async (tx) => {
        const run = await lockRun(tx, id);
        const wait = await findRound(tx.db, id, 'w');
        if (!run || wait?.status !== 'waiting') return false;
        await settleWait(tx, run, wait, index % 3 ? 'resolved' : 'timed_out');
        return true;
      });
    expect((await Promise.all(times(20, settle))).filter(Boolean)).toHaveLength(1);
    expect(await messagesAfter(store.db, id, 0)).toHaveLength(1);
  });

  it('gives an effect to one worker, and to one other once that lease is over', async () => {
    const call = { effect: 'command', stepKey: 's', path: 's', attempt: 1, input: null };
    const claim = async (names: string[]) => {
      const claims = names.map((name, index) =>
        either(index).write((tx) => claimEffect(tx, { runId: 'r', ref: 'e' }, 'a', call, name)),
      );
      return (await Promise.all(claims)).map(({ is }) => is);
    };
    const lease = (id: string, until: number) => store.write((tx) => renewLease(tx, { id, place: id }, until));
    const names = times(8, (index) => `worker${index}`);
    for (const name of names) await lease(name, Date.now() + 3_600_000);
    const first = await claim(names);
    expect(first.toSorted()).toEqual([...times(7, () => 'held'), 'new']);
    const [winner] = names.splice(first.indexOf('new'), 1);
    await lease(winner, 0);
    expect((await claim(names)).sort()).toEqual([...times(6, () => 'held'), 'orphan']);
  });

  it('numbers the events of concurrent writers in order, and keeps and announces a repeated one once', async () => {
    const { id } = await store.write(addRun);
    const announced: string[] = [];
    for (const each of new Set([store, other])) each.notices.on('event', ({ runId }) => announced.push(runId));
    const append = (index: number) =>
      either(index).write(async (tx) => {
        const run = await lockRun(tx, id);
        if (run) await appendEvents(tx, run, [{ type: 'note', identity: `${index % 10}` }]);
      });
    await Promise.all(times(30, append));
    const events = await store.db.selectFrom('events').select('seq').where('runId', '=', id).orderBy('seq').execute();
    expect(events.map(({ seq }) => seq)).toEqual(times(11, (index) => index + 1));
    expect(announced.filter((runId) => runId === id)).toHaveLength(10);
  });

  it('lets writers that lock in opposite orders both finish', async () => {
    let holding = 0;
    const write = (index: number, names: string[]) =>
      either(index).write(async (tx) => {
        await tx.lock(names[0]);
        holding++;
        if (isPostgres) await until(() => holding >= 2);
        await tx.lock(names[1]);
        await addRun(tx, { taskKey: 'crossed' });
      });
    await Promise.all([write(0, ['a', 'b']), write(1, ['b', 'a'])]);
    expect(await findRuns(store, { taskKey: 'crossed' }, 10)).toHaveLength(2);
  });

  it.for([
    ['NUL', 'a\0b'],
    ['other control characters', '\x01\x01\x02\0\x01\r\n'],
    ['other scripts', 'Привет 日本語 مرحبا 👩‍🚀'],
    ['the marks of SQL', `'; -- % _ \\ $1 ?`],
    ['the longest name', times(500, (index) => String.fromCodePoint(0x4e00 + ((index * 7919) % 20_000))).join('')],
  ])('keeps %s in names and values', async ([, text]) => {
    const { id } = await store.write(async (tx) => {
      await tx.lock(text);
      return addRun(tx, { contextRef: text, inputs: { [text]: `${text}\ud800` } });
    });
    expect(await findRuns(other, { contextRef: text }, 10)).toMatchObject([{ id, contextRef: text }]);
    expect(JSON.parse((await runValues(other.db, id, ['inputs'])).inputs)).toEqual({ [text]: `${text}\ud800` });
    expect(await findRun(other.db, text)).toBeUndefined();
  });

  it('keeps every byte of a payload', async () => {
    const bytes = Buffer.from(times(100_000, (index) => index % 256));
    expect(bytes.equals(await getBlob(other, 'r', await putBlob(store, 'r', bytes)))).toBe(true);
  });

  it('searches in any case and script, and takes wildcards as text', async () => {
    for (const taskKey of ['Élan Привет', '100%_sure', '100 x sure'])
      await store.write((tx) => addRun(tx, { taskKey }));
    const found = async (query: string) => (await findRuns(store, { query }, 10)).map((run) => run.taskKey);
    for (const query of ['Élan', 'élan', 'ÉLAN пРИВЕТ']) expect(await found(query)).toEqual(['Élan Привет']);
    expect(await found('0%_S')).toEqual(['100%_sure']);
  });

  it('finds rare and common text alike, and nothing of a deleted run', async () => {
    const runs = await store.write(async (tx) => {
      const added = [];
      for (let index = 0; index < 250; index++) added.push(await addRun(tx, { contextRef: `Needle "${index}" OR *` }));
      return added;
    });
    const found = async (query: string) => (await findRuns(store, { query }, 300)).map(({ id }) => id);
    const { id } = runs[7];
    expect(await found('nEEDLE')).toHaveLength(250);
    for (const query of ['le "7" or *', id.slice(3).toLowerCase()]) expect(await found(query)).toEqual([id]);
    expect(await found('le "7" or x')).toEqual([]);
    await store.write((tx) => deleteRuns(tx, [id]));
    expect(await found('le "7" or *')).toEqual([]);
    expect(await found('le "8" or *')).toEqual([runs[8].id]);
  });

  it('sorts text by its bytes, and pages runs newest first with none left out', async () => {
    const names = ['A', 'B', '_', 'a', 'a\0', 'a\x01', 'a-b', 'ab', 'é', '日'];
    const rows = names.toReversed().map((key) => ({ key, value: '1', updatedAt: 2 ** 52 }));
    await store.write(({ db }) => db.insertInto('retained').values(rows).execute());
    expect(await store.db.selectFrom('retained').selectAll().orderBy('key').execute()).toEqual(rows.toReversed());

    const added = await Promise.all(times(25, (index) => either(index).write((tx) => addRun(tx, { taskKey: 'page' }))));
    const paged: string[] = [];
    for (let page = 0; page < 4; page++) {
      paged.push(...(await findRuns(store, { taskKey: 'page' }, 7, paged.at(-1))).map(({ id }) => id));
    }
    expect(paged).toEqual(
      added
        .map(({ id }) => id)
        .sort()
        .reverse(),
    );
  });

  it('wakes a watcher in another process', async () => {
    const { id } = await store.write(addRun);
    let woken = false;
    onTestFinished(other.watch(id, () => (woken = true)));
    await store.write(async (tx) => void tx.changed.add(id));
    await until(() => woken);
  });

  it('hands each notification to one taker', async () => {
    await store.write(async (tx) => {
      const run = await addRun(tx);
      for (let gate = 0; gate < 30; gate++)
        await insertWait(tx, run, opening(`g${gate}`, { prompt: 'Go?' }), 'waiting');
    });
    const taken = await Promise.all(
      times(10, (index) => either(index).write((tx) => takeDueNotifications(tx, 4, 60_000))),
    );
    expect(
      taken
        .flat()
        .map(({ round }) => round)
        .sort(),
    ).toEqual(times(30, (gate) => `g${gate}`).sort());
  });

  it('writes and deletes more rows than one statement takes', async () => {
    const { id } = await store.write(async (tx) => {
      const run = await addRun(tx);
      await appendEvents(
        tx,
        run,
        times(10_000, () => ({ type: 'note' })),
      );
      return run;
    });
    const events = store.db.selectFrom('events').where('runId', '=', id).select(store.db.fn.countAll().as('count'));
    expect(await events.execute()).toEqual([{ count: 10_001 }]);
    await store.write((tx) => deleteRuns(tx, [id]));
    expect(await events.execute()).toEqual([{ count: 0 }]);
  });
});
