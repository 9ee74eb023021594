import { execFileSync } from 'node:child_process';
import { symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { openStore } from '../../src/store/open.js';
import { useService } from '../support/service.js';
import { command, fixturesOf, gate, graph, pipeline, unique } from './fixtures.js';

const service = useService();
const { must, read, reaches, save, start, token, link } = fixturesOf(service);

type Fields = Record<string, string>;

function send(path: string, headers: Fields = {}, fields?: Fields) {
  const form = fields && { method: 'POST', body: new URLSearchParams(fields) };
  return fetch(`${service.url}/console/${path}`, { redirect: 'manual', headers, ...form });
}

const codeOf = (url: string) => new URL(url).searchParams.get('code');

async function session(credential: Fields = { token: service.tokens.operator }) {
  const [setCookie] = (await send('sign-in', {}, credential)).headers.getSetCookie();
  const cookie = setCookie.split(';')[0];
  const get = (path: string) => send(path, { cookie });
  const html = async (path: string) => (await get(path)).text();
  const [, formToken] = /name="formToken" value="(\w+)"/.exec(await html('catalog'));
  const post = (path: string, fields: Fields = {}, headers: Fields = {}) =>
    send(path, { cookie, ...headers }, { formToken, ...fields });
  return { setCookie, cookie, formToken, get, html, post };
}

async function expirePasses(name: string) {
  const { store } = await openStore({
    home: service.home,
    databaseUrl: service.env.HOLDFAST_DATABASE_URL,
    onError() {},
  });
  const expiresAt = Date.now() - 1;
  await store.write((tx) => tx.db.updateTable('consolePasses').set({ expiresAt }).where('name', '=', name).execute());
  await store.close();
}

describe('signing in', () => {
  test('a link survives previews, and then works once', async () => {
    const url = await link();
    for (const method of ['HEAD', 'GET', 'GET']) {
      const preview = await fetch(url, { method });
      expect([preview.status, preview.headers.getSetCookie()]).toEqual([200, []]);
    }
    const uses = await Promise.all([1, 2, 3].map(() => send('sign-in', {}, { code: codeOf(url) })));
    expect(uses.map(({ status }) => status).sort()).toEqual([303, 401, 401]);
    expect(await (await fetch(url)).text()).toContain('has been used or has expired');
  });

  test('a link is no session, and a session is no link or token', async () => {
    expect((await send('runs', { cookie: `holdfast_session=${codeOf(await link())}` })).status).toBe(303);
    const secret = (await session()).cookie.split('=')[1];
    for (const fields of [{ code: secret }, { token: secret }, {}])
      expect((await send('sign-in', {}, fields)).status).toBe(401);
  });

  test('the cookie is HttpOnly and SameSite, pages have a strict policy, and signing out ends the session', async () => {
    const { setCookie, get, post } = await session({ token: ` ${await token('view')}\r\n` });
    expect(setCookie).toMatch(/; Path=\/console; HttpOnly; SameSite=Lax$/);
    for (const path of ['', 'sign-in', 'runs/none', 'nowhere']) {
      const { headers } = await get(path);
      expect(headers.get('content-security-policy')).toMatch(
        /^default-src 'none'; script-src 'self'; style-src 'self';/,
      );
      expect(headers.get('cache-control')).toBe('no-store');
    }
    await post('sign-out');
    expect((await get('runs')).headers.get('location')).toBe('/console/sign-in?next=runs');
  });

  test.each(['expiry', 'revocation'])('links and sessions end with %s', async (cause) => {
    const name = unique('ada');
    const own = await token('operator', name);
    const [{ get }, code] = [await session({ code: codeOf(await link(own)) }), codeOf(await link(own))];
    expect((await get('runs')).status).toBe(200);
    if (cause === 'expiry') await expirePasses(name);
    else await must(service.api('admin', { action: 'revoke_token', name })).then(() => token('operator', name));
    expect((await get('runs')).status).toBe(303);
    expect((await send('sign-in', {}, { code })).status).toBe(401);
  });

  test.each([
    ['runs/01ABC?step=a', '/console/runs/01ABC?step=a'],
    ['//elsewhere.example', '/console/'],
    ['https://elsewhere.example', '/console/'],
    ['../metrics', '/console/'],
    ['runs?a=\r\nb', '/console/'],
  ])('asked for %j, one lands on %s', async (next, location) => {
    const reply = await send('sign-in', {}, { token: service.tokens.operator, next });
    expect(reply.headers.get('location')).toBe(location);
  });

  test('a command inside a run gets no operator link', async () => {
    const { stdout } = await service.cli(['console', '--json'], { env: { HOLDFAST_RUN_ID: 'any' } });
    const { html } = await session({ code: codeOf(JSON.parse(stdout).url) });
    expect(await html('')).toContain('local (full)');
  });
});

describe('changes', () => {
  test("need the session's own form token and origin", async () => {
    const runId = await start(pipeline([{ approve: 'Go?' }]), 'waiting');
    const decision = { outcome: 'approved', waitUlid: (await read(runId)).waits[0].waitUlid };
    const [mine, other, path] = [await session(), await session(), `runs/${runId}/decide`];
    const refused = await Promise.all([
      send(path, { cookie: mine.cookie }, decision),
      mine.post(path, { ...decision, formToken: other.formToken }),
      mine.post(path, decision, { origin: 'https://elsewhere.example' }),
      send('sign-in', { origin: 'https://elsewhere.example' }, { token: service.tokens.operator }),
    ]);
    expect(refused.map(({ status }) => status)).toEqual([403, 403, 403, 403]);
    expect((await mine.post(path, { ...decision, comment: 'x'.repeat(3_000_000) })).status).toBe(413);
    expect((await read(runId)).acceptedInputs).toEqual([]);
    expect((await mine.post(path, decision)).status).toBe(303);
    await reaches(runId, 'completed');
  });

  test('follow the access level, and nothing is served without a session', async () => {
    const levels = ['view', 'use', 'full', 'operator'];
    const needs = {
      'runs/none/retry': 'use',
      'runs/none/cancel': 'use',
      'runs/none/rerun': 'use',
      'runs/none/repeat': 'use',
      'runs/none/stop': 'use',
      'runs/none/delete': 'full',
      'runs/none/decide': 'operator',
      'runs/none/override': 'operator',
      'catalog/lifecycle': 'operator',
    };
    const runId = await start(pipeline([{ parallel: [{ wait: {} }, { approve: 'Go?' }] }]), 'waiting');
    for (const [rank, level] of levels.entries()) {
      const { post, html } = await session({ token: await token(level) });
      for (const [path, needed] of Object.entries(needs))
        expect((await post(path)).status === 403, `${level} ${path}`).toBe(rank < levels.indexOf(needed));
      const page = await html(`runs/${runId}`);
      const offered = ['Go?', 'hfcb_', 'Cancel run', 'Approve', 'Override'].map((text) => page.includes(text));
      expect(offered).toEqual([true, rank >= 1, rank >= 1, rank === 3, rank === 3]);
    }
    for (const path of Object.keys(needs)) expect((await send(path, {}, {})).status).toBe(401);
    for (const path of ['', 'runs', 'catalog', ...['', '/values', '/attempts/2'].map((end) => `runs/${runId}${end}`)])
      expect((await send(path)).status).toBe(303);
  });

  test('a decision counts only for the opening that was shown', async () => {
    const runId = await start(pipeline([{ approve: 'Go?' }]), 'waiting');
    const { post } = await session();
    const [{ waitUlid }] = (await read(runId)).waits;
    await post(`runs/${runId}/decide`, { waitUlid, outcome: 'rejected' });
    await reaches(runId, 'failed');
    await post(`runs/${runId}/retry`, { expectedAttempt: '1' });
    await reaches(runId, 'waiting');
    for (const shown of [{ waitUlid }, {}])
      expect((await post(`runs/${runId}/decide`, { ...shown, outcome: 'approved' })).status).toBe(400);
    expect((await read(runId)).acceptedInputs).toMatchObject([{ outcome: 'rejected' }]);
  });

  test('a rerun form that is sent twice starts one run', async () => {
    const runId = await start(pipeline([{ set: 1 }]), 'completed');
    const { post, html } = await session();
    const [, requestId] = /name="requestId" value="(.+?)"/.exec(await html(`runs/${runId}/rerun`));
    const replies = await Promise.all([1, 2].map(() => post(`runs/${runId}/rerun`, { requestId })));
    const [first, second] = replies.map(({ headers }) => headers.get('location'));
    expect(first).toMatch(/^\/console\/runs\/\w{26}$/);
    expect(second).toBe(first);
  });
});

describe('pages', () => {
  async function previewOf(paths: string[]) {
    const documents = paths.map((path, index) => ({ key: `d${index}`, label: 'Document', path }));
    return `runs/${await start(graph([gate({ prompt: 'Read these.', preview: { documents } })]), 'waiting')}`;
  }

  test("previews stay inside the run's directory", async () => {
    const outside = join(service.home, 'outside.txt');
    writeFileSync(outside, 'PRIVATE');
    symlinkSync(outside, join(service.work, 'link.txt'));
    symlinkSync(service.home, join(service.work, 'up'));
    const paths = ['../outside.txt', outside, 'link.txt', 'up/outside.txt', '../absent.txt'];
    const page = await (await session()).html(await previewOf(paths));
    expect(page).not.toContain('PRIVATE');
    expect(page.match(/leads out of the working directory/g)).toHaveLength(5);
  });

  test('previews are bounded, say what cannot be shown, and are for operators', async () => {
    writeFileSync(join(service.work, '..notes.md'), '\ufeffGrüße\r\n');
    writeFileSync(join(service.work, 'large.txt'), `${'€'.repeat(400_000)}THE END`);
    writeFileSync(join(service.work, 'image.bin'), Buffer.from([137, 80, 0, 1]));
    execFileSync('mkfifo', [join(service.work, 'pipe')]);
    const path = await previewOf(['..notes.md', 'large.txt', 'image.bin', 'pipe', 'absent.txt']);
    const page = await (await session()).html(path);
    for (const text of [
      '\nGrüße',
      'first 131,072 of 1,200,007 bytes',
      'not text',
      'not a regular file',
      'no such file',
    ])
      expect(page).toContain(text);
    expect(page).not.toMatch(/THE END|\ufffd/);
    expect(await (await session({ token: await token('full') })).html(path)).not.toContain('Grüße');
  });

  test('the run list is filtered and paged', async () => {
    const { workflowKey } = await save(
      pipeline([{ if: 'params.bad', fail: 'Out of ink.' }], { params: { bad: { type: 'boolean' } } }),
    );
    const started: string[] = [];
    for (let index = 0; index < 52; index++)
      started.push((await must(service.pm('start', { workflowKey, inputs: { bad: index === 7 } }))).run.runUlid);
    await reaches(started[7], 'failed');
    const { html, get } = await session();
    const idsIn = (page: string) => [...page.matchAll(/<tr id="run-(\w+)"/g)].map(([, id]) => id);
    const first = await html(`runs?query=${workflowKey}&status=&since=1h`);
    const [, next] = /href="([^"]+)">Next page/.exec(first);
    expect([...idsIn(first), ...idsIn(await html(next.replaceAll('&amp;', '&')))]).toEqual(started.toReversed());
    const failed = await html(`runs?workflowKey=${workflowKey}&status=failed`);
    expect(idsIn(failed)).toEqual([started[7]]);
    expect(failed).toContain('Out of ink.');
    expect((await get('runs?status=odd')).status).toBe(400);
  });

  test('a large value is cut with a link to all of it, and a page at rest is not sent again', async () => {
    const runId = await start(pipeline([{ set: `${'x'.repeat(50_000)}THE END` }]), 'completed');
    const { get, html, cookie } = await session();
    const reply = await get(`runs/${runId}`);
    const page = await reply.text();
    expect(page).not.toContain('THE END');
    const links = [...page.matchAll(/href="([^"]+)">Read all of it/g)];
    expect(links).toHaveLength(2);
    for (const [, whole] of links) expect(await html(whole)).toContain('THE END');
    expect((await send(`runs/${runId}`, { cookie, 'if-none-match': reply.headers.get('etag') })).status).toBe(304);
  });

  test('a graph of 2,000 steps with long needs is drawn whole', async () => {
    const steps = Array.from({ length: 1999 }, (_, index) =>
      command(`s${index}`, 'true', { needs: ['ask', ...(index > 2 ? [`s${index - 3}`] : [])] }),
    );
    const page = await (await session()).html(
      `runs/${await start(graph([gate({ prompt: 'Go?' }), ...steps]), 'waiting')}`,
    );
    expect(page.match(/<a class="step /g)).toHaveLength(2000);
    expect(page).not.toContain('NaN');
  });

  test('10,000 items make a small page, on which the one that failed can be found', async () => {
    const each = { each: 'params.items', max_failures: 1, steps: [{ id: 'share', set: '${{ 10 / (item - 17) }}' }] };
    const inputs = { items: Array.from({ length: 10_000 }, (_, index) => index) };
    const definition = pipeline([each], { params: { items: { type: 'list<integer>' } } });
    const runId = await start(definition, 'completed', { inputs, waitSeconds: 50 });
    const page = await (await session()).html(`runs/${runId}?step=share`);
    expect(page).toContain('1 failed · 9,999 done');
    expect(page).toContain('[17].share');
    expect(page.length).toBeLessThan(100_000);
  });
});
