import { expect, test } from 'vitest';
import { useCluster } from '../support/cluster.js';
import { fixturesOf } from './fixtures.js';

const cluster = useCluster({ workers: 0, env: { HOLDFAST_PUBLIC_URL: 'https://ops.example/holdfast' } });

test("one gateway's link and session hold on another, under the public URL's path", async () => {
  const [first, second] = cluster.gateways;
  const link = new URL(await fixturesOf(first).link());
  expect(link.origin + link.pathname).toBe('https://ops.example/holdfast/console/sign-in');

  const signIn = { method: 'POST', body: link.searchParams, redirect: 'manual' } as const;
  const { headers } = await fetch(`${second.url}/console/sign-in`, signIn);
  const [cookie, ...attributes] = headers.getSetCookie()[0].split('; ');
  expect(headers.get('location')).toBe('/holdfast/console/');
  expect(attributes).toEqual(expect.arrayContaining(['Path=/holdfast/console', 'Secure']));
  expect((await fetch(`${first.url}/console/sign-in`, signIn)).status).toBe(401);

  const inbox = await fetch(`${first.url}/console`, { headers: { cookie }, redirect: 'manual' });
  expect(await inbox.text()).toMatch(/<base href="\/holdfast\/console\/".*Nothing to decide/s);
});
