import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { chownSync, existsSync, mkdtempSync, readdirSync, realpathSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import pg from 'pg';
import which from 'which';
import { freePort } from '../../src/host/ports.js';
import { until } from './until.js';

export interface Postgres {
  url: string;
  stop(): Promise<void>;
}

function findPrograms(): string | undefined {
  const initdb = which.sync('initdb', { nothrow: true });
  if (initdb) return dirname(realpathSync(initdb));
  // Debian keeps the server's programs off PATH.
  const debian = '/usr/lib/postgresql';
  const folders = existsSync(debian) ? readdirSync(debian).map((version) => join(debian, version, 'bin')) : [];
  return folders.findLast((folder) => existsSync(join(folder, 'initdb')));
}

const programs = findPrograms();

/** For `describe.skipIf(!hasPostgres)`. Under CI it is always true, so a missing server fails there and is not skipped. */
export const hasPostgres = programs !== undefined || Boolean(process.env.CI);

/** PostgreSQL refuses to run as root. */
function unprivilegedUser() {
  if (process.getuid?.() !== 0) return undefined;
  const id = (flag: string) => Number(execFileSync('id', [flag, 'nobody'], { encoding: 'utf8' }));
  return { uid: id('-u'), gid: id('-g') };
}

/** A real server of its own, on loopback, with an empty database. */
export async function startPostgres(): Promise<Postgres> {
  if (!programs) throw new Error('This test needs PostgreSQL: install it, and put initdb on PATH.');
  const data = mkdtempSync(join(tmpdir(), 'holdfast-postgres-'));
  const user = unprivilegedUser();
  if (user) chownSync(data, user.uid, user.gid);
  const options = { ...user, cwd: data };
  const setUp = ['-D', data, '-U', 'holdfast', '--auth=trust', '--encoding=UTF8', '--locale=C', '--no-sync'];
  execFileSync(join(programs, 'initdb'), setUp, { ...options, stdio: 'pipe' });

  const port = await freePort();
  const args = ['-D', data, '-h', '127.0.0.1', '-p', `${port}`, '-k', ''];
  const server = spawn(join(programs, 'postgres'), args, { ...options, stdio: 'ignore' });
  const exited = once(server, 'exit');
  const stop = async () => {
    server.kill('SIGQUIT');
    await exited;
    rmSync(data, { recursive: true, force: true });
  };
  const url = `postgres://holdfast@127.0.0.1:${port}/postgres`;
  await until(async () => {
    const client = new pg.Client(url);
    await client.connect();
    await client.end();
    return true;
  }).catch(async (error) => {
    await stop();
    throw error;
  });
  return { url, stop };
}
