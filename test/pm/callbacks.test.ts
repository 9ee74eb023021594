import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { request as httpRequest } from 'node:http';
import { json as readJson } from 'node:stream/consumers';
import { pipeline } from 'node:stream/promises';
import { describe, expect, test } from 'vitest';
import {
  child,
  command,
  equals,
  gate,
  gives,
  graph,
  graphRuns,
  http,
  linesOf,
  loop,
  post,
  refusal,
  wait,
} from '../support/graph.js';
import { sendJson, startMockHttp } from '../support/mock-http.js';
import { useService } from '../support/service.js';
import { until } from '../support/until.js';

const service = useService();
const {
  pm,
  save,
  childrenOf,
  run,
  read,
  settled,
  reaches,
  openWait,
  eventsOf,
  attemptsOf,
  decide,
  operator,
  newFile,
  clientWith,
} = graphRuns(service);

const received = gives({ input: ['object', '${steps.reply.outputs.input}'] });
const form = 'application/x-www-form-urlencoded';

async function parked(fields = {}, after = []) {
  const started = await run(graph([wait('reply', fields), ...after], received));
  const { callbackUrl: url, callbackToken, waitUlid } = await openWait(started);
  const result = async () => (await reaches(started, 'completed')).outputJson.input;
  return { runUlid: started.runUlid, url, callbackToken, waitUlid, result };
}

const signal = async ({ runUlid }, input, name = 'input') => {
  const args = input === undefined ? [] : ['--input', JSON.stringify(input)];
  const { code, stderr } = await service.temporal(['workflow', 'signal', '-w', runUlid, '--name', name, ...args]);
  expect(code, stderr).toBe(0);
};

