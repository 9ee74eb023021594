import { type ChildProcess, fork } from 'node:child_process';
import { once } from 'node:events';
import type { Readable, Writable } from 'node:stream';
import { StepFailure } from '../../interpreter/failure.js';
import { CUT_AFTER, CUT_BEFORE } from '../redaction.js';
import { drain } from './drain.js';
import { reapSurvivors, spawnRecorded } from './group-ledger.js';
import { launchFailure } from './launch.js';
import { LineLog } from './line-log.js';
import { terminateGroup } from './process-group.js';
import type { Command, Launch, Order, ProcessResult, Report } from './protocol.js';

const RESTART_DELAY_MS = 200;

interface ProcessSpec extends Command {
  signal?: AbortSignal;
  /** Gets the output of a command that runs for more than a moment, in pieces that can each be redacted alone. */
  log?(text: string): void;
}

/** A long-lived child that the worker talks to. It dies with the worker. */
export interface DuplexChild {
  stdin: Writable;
  stdout: Readable;
  stderr: Readable;
  /** Settles when its whole group is gone. */
  ended: Promise<Pick<ProcessResult, 'exitCode' | 'signal'>>;
  stop(): Promise<void>;
}

type LastReport = Extract<Report, { type: 'ended' | 'unstarted' }>;

interface Helper {
  process: ChildProcess;
  /** `settle` gets nothing when the helper died first. */
  running: Map<number, { log: LineLog | undefined; settle(report?: LastReport): void }>;
  gone: Promise<void>;
}

/** Runs processes so that none outlives its step or the worker. A small helper process does the spawning. */
export class Supervisor {
  #helper: Helper | undefined;
  readonly #children = new Map<number, DuplexChild & { isLeased: boolean }>();
  #lastId = 0;
  #leaseUntil: number | undefined;
  #isClosed = false;

  constructor(private readonly stateDir: string) {
    this.#liveHelper();
  }

  /**
   * Resolves once the command's whole group is gone, also after an abort. Throws a `StepFailure`: `interrupted` when
   * the command was cut short, any other category when it never started.
   */
  async run({ signal, log, ...command }: ProcessSpec): Promise<ProcessResult> {
    if (signal?.aborted || this.#isClosed) throw new StepFailure('cancelled', 'Stopped before the command started.');
    const helper = this.#liveHelper();
    const id = ++this.#lastId;
    const lines = log && new LineLog(log);
    const abort = () => send(helper, { type: 'abort', id });
    signal?.addEventListener('abort', abort);
    const report = await new Promise<LastReport | undefined>((settle) => {
      helper.running.set(id, { log: lines, settle });
      send(helper, { type: 'run', id, command, streams: log !== undefined, leaseUntil: this.#leaseUntil });
    });
    helper.running.delete(id);
    signal?.removeEventListener('abort', abort);
    lines?.end();

    if (!report) throw interrupted(this.#isClosed ? 'the worker shut down' : 'the process that supervised it died');
    if (report.type === 'unstarted' && report.code !== 'lease') throw launchFailure(command, report.code);
    if (report.type === 'unstarted' || report.result.stoppedBy === 'lease') {
      throw interrupted("the worker's lease on the step ran out");
    }
    const { stdout, stderr } = report.result;
    if (stdout.truncated) stdout.text += CUT_AFTER;
    if (stderr.truncated) stderr.text = CUT_BEFORE + stderr.text;
    return report.result;
  }

  /** Every command is killed at this time unless it is extended again. Until the first call there is no lease. */
  extendLease(untilEpochMs: number): void {
    this.#leaseUntil = Math.max(this.#leaseUntil ?? 0, untilEpochMs);
    const helper = this.#helper;
    if (helper && helper.running.size + this.#children.size > 0)
      send(helper, { type: 'lease', leaseUntil: this.#leaseUntil });
  }

  /** One that does a step's work `isLeased`, as a command is. A server that steps share is not. */
  async start(launch: Launch, { isLeased = false } = {}): Promise<DuplexChild> {
    if (this.#isClosed) throw new StepFailure('cancelled', `Stopped before ${launch.file} started.`);
    const helper = this.#liveHelper();
    try {
      const { child, forget } = spawnRecorded(this.stateDir, launch, 'pipe');
      if (child.pid === undefined) throw (await once(child, 'error'))[0];
      send(helper, { type: 'adopt', group: child.pid, isLeased, leaseUntil: this.#leaseUntil });
      return this.#track(child, child.pid, isLeased, forget);
    } catch (error) {
      throw launchFailure(launch, (error as NodeJS.ErrnoException).code ?? String(error));
    }
  }

  /** Kills whatever still runs. */
  async close(): Promise<void> {
    this.#isClosed = true;
    await Promise.all([...this.#children.values()].map((child) => child.stop()));
    if (this.#helper?.process.connected) this.#helper.process.disconnect();
    await this.#helper?.gone;
  }

  #track(child: ChildProcess, group: number, isLeased: boolean, forget: () => void): DuplexChild {
    const ended = once(child, 'exit').then(async () => {
      await terminateGroup(group);
      this.#children.delete(group);
      if (this.#helper) send(this.#helper, { type: 'release', group });
      forget();
      await drain(child);
      return { exitCode: child.exitCode, signal: child.signalCode };
    });
    const duplex = {
      // A write to a child that has died is reported through `ended`.
      stdin: (child.stdin as Writable).on('error', () => {}),
      stdout: child.stdout as Readable,
      stderr: child.stderr as Readable,
      ended,
      stop: async () => {
        child.stdin?.end();
        if (this.#children.has(group)) await terminateGroup(group);
        await ended;
      },
    };
    this.#children.set(group, { ...duplex, isLeased });
    return duplex;
  }

  #liveHelper(): Helper {
    if (this.#helper?.process.connected) return this.#helper;
    // Detached, so that a signal to the worker's group leaves the helper alive to clean up.
    const child = fork(new URL('./supervisor-process.js', import.meta.url), [this.stateDir], {
      detached: true,
      cwd: '/',
      env: {},
      // A fork costs less the less memory and the fewer threads the process has.
      execArgv: ['--max-semi-space-size=1', '--no-opt', '--single-threaded', '--v8-pool-size=1'],
      stdio: ['ignore', 'ignore', 'inherit', 'ipc'],
    });
    const running: Helper['running'] = new Map();
    child.on('message', (report: Report) => {
      const command = running.get(report.id);
      if (report.type === 'output') command?.log?.add(report.stream, report.text);
      else if (report.type === 'muted') command?.log?.mute();
      else command?.settle(report);
    });
    const exited = new Promise((resolve) => child.on('exit', resolve).on('error', resolve));
    const helper = { process: child, running, gone: exited.then(() => this.#recoverFrom(running)) };
    this.#helper = helper;
    for (const [group, { isLeased }] of this.#children) {
      send(helper, { type: 'adopt', group, isLeased, leaseUntil: this.#leaseUntil });
    }
    return helper;
  }

  async #recoverFrom(running: Helper['running']): Promise<void> {
    await reapSurvivors(this.stateDir).catch((error) => process.emitWarning(error));
    for (const command of running.values()) command.settle();
    setTimeout(() => this.#isClosed || this.#liveHelper(), RESTART_DELAY_MS).unref();
  }
}

function send(helper: Helper, order: Order): void {
  // A failed send means that the helper has died, which its `exit` event deals with.
  if (helper.process.connected) helper.process.send(order, () => {});
}

function interrupted(cause: string): StepFailure {
  return new StepFailure('interrupted', `The command was stopped because ${cause}. It may have done part of its work.`);
}
