import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { chownSync, existsSync, mkdtempSync, readdirSync, realpathSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import pg from 'pg';
import which from 'which';
import { freePort } from '../../src/host/ports.js';
import { childPids } from './processes.js';
import { until } from './until.js';

export interface Postgres {
  url: string;
  /** The server and its backends, each of which has a process group of its own. */
  pids(): number[];
  /** Waits for a server that was killed to be gone, and starts it again on the same data and port. */
  revive(): Promise<void>;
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
  const launch = () => {
    const child = spawn(join(programs, 'postgres'), args, { ...options, stdio: 'ignore' });
    return { child, exited: once(child, 'exit') };
  };
  let server = launch();
  const stop = async () => {
    server.child.kill('SIGQUIT');
    await server.exited;
    rmSync(data, { recursive: true, force: true });
  };
  const url = `postgres://holdfast@127.0.0.1:${port}/postgres`;
  const answers = async () => {
    const client = new pg.Client(url);
    await client.connect();
    await client.end();
    return true;
  };
  const revive = async () => {
    await server.exited;
    await until(() => {
      // It refuses to start while a backend of the killed server is left.
      if (server.child.exitCode !== null || server.child.signalCode !== null) server = launch();
      return answers();
    });
  };
  await until(answers).catch(async (error) => {
    await stop();
    throw error;
  });
  const pids = () => [server.child.pid as number, ...childPids(server.child.pid as number)];
  return { url, pids, revive, stop };
}
