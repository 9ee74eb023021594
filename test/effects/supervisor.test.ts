import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, mkdtempSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { reapSurvivors } from '../../dist/activities/processes/group-ledger.js';
import { Supervisor } from '../../dist/activities/processes/supervisor.js';
import { isGroupAlive, lineOf, until, workbench } from './workbench.js';

const { home } = workbench();
const STUBBORN = `(trap '' TERM; echo $$ $PPID > ids; sleep 25; touch marker) & wait`;

/** A folder for one test, with the spec of a shell command that runs there. */
function scene() {
  const cwd = mkdtempSync(join(home, 'scene-'));
  const shell = (script, extra = {}) => ({
    file: '/bin/sh',
    args: ['-c', script],
    cwd,
    env: { PATH: process.env.PATH },
    stdoutLimitBytes: 1e6,
    stderrLimitBytes: 1e6,
    ...extra,
  });
  const stateDir = join(cwd, 'state');
  return {
    cwd,
    stateDir,
    shell,
    async ids(file = 'ids') {
      const [group, parent] = (await lineOf(join(cwd, file))).split(' ').map(Number);
      return { group, parent };
    },
    recorded: (count) => until(() => existsSync(stateDir) && readdirSync(stateDir).length === count),
    supervisor() {
      const supervisor = new Supervisor(stateDir);
      onTestFinished(() => supervisor.close());
      return supervisor;
    },
    /** A worker in a process of its own, with one command and one long-lived child. */
    worker(script, afterStart = '') {
      const module = new URL('../../dist/activities/processes/supervisor.js', import.meta.url);
      const program = `const supervisor = new (await import('${module}')).Supervisor(${JSON.stringify(stateDir)});
        await supervisor.start(${JSON.stringify(shell(STUBBORN.replace('ids', 'child-ids')))});
        ${afterStart};
        await supervisor.run(${JSON.stringify(shell(script))});`;
      const worker = spawn(process.execPath, ['--input-type=module', '-e', program], {
        detached: true,
        stdio: 'ignore',
      });
      onTestFinished(() => void worker.kill('SIGKILL'));
      return worker;
    },
  };
}

test('an abort resolves only once a grandchild that ignores SIGTERM is gone', async () => {
  const { supervisor, shell, ids, recorded } = scene();
  const stop = new AbortController();
  const running = supervisor().run(shell(`echo so far; ${STUBBORN}`, { signal: stop.signal }));
  const { group } = await ids();
  expect(isGroupAlive(group)).toBe(true);
  stop.abort();
  expect(await running).toMatchObject({ stoppedBy: 'abort', stdout: { text: 'so far\n' } });
  expect(isGroupAlive(group)).toBe(false);
  await recorded(0);
});

test('a command may clean up on SIGTERM, but its exit 0 is not a success', async () => {
  const { supervisor, shell, ids } = scene();
  const stop = new AbortController();
  const script = `trap 'echo tidy; exit 0' TERM; sleep 25 & echo $$ > ids; wait`;
  const running = supervisor().run(shell(script, { signal: stop.signal }));
  await ids();
  stop.abort();
  expect(await running).toMatchObject({ exitCode: 0, stoppedBy: 'abort', stdout: { text: 'tidy\n' } });
});

test('what a command leaves in its group ends with it, and no output is lost', async () => {
  const { supervisor, shell, ids } = scene();
  const result = await supervisor().run(shell('sleep 60 & echo $$ > ids; yes | head -c 500000'));
  expect(result).toMatchObject({ exitCode: 0, stdout: { bytes: 500_000 } });
  expect(result.stoppedBy).toBeUndefined();
  expect(isGroupAlive((await ids()).group)).toBe(false);
});

test('a daemon that leaves the group lives on, and holding the pipes does not hang the step', async () => {
  const { supervisor, shell } = scene();
  const program = `const daemon = child_process.spawn('sleep', ['60'], { detached: true, stdio: 'inherit' });
    daemon.unref(); console.log(daemon.pid)`;
  const daemon = Number(
    (await supervisor().run(shell('', { file: process.execPath, args: ['-e', program] }))).stdout.text,
  );
  expect(daemon).toBeGreaterThan(1);
  expect(isGroupAlive(daemon)).toBe(true);
  process.kill(daemon);
});