describe.concurrent('the callback URL', () => {
  const multipart = new FormData();
  multipart.append('name', 'Zoë');

  test.for([
    ['JSON', '{"id":7,"tags":["é"]}', 'application/json', { id: 7, tags: ['é'] }],
    [
      'JSON with a 64-bit id',
      '{"id":1234567890123456789,"safe":9007199254740991,"pi":3.14159265358979312,"text":"\\" 1234567890123456789"}',
      'application/json',
      { id: '1234567890123456789', safe: 9007199254740991, pi: Math.PI, text: '" 1234567890123456789' },
    ],
    ['JSON with a byte-order mark', '\uFEFF{"id":7}\r\n', 'application/vnd.api+json; charset=utf-8', { id: 7 }],
    ['JSON sent as a form, as curl does', '{"a":"b&c=d"}', form, { a: 'b&c=d' }],
    ['a form', 'a=1+%2B+1&b=%C3%A9&b=2', form, { a: '1 + 1', b: ['é', '2'] }],
    ['a multipart form', multipart, undefined, { name: 'Zoë' }],
    ['text', '[INFO] built\n', 'text/plain', '[INFO] built\n'],
    ['text that reads as a number', '007', 'text/plain', '007'],
    ['text in a named charset', Buffer.from('café', 'latin1'), 'text/plain; charset=iso-8859-1', 'café'],
    ['an empty body', undefined, undefined, null],
  ])('takes %s as the payload', async ([, body, type, payload]) => {
    const { url, result } = await parked();
    expect(await post(url, body, type)).toMatchObject({
      status: 200,
      accepted: true,
      duplicate: false,
      outcome: 'done',
    });
    expect(await result()).toEqual({ outcome: 'done', payload });
  });

  test('takes the outcome from the query, else from the body', async () => {
    const waitsFor = { expected: ['done', 'failed'] };
    const [byQuery, byJson, byForm] = await Promise.all([1, 2, 3].map(() => parked({ waitsFor })));
    expect(await post(byQuery.url, {})).toMatchObject({ status: 422, ...refusal('invalid_request', 'done, failed') });
    await post(`${byQuery.url}?outcome=failed`, { outcome: 'done' });
    await post(byJson.url, { outcome: 'failed' });
    await post(byForm.url, 'outcome=failed', form);
    for (const { result } of [byQuery, byJson, byForm]) expect((await result()).outcome).toBe('failed');
  });

  test('stays open after each request that it refuses', async () => {
    const payloadSchema = { type: 'object', required: ['id'], properties: { id: { type: 'integer' } } };
    const { url, runUlid, result } = await parked({ waitsFor: { payloadSchema } });
    const json = 'application/json';
    for (const method of ['GET', 'HEAD', 'PUT']) expect((await fetch(url, { method })).status).toBe(405);
    expect(await post(`${url.slice(0, -4)}AAAA`, { id: 1 })).toMatchObject({ status: 404, ...refusal('not_found') });
    expect(await post(url, { id: 1, outcome: 'failed' })).toMatchObject({
      status: 422,
      ...refusal('invalid_request', '"failed"'),
    });
    expect(await post(url, { id: 'one' })).toMatchObject({ status: 422, ...refusal('invalid_request', /id.*integer/) });
    expect(await post(url, '{"id":', json)).toMatchObject({ status: 422, ...refusal('invalid_request', 'JSON') });
    expect(await post(url, Buffer.from([0xff, 0xfe, 0xfd]), 'text/plain')).toMatchObject({ status: 422 });
    const deep = `{"id":1,"rest":${'['.repeat(50_000)}${']'.repeat(50_000)}}`;
    expect(await post(url, deep, json)).toMatchObject({ status: 413, ...refusal('too_large', 'nested') });
    expect(await post(url, 'x'.repeat(2 ** 20 + 1), 'text/plain')).toMatchObject({
      status: 413,
      ...refusal('too_large', /1048577 .* 1048576/),
    });
    const unsized = await fetch(url, {
      method: 'POST',
      body: new Blob(['x'.repeat(3 * 2 ** 20)]).stream(),
      duplex: 'half',
    });
    expect([unsized.status, await unsized.json()]).toMatchObject([413, refusal('too_large', '1 MiB')]);
    expect((await read({ runUlid }, { includeAcceptedInputs: true })).acceptedInputs).toEqual([]);
    expect(await post(url, { id: 1 })).toMatchObject({ status: 200 });
    expect((await result()).payload).toEqual({ id: 1 });
  });

  test('lets a sender finish a body of no stated size that is too large, so that it can read the refusal', async () => {
    const { url } = await parked();
    const request = httpRequest(url, { method: 'POST' });
    const answered = once(request, 'response');
    const chunks = Array(24).fill(Buffer.alloc(2 ** 20, 'x'));
    const [[response]] = await Promise.all([answered, pipeline(chunks, request)]);
    expect([response.statusCode, await readJson(response)]).toMatchObject([413, refusal('too_large', '1 MiB')]);
  });

  test('takes a body of no stated size, as do the tools', async () => {
    const send = async (url, body, more = {}) => {
      const headers = { 'content-type': 'application/json', ...more };
      const chunked = { body: new Blob([JSON.stringify(body)]).stream(), duplex: 'half' };
      return (await fetch(url, { method: 'POST', headers, ...chunked })).json();
    };
    const { url, runUlid, result } = await parked();
    expect(await send(url, { id: 1 })).toMatchObject({ ok: true });
    expect((await result()).payload).toEqual({ id: 1 });
    const caller = {
      authorization: `Bearer ${service.tokens.operator}`,
      accept: 'application/json, text/event-stream',
    };
    const args = { action: 'get_run', runUlid };
    expect(await send(`${service.url}/api/pm_workflow`, args, caller)).toMatchObject({ run: { runUlid } });
    const call = { jsonrpc: '2.0', id: 1, method: 'tools/call', params: { name: 'pm_workflow', arguments: args } };
    expect((await send(`${service.url}/mcp`, call, caller)).result.structuredContent).toMatchObject({
      run: { runUlid },
    });
  });

  test('takes a body of exactly the limit', async () => {
    const { url, result } = await parked();
    expect(await post(url, 'x'.repeat(2 ** 20), 'text/plain')).toMatchObject({ status: 200 });
    expect((await result()).payload).toMatchObject({ truncated: true, bytes: 2 ** 20 + 2 });
  });

  test('goes on once for equal callbacks at once, and refuses a different one', async () => {
    const file = newFile();
    const { url, result } = await parked({}, [command('after', `echo ran >> ${file}`)]);
    const replies = await Promise.all([post(url, { a: 1, b: 2 }), post(url, { b: 2, a: 1 })]);
    expect(replies.map(({ status, duplicate }) => `${status} ${duplicate}`).sort()).toEqual(['200 false', '200 true']);
    await result();
    expect(await post(url, { a: 1, b: 2 })).toMatchObject({
      status: 200,
      duplicate: true,
      inputUlid: replies[0].inputUlid,
    });
    expect(await post(url, { a: 2 })).toMatchObject({ status: 409, ...refusal('input_conflict') });
    expect(linesOf(file)).toEqual(['ran']);
  });

  test('uses the winner of two different callbacks at once', async () => {
    const { url, result } = await parked();
    const statuses = (await Promise.all([0, 1].map((n) => post(url, { n })))).map(({ status }) => status);
    expect(statuses.toSorted()).toEqual([200, 409]);
    expect((await result()).payload).toEqual({ n: statuses.indexOf(200) });
  });

  test('belongs to one pass of a loop', async () => {
    const again = loop('again', '${steps.reply.outputs.input.outcome}', ['done', 'more'], { to: 'reply', max: 3 });
    const first = await parked({ waitsFor: { expected: ['done', 'more'] } }, [again]);
    await post(first.url, { outcome: 'more' });
    const second = await openWait(first);
    expect(second.callbackUrl).not.toBe(first.url);
    expect(await post(first.url, { outcome: 'more' })).toMatchObject({ status: 200, duplicate: true });
    expect(await post(first.url, { outcome: 'done' })).toMatchObject({ status: 409 });
    expect((await openWait(first)).waitUlid).toBe(second.waitUlid);

    await signal(first, { stepKey: 'reply', outcome: 'done' });
    const [rejected] = await until(async () => {
      const events = await eventsOf(first, 'signal_rejected');
      return events.length > 0 && events;
    });
    expect(rejected.payloadJson.reason).toContain('waitId');
    await signal(first, { waitId: second.waitId, outcome: 'done', payload: 2 });
    expect(await first.result()).toEqual({ outcome: 'done', payload: 2 });
  });

  test('keeps a callback that comes before the request that handed out the URL is answered', async ({
    onTestFinished,
  }) => {
    const replies = [];
    const vendor = await startMockHttp({
      '/jobs': async ({ body }, response) => {
        for (const n of [1, 1, 2]) replies.push(await post(JSON.parse(body).url, { n }));
        sendJson(response, {});
      },
    });
    onTestFinished(vendor.close);
    const ask = http('ask', { method: 'POST', url: `${vendor.url}/jobs`, json: { url: '${callbacks.reply.url}' } });
    const ended = await run(graph([ask, wait('reply')], received));
    expect(ended).toMatchObject({ status: 'completed', outputJson: { input: { payload: { n: 1 } } } });
    expect(replies).toMatchObject([{ status: 202, early: true }, { status: 200, duplicate: true }, { status: 409 }]);
    expect(await eventsOf(ended, 'callback_received')).toHaveLength(1);
  });

  test.for(['run', 'parent'])(
    'is closed after a timeout, and takes a delivery straight after a retry of the %s',
    async (retried) => {
      const file = newFile();
      const tell = command('tell', `printf %s \${callbacks.reply.url} > ${file}`);
      // One second at first, and ten for the retry.
      const inner = graph([tell, wait('reply', { timeoutSeconds: '0.1e${runtime.attempt}' })], received);
      await save(inner);
      const top = await run(retried === 'run' ? inner : graph([child('call', inner)]));
      await reaches(top, 'blocked');
      const [waiting = top] = await childrenOf(top);
      expect((await read(waiting)).run.errorJson).toMatchObject({ category: 'timeout', stepKey: 'reply' });
      const url = readFileSync(file, 'utf8');
      expect(await post(url, {})).toMatchObject({ status: 410, ...refusal('wait_closed', 'timed out') });
      await service.api('admin', { action: 'retry', runUlid: top.runUlid });
      expect(await post(url, { late: true })).toMatchObject({ accepted: true });
      expect((await reaches(waiting, 'completed')).outputJson.input.payload).toEqual({ late: true });
    },
  );

  test('leaves the reason of a refusal with the run, whose timeout then names it', async () => {
    const [file, payloadSchema] = [newFile(), { type: 'object', required: ['url'] }];
    const tell = command('tell', `printf %s \${callbacks.reply.url} > ${file}`);
    const started = await run(
      graph([tell, wait('hold'), wait('reply', { waitsFor: { payloadSchema }, timeoutSeconds: 0.1 })]),
    );
    const url = readFileSync(file, 'utf8');
    await post(url, '{"url":', 'application/json');
    await post(url, 'x'.repeat(2 ** 20 + 1), 'text/plain');
    await post(`${url}?outcome=${url.split('/').at(-1)}`, {});
    await post(url, { link: 'x' });
    const reasons = (await eventsOf(started, 'callback_rejected')).map(({ payloadJson }) => payloadJson.reason);
    expect(reasons).toEqual(
      [/JSON/, /1 MiB/, /got "\[redacted\]"/, /schema.*url/].map((text) => expect.stringMatching(text)),
    );
    await post((await openWait(started)).callbackUrl);
    expect((await reaches(started, 'blocked')).errorJson).toMatchObject({
      category: 'timeout',
      message: expect.stringContaining(reasons[3]),
    });
  });

  test('is closed after a cancel, and after the run is deleted', async () => {
    const { url, runUlid } = await parked();
    await pm('cancel', { runUlid });
    expect(await post(url, {})).toMatchObject({ status: 410, ...refusal('wait_closed', 'cancelled') });
    await reaches({ runUlid }, 'cancelled');
    await pm('delete_run', { runUlid, reason: 'Done.' });
    expect(await post(url, {})).toMatchObject({ status: 410, ...refusal('wait_closed', 'deleted') });
  });

  test.for([
    ['skipped', [wait('reply', { when: [equals(1, 2)] })]],
    ['failed', [command('stop', 'exit 1', { onFailure: { action: 'fail' } }), wait('reply')]],
  ])('is closed when the wait never opened: %s', async ([why, steps]) => {
    const file = newFile();
    await run(graph([command('tell', `printf %s \${callbacks.reply.url} > ${file}`), ...steps]));
    expect(await post(readFileSync(file, 'utf8'), {})).toMatchObject({ status: 410, ...refusal('wait_closed', why) });
  });

  test("passes over a callback that the wait's `when` does not take", async () => {
    const definitionYaml = `name: filtered
steps:
  - id: reply
    wait: { when: "payload.state == 'ready'" }
`;
    const started = (await pm('test_definition', { definitionYaml })).run;
    const { callbackUrl } = await openWait(started);
    expect(await post(callbackUrl, { state: 'queued' })).toMatchObject({ status: 200, ignored: true, accepted: false });
    expect(await post(callbackUrl, { state: 'ready' })).toMatchObject({ status: 200, accepted: true });
    await reaches(started, 'completed');
  });

  test('is shown from `use` access up, and never stored with what a sender echoes', async () => {
    const { url, runUlid, callbackToken } = await parked();
    const [viewer, user] = await Promise.all([clientWith('view'), clientWith('use')]);
    const everything = { runUlid, includeWaits: true, includeSteps: true, includeAcceptedInputs: true };
    const seenBy = async (client) => JSON.stringify(await client.pm('get_run', everything));
    expect(await seenBy(user)).toContain(url);
    expect(await seenBy(viewer)).not.toContain(callbackToken);
    await post(url, { echo: url });
    await reaches({ runUlid }, 'completed');
    expect(await seenBy(user)).not.toContain(callbackToken);
  });
});

