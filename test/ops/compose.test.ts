import { existsSync, readFileSync } from 'node:fs';
import { dirname } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { parse } from 'yaml';
import { parseConfig } from '../../src/host/config-file.js';
import { temporalBinary } from '../../src/host/temporal-binary.js';
import { dynamicConfig } from '../../src/host/temporal-process.js';
import type { Json } from '../support/mcp-client.js';
import { start, temporalCli } from '../support/processes.js';
import { startTemporal } from '../support/temporal.js';

const read = (path: string) => readFileSync(path, 'utf8');
const compose = parse(read('docker-compose.yml'), { merge: true });
const all = (key: string): string[] => Object.values<Json>(compose.services).flatMap((service) => service[key] ?? []);

test('ports are published on loopback alone, and PostgreSQL not at all', () => {
  expect(all('ports').map((port) => port.split(':')[0])).toEqual(['127.0.0.1', '127.0.0.1', '127.0.0.1']);
  expect(compose.services.postgres.ports).toBeUndefined();
});

test('each mount is a named volume or a folder of the repository', () => {
  const sources = all('volumes').map((mount) => mount.split(':')[0]);
  expect(sources.filter((source) => !(source in compose.volumes) && !existsSync(source))).toEqual([]);
  expect(parseConfig(read('deploy/holdfast/config.yaml'), '/home/config.yaml').workflowFolders).toContain(
    '/etc/holdfast/workflows',
  );
});

test("Temporal gets the embedded server's settings", () => {
  const expected = Object.entries(dynamicConfig).map(([key, value]) => [key, [{ value }]]);
  expect(parse(read('deploy/temporal/dynamic-config.yaml'))).toEqual(Object.fromEntries(expected));
});

test('the namespace job can be run again', async () => {
  const { address, stop } = await startTemporal();
  onTestFinished(stop);
  const PATH = `${dirname(await temporalBinary(() => {}))}:${process.env.PATH}`;
  const env = { PATH, TEMPORAL_ADDRESS: address, TEMPORAL_NAMESPACE: 'team' };
  for (const _ of [1, 2]) expect((await start('sh', ['deploy/temporal/namespace.sh'], { env }).done).code).toBe(0);
  const { stdout } = await temporalCli(['operator', 'namespace', 'describe', '-n', 'team', '--address', address]);
  expect(stdout).toContain('2160h');
});
