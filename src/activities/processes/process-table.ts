import { spawnSync } from 'node:child_process';
import { readdirSync, readFileSync } from 'node:fs';

/** Tells a process from a later one with the same pid. */
export interface Identity {
  pid: number;
  birth: string;
}

interface ProcessTable {
  /** Of a process that has only just started. */
  identify(pid: number): Identity;
  isRunning(identity: Identity): boolean;
  /** Leaves out zombies, which stay for good in a container whose first process reaps nothing. */
  membersOf(group: number): number[];
  environmentOf(pid: number): string;
}

function readProc(path: string): string {
  try {
    return readFileSync(`/proc/${path}`, 'latin1');
  } catch {
    return '';
  }
}

function linuxTable(): ProcessTable {
  const boot = readProc('sys/kernel/random/boot_id').trim();
  const statOf = (pid: number) => {
    const line = readProc(`${pid}/stat`);
    const fields = line.slice(line.lastIndexOf(')') + 2).split(' ');
    return { isLive: line !== '' && fields[0] !== 'Z', group: Number(fields[2]), birth: `${boot}:${fields[19]}` };
  };
  return {
    identify: (pid) => ({ pid, birth: statOf(pid).birth }),
    isRunning({ pid, birth }) {
      const stat = statOf(pid);
      return stat.isLive && stat.birth === birth;
    },
    membersOf: (group) =>
      readdirSync('/proc')
        .map(Number)
        .filter(Number.isInteger)
        .filter((pid) => {
          const stat = statOf(pid);
          return stat.isLive && stat.group === group;
        }),
    environmentOf: (pid) => readProc(`${pid}/environ`),
  };
}

function macTable(): ProcessTable {
  const ps = (...args: string[]) => spawnSync('/bin/ps', args, { encoding: 'utf8', env: { TZ: 'UTC' } }).stdout.trim();
  // Running `ps` for every command would be slow, so a birth is the clock's time, and `ps` gives whole seconds.
  const birthToleranceMs = 2000;
  return {
    identify: (pid) => ({ pid, birth: String(Date.now() - (pid === process.pid ? process.uptime() * 1000 : 0)) }),
    isRunning({ pid, birth }) {
      const [state = 'Z', ...started] = ps('-o', 'state=,lstart=', '-p', String(pid)).split(/\s+/);
      const differenceMs = Math.abs(Date.parse(`${started.join(' ')} UTC`) - Number(birth));
      return !state.startsWith('Z') && differenceMs < birthToleranceMs;
    },
    membersOf: (group) =>
      ps('-A', '-o', 'pid=,pgid=,state=')
        .split('\n')
        .map((line) => line.trim().split(/\s+/))
        .filter(([, pgid, state]) => Number(pgid) === group && !state?.startsWith('Z'))
        .map(([pid]) => Number(pid)),
    environmentOf: (pid) => ps('-Eww', '-o', 'command=', '-p', String(pid)),
  };
}

export const processTable = process.platform === 'linux' ? linuxTable() : macTable();
