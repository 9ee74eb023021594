import { spawnSync } from 'node:child_process';
import { rmSync, writeFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { Client, Connection } from '@temporalio/client';
import { historyToJSON } from '@temporalio/common/proto-utils';
import { expect, vi } from 'vitest';
import { crewOf } from '../agents/crew.js';
import { patchedBuild } from '../guarantees/patched-build.js';
import type { Json } from '../support/mcp-client.js';
import { sendJson, startMockHttp } from '../support/mock-http.js';
import { mockMcpStdio } from '../support/mock-mcp.js';
import { MockModel } from '../support/mock-model.js';
import { isAlive } from '../support/processes.js';
import { until } from '../support/until.js';
import { Callers } from './callers.js';
import { type Deployment, deployments, signal, type Target } from './deployment.js';
import { Dice } from './dice.js';
import { Ledger } from './ledger.js';
import { workloadsOf } from './workloads.js';

export interface TrialOptions {
  seed: string;
  store: keyof typeof deployments;
  runs: number;
  kills: number;
  /** Runs a build whose journal forgets, to show that the audit notices. */
  withoutJournal?: boolean;
  /** Default: all of them. */
  workloads?: string[];
}

const maxUnderWay = 60;
/** How long the load may stand still before its runs count as stuck. */
const patienceMs = 75_000;
/** The last outlasts a lease. */
const freezesMs = [300, 1500, 5000, 11_000];

const forgetfulJournal = () =>
  patchedBuild(
    'store/journal.js',
    'const claim = {',
    "await tx.db.deleteFrom('effects').where((where) => where.and(id)).execute(); const claim = {",
  );

/** Runs a mixed load while parts of the deployment are killed and frozen, then audits it. */
export async function crashTrial(options: TrialOptions) {
  const [dice, ledger, startedAt] = [new Dice(options.seed), new Ledger(), Date.now()];
  const [thirdParty, model] = await Promise.all([startMockHttp(), new MockModel().start()]);
  model.script('Workflow objective', () => sleep(200, 'A draft.'));
  // The folder on its command line marks the server as this trial's.
  const mock = { ...mockMcpStdio(), args: [...mockMcpStdio().args, ledger.folder] };
  const shortHistories = '--dynamic-config-value limit.historyCount.suggestContinueAsNew=50';
  vi.stubEnv('HOLDFAST_TEMPORAL_ARGS', shortHistories);
  const deployment = await deployments[options.store]({
    config: { models: model.models, connections: { mock } },
    env: { HOLDFAST_TEMPORAL_ARGS: shortHistories, ...(options.withoutJournal && forgetfulJournal()) },
  });
  const connection = Connection.lazy({ address: deployment.members[0].record.temporal.address });
  const temporal = new Client({ connection });
  const stillOpen = () => temporal.workflow.list({ query: "ExecutionStatus = 'Running'" });
  const callers = new Callers(deployment.gateways, temporal, ledger);
  const marks = [ledger.folder, ...deployment.members.map(({ home }) => home)];
  const insistOn = (what: string, condition: () => unknown, timeoutMs = patienceMs) =>
    until(condition, timeoutMs).catch((error) => ledger.violations.push(`${what}: ${error.message}`));

  // Temporal has a process group of its own, and a frozen process ignores Ctrl-C.
  const abandon = () => {
    signal(
      deployment.targets.flatMap((target) => target.pids()),
      'SIGKILL',
    );
    process.kill(process.pid, 'SIGKILL');
  };
  process.once('SIGINT', abandon).once('SIGTERM', abandon);

  for (const path of ['/work', '/subscribe']) {
    thirdParty.routes[path] = async ({ path: url, headers, body }, response) => {
      const { run, wait, url: callbackUrl } = JSON.parse(body);
      ledger.noteRequest(run, headers['idempotency-key'] as string);
      if (callbackUrl) callers.callBack(`${run}:${wait}`, callbackUrl, dice.for(ledger.inputs.size));
      await sleep(Number(url.split('ms=')[1] ?? 0));
      sendJson(response, {});
    };
  }

  try {
    const faults = await applyLoad(
      options,
      dice,
      deployment,
      callers,
      ledger,
      workloadsOf(ledger.folder, thirdParty.url),
    );
    await Promise.all(callers.sending);
    const records = await readRecords(callers, ledger);
    ledger.audit(records);
    await insistOn(
      'open in Temporal',
      async () => {
        for await (const { workflowId } of stillOpen()) throw new Error(workflowId);
        return true;
      },
      30_000,
    );
    await insistOn('command left', () => processesWith(`${ledger.folder}/`).length === 0, 10_000);
    const logs = deployment.members.map(({ log }) => log).join('');
    const mismatch = logs.split('\n').find((line) => /nondeterminism/i.test(line));
    if (mismatch) ledger.violations.push(`nondeterminism: ${mismatch.slice(0, 1000)}`);
    if (process.env.CRASH_LOG) {
      const histories = await Array.fromAsync(stillOpen().intoHistories(), ({ history }) => historyToJSON(history));
      writeFileSync(process.env.CRASH_LOG, [logs, ...histories].join('\n'));
    }

    const attempts = [...records.values()].flatMap((record) => record.attempts);
    const figures = {
      ...options,
      faults,
      completed: ledger.entries.filter(({ status }) => status === 'completed').length,
      cancelled: ledger.entries.filter(({ status }) => status === 'cancelled').length,
      childRuns: records.size - ledger.entries.length,
      effects: [...ledger.executions().values()].reduce((sum, { started }) => sum + started, 0),
      interrupted: attempts.filter(
        ({ kind, errorJson }) => /command|http|tool/.test(kind) && errorJson?.category === 'interrupted',
      ).length,
      retries: ledger.entries.reduce((sum, { retries }) => sum + retries, 0),
      inputs: ledger.inputs.size,
      seconds: Math.round((Date.now() - startedAt) / 1000),
    };
    return { figures, violations: ledger.violations };
  } finally {
    callers.isOver = true;
    process.off('SIGINT', abandon).off('SIGTERM', abandon);
    await Promise.all([deployment.stop(), connection.close(), thirdParty.close(), model.stop()]);
    await insistOn('process left', () => marks.flatMap(processesWith).length === 0, 10_000);
    signal(marks.flatMap(processesWith), 'SIGKILL');
    rmSync(ledger.folder, { recursive: true, force: true });
  }
}

/** Each kill has a batch of new runs of its own, so that none falls on an idle deployment. */
async function applyLoad(
  { runs, kills, workloads: chosen }: TrialOptions,
  dice: Dice,
  { gateways, targets }: Deployment,
  callers: Callers,
  ledger: Ledger,
  definitions: Record<string, Json>,
) {
  for (const definitionJson of Object.values(definitions)) {
    expect((await gateways[0].pm('save_definition', { definitionJson })).error).toBeUndefined();
  }
  // Every client connects while its gateway is up.
  const [agent] = await Promise.all(gateways.map((gateway) => crewOf(gateway).agent()));
  const workloads = dice.for('workloads').deal(chosen ?? [...Object.keys(definitions), 'staged']);
  const [toKill, toFreeze] = [dice.for('kills').deal(targets), dice.for('freezes').deal(targets)];
  const faults: Record<string, number> = {};
  const count = (fault: string) => Object.assign(faults, { [fault]: (faults[fault] ?? 0) + 1 });
  let [begun, ended] = [0, 0];

  async function begin(index: number, workload: string) {
    const own = dice.for(`run ${index}`);
    await own.pause(800);
    await callers
      .see(workload, `run-${index}`, own, agent)
      .catch((error) => ledger.violations.push(`caller: ${error}`));
    ended++;
  }
  /** False if the load stood still first. */
  async function drainTo(limit: number): Promise<boolean> {
    while (begun - ended > limit) {
      const before = ended;
      if (!(await until(() => ended > before, patienceMs).catch(() => false))) return false;
    }
    return true;
  }

  for (let kill = 1; kill <= kills && (await drainTo(maxUnderWay)); kill++) {
    const acknowledged = ledger.entries.length;
    for (; begun < (runs * kill) / kills; begun++) void begin(begun, workloads.next().value);
    await until(() => ledger.entries.length > acknowledged || ledger.entries.length === begun, patienceMs);
    await dice.pause(1500);
    if (kill % 4 === 2) {
      const frozen = toFreeze.next().value;
      await freeze(frozen, freezesMs[((kill - 2) / 4) % freezesMs.length]);
      count(`${frozen.name} frozen`);
      await dice.pause(500);
    }
    const killed = toKill.next().value;
    const pids = await until(() => killed.pids().length > 0 && killed.pids());
    signal(pids, 'SIGKILL');
    await until(() => !pids.some(isAlive));
    await killed.revive();
    count(`${killed.name} killed`);
  }
  await drainTo(0);
  return faults;
}

async function freeze(target: Target, durationMs: number): Promise<void> {
  const pids = target.pids();
  signal(pids, 'SIGSTOP');
  await sleep(durationMs);
  signal(pids, 'SIGCONT');
}

/** Every run that the service has, as it tells a client. */
async function readRecords(callers: Callers, ledger: Ledger) {
  async function allOf(action: string, args: object, list: string, page: string, cursorName: string) {
    const items = [];
    let cursor: string | undefined;
    do {
      const reply = await callers.pm(action, { ...args, limit: 30, [cursorName]: cursor });
      items.push(...reply[list]);
      cursor = reply[page].nextCursor;
    } while (cursor);
    return items;
  }
  const records = new Map();
  for (const { runUlid, rootRunUlid, status, workflowKey } of await allOf('list_runs', {}, 'runs', 'page', 'cursor')) {
    const entry = ledger.entries.find(({ runId }) => runId === rootRunUlid);
    const attempts = await allOf(
      'get_run',
      { runUlid, includeSteps: true },
      'attempts',
      'attemptsPage',
      'attemptsCursor',
    );
    if (!entry) ledger.violations.push(`stray: nobody was told of ${runUlid}`);
    else records.set(runUlid, { entry, attempts });
    if (!['completed', 'cancelled', 'failed'].includes(status))
      ledger.violations.push(`stuck: ${runUlid} (${workflowKey}) is ${status}`);
  }
  return records;
}

/** The trial's own processes: their command lines name one of its temporary folders. */
function processesWith(folder: string): number[] {
  return spawnSync('pgrep', ['-f', folder], { encoding: 'utf8' }).stdout.split('\n').filter(Boolean).map(Number);
}
