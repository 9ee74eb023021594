import pg from 'pg';
import { afterAll, describe, expect, onTestFinished, test } from 'vitest';
import { useMockModel } from '../support/mock-model.js';
import { hasPostgres, type Postgres, startPostgres } from '../support/postgres.js';
import { useService } from '../support/service.js';
import { until } from '../support/until.js';
import { runsOn } from './runs.js';

describe.skipIf(!hasPostgres)('a connection to the store that drops inside a step', () => {
  let postgres: Postgres;
  afterAll(() => postgres?.stop());
  const model = useMockModel();
  const service = useService(async () => {
    postgres = await startPostgres();
    return { config: { models: model.models }, env: { HOLDFAST_DATABASE_URL: postgres.url } };
  });
  const { start, stopped } = runsOn(service);

  test('has the step repeated, and does not fail the run', async () => {
    const calls = model.script('Say hello', 'Hello.');
    const [holder, watcher] = [new pg.Client(postgres.url), new pg.Client(postgres.url)];
    await Promise.all([holder.connect(), watcher.connect()]);
    onTestFinished(async () => void (await Promise.all([holder.end(), watcher.end()])));

    await holder.query('begin; lock table "agentRuns"');
    const runId = await start([{ prompt: 'Say hello.' }]);
    const drop = `select pg_terminate_backend(pid) from pg_stat_activity where wait_event_type = 'Lock' and query like '%openedBy%'`;
    await until(async () => (await watcher.query(drop)).rowCount);
    await holder.query('commit');

    expect(await stopped(runId)).toMatchObject({ status: 'completed', outputJson: 'Hello.' });
    expect(calls).toHaveLength(1);
  });
});