test('a lease that runs out kills commands and coding agents but not shared servers, and nothing starts without one', async () => {
  const { supervisor, shell, ids, cwd } = scene();
  const leased = supervisor();
  const child = await leased.start(shell('cat'));
  const agent = await leased.start(shell('cat'), { isLeased: true });
  const running = leased.run(shell(STUBBORN));
  const { group } = await ids();
  leased.extendLease(Date.now() + 50);
  await expect(running).rejects.toMatchObject({ error: { category: 'interrupted' } });
  expect(isGroupAlive(group)).toBe(false);
  expect((await agent.ended).signal).toBe('SIGKILL');
  await expect(leased.run(shell('touch late'))).rejects.toThrow(/lease/);
  expect(existsSync(join(cwd, 'late'))).toBe(false);
  child.stdin.write('alive');
  expect(String(await once(child.stdout, 'data'))).toBe('alive');
  leased.extendLease(Date.now() + 60_000);
  expect((await leased.run(shell('true'))).exitCode).toBe(0);
});

test('an extended lease lets a command outlive the first deadline', async () => {
  const { supervisor, shell } = scene();
  const leased = supervisor();
  await leased.run(shell('true'));
  leased.extendLease(Date.now() + 1000);
  const running = leased.run(shell('sleep 1.2'));
  leased.extendLease(Date.now() + 60_000);
  expect((await running).exitCode).toBe(0);
});

test('when the supervisor is killed, the worker kills its commands and starts another', async () => {
  const { supervisor, shell, ids } = scene();
  const supervised = supervisor();
  await supervised.start(shell('echo $$ > child-ids; cat'));
  const running = supervised.run(shell(`read ready; ${STUBBORN}`, { stdin: '\n' }));
  const { group, parent } = await ids();
  process.kill(parent, 'SIGKILL');
  await expect(running).rejects.toMatchObject({ error: { category: 'interrupted' } });
  expect(isGroupAlive(group)).toBe(false);
  expect(isGroupAlive((await ids('child-ids')).group)).toBe(true);
  expect((await supervised.run(shell('echo again'))).stdout.text).toBe('again\n');
});

test("kill -9 of the worker's group ends its commands, its long-lived children and the supervisor", async () => {
  const { worker, ids } = scene();
  const { pid } = worker(STUBBORN);
  const { group, parent } = await ids();
  const groups = [group, parent, (await ids('child-ids')).group];
  expect(groups.every(isGroupAlive)).toBe(true);
  process.kill(-pid, 'SIGKILL');
  await until(() => !groups.some(isGroupAlive));
});

test('a worker that dies before its supervisor has loaded leaves nothing behind', async () => {
  const { worker, ids } = scene();
  worker('true', "process.kill(process.pid, 'SIGKILL')");
  const { group } = await ids('child-ids');
  await until(() => !isGroupAlive(group));
});

test.each([
  ['still runs', 'echo $$ $PPID > ids; exec env -i /bin/sleep 25'],
  ['has gone', 'echo $$ $PPID > ids; sleep 25 & wait'],
])(
  "after both are killed, the next start reaps a group whose leader %s, but never a live worker's",
  async (leader, script) => {
    const { worker, ids, stateDir, recorded } = scene();
    const doomed = worker(script);
    const { group, parent } = await ids();
    const groups = [group, (await ids('child-ids')).group];
    await recorded(2);
    await reapSurvivors(stateDir);
    expect(groups.every(isGroupAlive)).toBe(true);

    doomed.kill('SIGSTOP');
    process.kill(parent, 'SIGKILL');
    doomed.kill('SIGKILL');
    await once(doomed, 'exit');
    await until(() => !isGroupAlive(parent));
    if (leader === 'has gone') process.kill(group, 'SIGKILL');
    expect(groups.every(isGroupAlive)).toBe(true);
    await reapSurvivors(stateDir);
    expect(groups.some(isGroupAlive)).toBe(false);
    expect(readdirSync(stateDir)).toEqual([]);
  },
);

test('a recorded pid that now belongs to another process is left alone', async () => {
  const { supervisor, shell, stateDir } = scene();
  await supervisor().start(shell('cat'));
  const entry = JSON.parse(readFileSync(join(stateDir, readdirSync(stateDir)[0]), 'utf8'));
  const stranger = spawn('sleep', ['25'], { detached: true, stdio: 'ignore' });
  onTestFinished(() => void stranger.kill());
  const stale = { ...entry, owner: { ...entry.owner, birth: '0' }, leader: { pid: stranger.pid, birth: '0' } };
  writeFileSync(join(stateDir, 'stale.group'), JSON.stringify(stale));
  await reapSurvivors(stateDir);
  expect(existsSync(join(stateDir, 'stale.group'))).toBe(false);
  expect(isGroupAlive(stranger.pid)).toBe(true);
});

test('a program that cannot start is named', async () => {
  const { supervisor, shell } = scene();
  const missing = shell('', { file: './no-such-program' });
  await expect(supervisor().run(missing)).rejects.toThrow('Could not start ./no-such-program: it was not found.');
});
