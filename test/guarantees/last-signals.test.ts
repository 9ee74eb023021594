import { afterAll, describe, expect, test } from 'vitest';
import { sendJson, startMockHttp } from '../support/mock-http.js';
import { useService } from '../support/service.js';
import { until } from '../support/until.js';
import { runsOn } from './runs.js';

const service = useService();
const { start, stopped, temporal } = runsOn(service);

/** Signals the run while its quick step is under way, so that Temporal holds the signal until that task has ended. */
const thirdParty = await startMockHttp({
  '/signal': async ({ body }, response) => {
    const { runId, status } = JSON.parse(body);
    const isFirst = thirdParty.requests.filter((request) => request.body === body).length === 1;
    if (isFirst) await temporal().workflow.getHandle(runId).signal('input', { stepKey: 'reply', payload: 7 });
    sendJson(response, {}, isFirst ? status : 200);
  },
});
afterAll(() => thirdParty.close());

const signalling = (status) => ({
  id: 'ask',
  http: { method: 'POST', url: `${thirdParty.url}/signal`, json: { runId: '${{ run.id }}', status } },
});
const verdicts = (runUlid) =>
  until(async () => {
    const { events } = await service.pm('events', { runUlid, eventTypes: ['signal_received', 'signal_rejected'] });
    return events.length > 0 && events.map(({ eventType }) => eventType);
  });

describe('a signal that comes during the last task of an execution', { repeats: 2 }, () => {
  test.each([
    ['at once', () => {}],
    ['later', verdicts],
  ])('is kept when the run fails, and is retried %s', async (_, pause) => {
    const runUlid = await start([signalling(400), { id: 'reply', wait: {} }]);
    expect((await stopped(runUlid)).status).toBe('failed');
    await pause(runUlid);
    await service.pm('retry_step', { runUlid, stepKey: 'ask', expectedAttempt: 1 });
    expect(await verdicts(runUlid)).toEqual(['signal_received']);
    expect((await stopped(runUlid)).outputJson).toEqual({ outcome: 'ok', payload: 7 });
  });

  test('gets a verdict when the run completes', async () => {
    const runUlid = await start([signalling(200)]);
    expect((await stopped(runUlid)).status).toBe('completed');
    expect(await verdicts(runUlid)).toEqual(['signal_rejected']);
  });
});
