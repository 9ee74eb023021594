import { gzipSync } from 'node:zlib';
import { afterAll, expect, test } from 'vitest';
import { httpEffect } from '../../dist/activities/effects/http.js';
import { sendJson, startMockHttp } from '../support/mock-http.js';
import { failure, until, workbench } from './workbench.js';

const bench = workbench();
const effect = httpEffect();
const [server, other] = await Promise.all([startMockHttp(), startMockHttp()]);
afterAll(() => Promise.all([server.close(), other.close()]));

const request = (args, context = {}) => bench.run(effect, { url: `${server.url}/echo`, ...args }, context);
function answeredWith(status, headers, body = '', args = {}) {
  server.routes['/given'] = (_, response) => response.writeHead(status, headers).end(body);
  return request({ url: `${server.url}/given`, ...args });
}

test('sends the query, JSON, credentials in the URL and an idempotency key', async () => {
  const { value } = await request({
    url: `${server.url.replace('//', '//me:p%40ss@')}/echo?a=%2F`,
    method: 'post',
    query: { q: 'x&y=é', n: [1, 2], none: null },
    headers: { 'X-Count': 3, 'X-None': null },
    json: false,
  });
  expect(value).toMatchObject({
    status: 200,
    body: { method: 'POST', path: '/echo?a=%2F&q=x%26y%3D%C3%A9&n=1&n=2', body: 'false' },
  });
  expect(value.body.headers).toMatchObject({
    'content-type': 'application/json',
    'idempotency-key': 'key-1',
    'x-count': '3',
    authorization: `Basic ${btoa('me:p@ss')}`,
  });
  expect(value.body.headers).not.toHaveProperty('x-none');
  expect((await request({ headers: { 'Idempotency-Key': 'mine' } })).value.body.headers['idempotency-key']).toBe(
    'mine',
  );
});

test.each([
  [{ 'content-type': 'application/problem+json' }, '\uFEFF{"a":1}', { a: 1 }],
  [{ 'content-type': 'application/json' }, '', null],
  [{ 'content-type': 'application/json', 'content-encoding': 'gzip' }, gzipSync('[1]'), [1]],
  [{ 'content-type': 'text/plain' }, '{"a":1}', '{"a":1}'],
  [{ 'content-type': 'text/plain; charset="ISO-8859-1"' }, Buffer.from('café', 'latin1'), 'café'],
  [{ 'content-type': 'text/plain; charset=shift_jis' }, Buffer.from([0x82, 0xa0]), 'あ'],
  [{ 'content-type': 'image/png' }, Buffer.from([0x89, 0x50]), 'iVA='],
  [{}, 'é', 'é'],
])('reads a body with %j', async (headers, body, expected) => {
  expect((await answeredWith(200, headers, body)).value.body).toEqual(expected);
});

test('a failure keeps the response and honours Retry-After', async () => {
  server.routes['/busy'] = (_, response) => sendJson(response, { why: 'busy' }, 429, { 'retry-after': '7' });
  expect(await request({ url: `${server.url}/busy` })).toMatchObject({
    ...failure('http_error', /answered 429: .*busy/, { retryAfterMs: 7000 }),
    value: { status: 429, body: { why: 'busy' } },
  });
  const { error } = await answeredWith(503, { 'retry-after': new Date(Date.now() + 3_600_000).toUTCString() });
  expect(Math.round(error.retryAfterMs / 600_000)).toBe(6);
  expect(await answeredWith(200, { 'content-type': 'application/json' }, '{"a":')).toMatchObject(
    failure('invalid_output', /not JSON/),
  );
});

test('a response past the limit fails, compressed or not', async () => {
  const large = Buffer.alloc(9 * 1024 * 1024);
  expect(await answeredWith(200, {}, large)).toMatchObject(failure('output_too_large', /8 MiB/));
  expect(await answeredWith(200, { 'content-encoding': 'gzip' }, gzipSync(large))).toMatchObject(
    failure('output_too_large', /8 MiB/),
  );
});

test.each([
  [{ headers: { A: 'x\r\nB: y' } }, /"headers.A".*line break/],
  [{ headers: { 'A: b': 'x' } }, /not a header name/],
  [{ headers: { 'Transfer-Encoding': 'chunked' } }, /"headers"/],
  [{ method: 'GET /other' }, /"method"/],
  [{ url: 'example' }, /"url"/],
  [{ json: {}, body: '' }, /not both/],
])('refuses %j before sending', async (args, message) => {
  const before = server.requests.length;
  expect(await request(args)).toMatchObject(failure('invalid_arguments', message, { retry: 'manual' }));
  expect(server.requests).toHaveLength(before);
});

test('a redirect keeps headers and body only within the origin', async () => {
  const post = { method: 'POST', body: 'private', headers: { 'X-Api-Key': 'k' } };
  for (const status of [301, 307]) {
    const { value } = await answeredWith(status, { location: '/echo' }, '', post);
    expect(value.body).toMatchObject({ method: 'POST', body: 'private', headers: { 'x-api-key': 'k' } });
  }
  for (const status of [301, 302, 307, 308]) {
    const result = await answeredWith(status, { location: `${other.url}/given` }, '', post);
    expect(result).toMatchObject(failure('http_error', /another origin/));
  }
  expect(other.requests).toEqual([]);
  const { body } = (await answeredWith(303, { location: `${other.url}/result` }, '', post)).value;
  expect(body).toMatchObject({ method: 'GET', body: '' });
  expect(Object.keys(body.headers).sort()).toEqual(['connection', 'host', 'user-agent']);
  expect(await answeredWith(302, { location: '/given' })).toMatchObject(failure('http_error', /more than 10/));
});

test('a network error names its cause, and not the path', async () => {
  const closed = await startMockHttp();
  await closed.close();
  expect(await request({ url: `${closed.url}/secret` })).toMatchObject(
    failure('network_error', /:\d+ failed: the connection was refused \(ECONNREFUSED\)\.$/),
  );
  server.routes['/drop'] = (_, response) => response.destroy();
  expect(await request({ url: `${server.url}/drop` })).toMatchObject(failure('network_error', /may have received/));
});

test('an abort closes the connection', async () => {
  const stop = new AbortController();
  let isClosed = false;
  server.routes['/hang'] = (_, response) => {
    response.on('close', () => {
      isClosed = true;
    });
    stop.abort();
  };
  expect((await request({ url: `${server.url}/hang` }, { signal: stop.signal })).status).toBe('failed');
  await until(() => isClosed);
});

test('only idempotent methods are repeat-safe', () => {
  const methods = [undefined, 'head', 'PUT', 'DELETE', 'POST', 'PATCH'];
  expect(methods.map((method) => effect.isRepeatSafe({ method }))).toEqual([true, true, true, true, false, false]);
});