describe.concurrent('the input action', () => {
  test('needs every reference to match the wait, and then records the input once', async () => {
    const [{ runUlid, callbackToken, waitUlid }, other] = await Promise.all([parked(), parked()]);
    const input = { runUlid, callbackToken, waitUlid, stepKey: 'reply', kind: 'callback', outcome: 'done' };
    for (const [change, code, text] of [
      [{ callbackToken: other.callbackToken }, 'invalid_request', 'runUlid'],
      [{ callbackToken: 'guess' }, 'not_found', 'token'],
      [{ callbackToken: null }, 'invalid_request', 'callbackToken is required'],
      [{ waitUlid: other.waitUlid }, 'invalid_request', 'waitUlid'],
      [{ stepKey: 'other' }, 'invalid_request', 'stepKey'],
      [{ taskKey: 'OTHER-1' }, 'invalid_request', 'taskKey'],
      [{ outcome: 'failed' }, 'invalid_request', 'one of done'],
      [{ actorHandle: 'pm' }, 'invalid_request', 'does not take "actorHandle"'],
      [{ payload: 'x'.repeat(2 ** 20 + 1) }, 'too_large', 'limit'],
    ]) {
      expect(await service.pm('input', { ...input, ...change })).toMatchObject(refusal(code, text));
    }
    const request = { ...input, payload: '{"id":7}', origin: 'orchestrator', clientRequestId: `input ${runUlid}` };
    const first = await pm('input', { ...request, waitSeconds: 55 });
    expect(first.input).toMatchObject({
      accepted: true,
      duplicate: false,
      runUlid,
      waitUlid,
      stepKey: 'reply',
      outcome: 'done',
    });
    expect(first.run.outputJson.input).toEqual({ outcome: 'done', payload: { id: 7 } });
    expect((await pm('input', request)).input).toEqual({ ...first.input, duplicate: true });
    expect(await service.pm('input', input)).toMatchObject(refusal('input_conflict'));
    expect((await read({ runUlid }, { includeAcceptedInputs: true })).acceptedInputs).toMatchObject([
      { inputUlid: first.input.inputUlid, waitUlid, kind: 'callback', origin: 'orchestrator', payloadJson: { id: 7 } },
    ]);
    const events = await eventsOf({ runUlid }, 'wait_started', 'callback_received', 'wait_resolved');
    expect(events).toMatchObject([
      { eventType: 'wait_started', waitUlid },
      { eventType: 'callback_received', inputUlid: first.input.inputUlid, payloadJson: { outcome: 'done' } },
      { eventType: 'wait_resolved', waitUlid },
    ]);
  });

  test('compares the session and the review that it names with those of the wait', async () => {
    const references = { sourceSessionUlid: 'S-${runtime.taskKey}', reviewId: 'R-1' };
    const file = newFile();
    const tell = command('tell', `printf %s \${callbacks.reply.token} > ${file}`);
    const { runUlid } = await run(graph([tell, wait('hold'), wait('reply', { waitsFor: { references } })]), {
      taskKey: '7',
    });
    const input = (args) => service.pm('input', { runUlid, callbackToken: readFileSync(file, 'utf8'), ...args });
    expect(await input({ reviewId: 'R-1' })).toMatchObject(refusal('invalid_request', 'reviewId'));
    await post((await openWait({ runUlid }, 'hold')).callbackUrl);
    await openWait({ runUlid }, 'reply');
    const right = { sourceSessionUlid: 'S-7', reviewId: 'R-1', assignmentId: 'not named by the wait' };
    for (const name of ['sourceSessionUlid', 'reviewId'])
      expect(await input({ ...right, [name]: 'other' })).toMatchObject(refusal('invalid_request', name));
    expect(await input(right)).toMatchObject({ input: { accepted: true } });
  });

  test('an operator alone can override a wait, and is recorded', async () => {
    const { runUlid, url, result } = await parked();
    const override = { runUlid, stepKey: 'reply', outcome: 'done', reason: 'Seen by eye.', actorHandle: 'operator' };
    expect(await service.pm('override_wait', override)).toMatchObject(
      refusal('forbidden', 'Trusted operator identity'),
    );
    expect(await operator('override_wait', { ...override, reason: ' ' })).toMatchObject(
      refusal('invalid_request', 'blank'),
    );
    expect(await operator('override_wait', { ...override, payload: { text: 'x'.repeat(2 ** 20) } })).toMatchObject(
      refusal('too_large', '1 MiB'),
    );
    expect(await decide({ runUlid }, 'approved')).toMatchObject(refusal('wait_closed', '"reply" takes a callback'));
    expect(await operator('override_wait', { ...override, outcome: 'other' })).toMatchObject(
      refusal('invalid_request'),
    );
    expect(await operator('override_wait', override)).toMatchObject({ input: { outcome: 'done' } });
    expect((await result()).outcome).toBe('done');
    expect(await eventsOf({ runUlid }, 'wait_overridden')).toMatchObject([
      { payloadJson: { actor: 'operator', comment: 'Seen by eye.' } },
    ]);
    expect(await post(url, { id: 1 })).toMatchObject({ status: 409 });
    expect(await operator('override_wait', override)).toMatchObject(refusal('wait_closed'));
  });
});

