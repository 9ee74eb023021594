import { join } from 'node:path';
import Sqlite from 'better-sqlite3';
import { ulid } from 'ulid';
import { report, timesInTurns } from '../measure.mjs';
import { commandChain, Rig } from '../rig.mjs';

const dayMs = 24 * 60 * 60 * 1000;

/** Copies one real run and its events under other names, spread over 90 days: running 100,000 would take half an hour. */
async function filledRig(use, count) {
  const rig = await use(new Rig().start());
  const { runUlid } = await (await rig.saved(commandChain(2)))();
  await rig.kill('SIGTERM');
  const db = new Sqlite(join(rig.home, 'holdfast.db'));
  const copier = (table, column) => {
    const rows = db.prepare(`select * from ${table} where ${column} = ?`).all(runUlid);
    const insert = db.prepare(`insert into ${table} values (${Object.keys(rows[0]).map((name) => `@${name}`)})`);
    return (changes) => rows.map((row) => insert.run({ ...row, ...changes }));
  };
  const [copyRun, copyEvents] = [copier('runs', 'id'), copier('events', 'runId')];
  db.transaction(() => {
    for (let index = 0; index < count; index++) {
      const at = Math.floor(Date.now() - 90 * dayMs * (1 - index / count));
      const id = ulid(at);
      const failure = index % 20 === 0 ? { status: 'failed', category: 'timeout' } : {};
      const scope = { taskKey: `TASK-${index}`, projectKey: `P${index % 10}`, contextRef: `TASK-${index}` };
      const moments = { createdAt: at, startedAt: at, updatedAt: at + 50, statusSince: at + 50, endedAt: at + 50 };
      copyRun({ id, rootId: id, workflowKey: `job-${index % 25}`, ...scope, ...moments, ...failure });
      copyEvents({ runId: id });
    }
  })();
  db.close();
  return { rig: await rig.start(), runUlid };
}

export default async function manyRuns(use) {
  const sides = [await filledRig(use, 100_000), await filledRig(use, 1000)];
  const compare = async (name, target, call) =>
    report.within(
      `${name}, 100,000 runs`,
      await timesInTurns({ rounds: 21 }, ...sides.map((side) => () => call(side))),
      '1,000',
      target,
    );
  const filters = (runUlid) => ({
    workflowKey: 'job-3',
    taskKey: 'TASK-7',
    projectKey: 'P3',
    contextRef: 'TASK-7',
    status: 'failed',
    parentRunUlid: runUlid,
    rootRunUlid: runUlid,
    rootOnly: true,
    category: 'timeout',
    since: '1h',
    idle: '30d',
    query: 'chain',
  });
  for (const name of Object.keys(filters())) {
    await compare(`\`list_runs\` by ${name}`, 2, ({ rig, runUlid }) =>
      rig.pm('list_runs', { [name]: filters(runUlid)[name] }),
    );
  }
  await compare('`list_runs` by a query that nothing matches', 2, ({ rig }) =>
    rig.pm('list_runs', { query: 'absent' }),
  );
  await compare('`events`', 2, ({ rig, runUlid }) => rig.pm('events', { runUlid }));
  await compare('`list_executions`', 2, ({ rig }) => rig.gc('list_executions', { status: 'running' }));
  await compare('`report`', 5, ({ rig }) => rig.gc('report'));
}
