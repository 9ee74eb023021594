// The entry point of the supervisor. It loads no package, because the cost of a spawn grows with the spawner's memory.
import { setImmediate as nextTurn } from 'node:timers/promises';
import { reapSurvivors } from './group-ledger.js';
import { OutputRelay } from './output-relay.js';
import { killGroup } from './process-group.js';
import type { Order, Report } from './protocol.js';
import { SupervisedCommand } from './supervised-command.js';

const LONGEST_TIMER_MS = 2 ** 31 - 1;

const stateDir = process.argv[2] as string;
const commands = new Map<number, SupervisedCommand>();
/** By group: whether it ends with the lease. */
const adopted = new Map<number, boolean>();
let leaseUntil: number | undefined;
let leaseTimer: NodeJS.Timeout | undefined;

function report(message: Report): void {
  // A failed send means that the worker has died, which `disconnect` deals with.
  process.send?.(message, () => {});
}

const leasedGroups = () => [...adopted.keys()].filter((group) => adopted.get(group));

function killLeased(): void {
  for (const command of commands.values()) command.kill();
  for (const group of leasedGroups()) void killGroup(group);
}

function watchLease(): void {
  if (leaseTimer || leaseUntil === undefined || commands.size + leasedGroups().length === 0) return;
  const check = async () => {
    // An extension may be waiting unread.
    await nextTurn();
    leaseTimer = undefined;
    if (Date.now() >= (leaseUntil ?? 0)) killLeased();
    else watchLease();
  };
  leaseTimer = setTimeout(check, Math.min(leaseUntil - Date.now(), LONGEST_TIMER_MS));
}

async function run({ id, command, streams }: Extract<Order, { type: 'run' }>): Promise<void> {
  if (!process.connected) return;
  if (leaseUntil !== undefined && Date.now() >= leaseUntil) return report({ type: 'unstarted', id, code: 'lease' });
  const supervised = new SupervisedCommand(stateDir, command, streams ? new OutputRelay(id, report) : undefined);
  commands.set(id, supervised);
  try {
    report({ type: 'ended', id, result: await supervised.result });
  } catch (error) {
    report({ type: 'unstarted', id, code: (error as NodeJS.ErrnoException).code ?? String(error) });
  }
  commands.delete(id);
}

process.on('message', (order: Order) => {
  if ('leaseUntil' in order) leaseUntil = order.leaseUntil;
  if (order.type === 'run') void run(order);
  else if (order.type === 'abort') commands.get(order.id)?.stop('abort');
  else if (order.type === 'adopt') adopted.set(order.group, order.isLeased);
  else if (order.type === 'release') adopted.delete(order.group);
  watchLease();
});

async function shutDown(): Promise<void> {
  killLeased();
  await Promise.allSettled([
    ...[...adopted.keys()].map(killGroup),
    ...[...commands.values()].map(({ result }) => result),
  ]);
  await nextTurn();
  // Finds the children whose `adopt` never arrived.
  await reapSurvivors(stateDir);
  process.exit();
}

// The worker may have died while this file was loading.
if (process.connected) process.on('disconnect', shutDown);
else void shutDown();