describe.concurrent('the Temporal signal', () => {
  const query = async ({ runUlid }) => {
    const { code, stdout, stderr } = await service.temporal([
      'workflow',
      'query',
      '-w',
      runUlid,
      '--name',
      'status',
      '-o',
      'json',
    ]);
    expect(code, stderr).toBe(0);
    return JSON.parse(stdout).queryResult[0];
  };
  const rejections = (run, count) =>
    until(async () => {
      const events = await eventsOf(run, 'signal_rejected');
      return events.length === count && events.map(({ payloadJson }) => payloadJson.reason);
    });

  test('completes a wait after bad ones have changed nothing, and the status query follows', async () => {
    const waiting = await parked();
    await signal(waiting, undefined);
    await signal(waiting, 'done');
    await signal(waiting, { stepKey: 'elsewhere', outcome: 'done' });
    await signal(waiting, { stepKey: 'reply', outcome: 'maybe' });
    await signal(waiting, { stepKey: 'reply', outcome: 'done' }, 'finish');
    const reasons = [/one argument/, /one argument/, /no step "elsewhere"/, /one of done/, /only signal/];
    expect(await rejections(waiting, 5)).toEqual(reasons.map((reason) => expect.stringMatching(reason)));
    expect(await query(waiting)).toMatchObject({
      runUlid: waiting.runUlid,
      status: 'waiting',
      waitingOn: [{ stepKey: 'reply', kind: 'callback' }],
    });
    await signal(waiting, { stepKey: 'reply', outcome: 'done', payload: { id: 7 } });
    const input = { outcome: 'done', payload: { id: 7 } };
    expect(await waiting.result()).toEqual(input);
    expect(await query(waiting)).toMatchObject({ status: 'completed', outputJson: { input } });
  });

  test('is kept when it comes early, and never opens a human gate; nor does an input', async () => {
    const started = await run(graph([gate('approve'), wait('reply')], received));
    const { runUlid } = started;
    await signal(started, { stepKey: 'reply', outcome: 'done', payload: 'early' });
    await signal(started, { stepKey: 'approve', outcome: 'approved' });
    await signal(started, { waitId: 'approve', outcome: 'approved' });
    await rejections(started, 2);
    const { waitUlid, callbackToken } = await openWait(started);
    expect(callbackToken).toBeUndefined();
    const claim = { runUlid, waitUlid, stepKey: 'approve', outcome: 'approved', origin: 'user', callbackToken: 'x' };
    expect(await service.pm('input', claim)).toMatchObject(refusal('forbidden', 'human gate'));
    expect(await attemptsOf(started)).toEqual(['approve 1 waiting']);
    await decide(started, 'approved');
    expect(await settled(started)).toMatchObject({ status: 'completed', outputJson: { input: { payload: 'early' } } });
  });
});
