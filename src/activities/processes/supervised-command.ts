import { once } from 'node:events';
import type { Writable } from 'node:stream';
import { Capture } from './capture.js';
import { drain } from './drain.js';
import { spawnRecorded } from './group-ledger.js';
import type { OutputRelay } from './output-relay.js';
import { groupEnds, killGroup, terminateGroup } from './process-group.js';
import type { Command, ProcessResult } from './protocol.js';

/** Time for what a command leaves behind to finish writing, or to leave the group with `setsid`. */
const LEFTOVER_GRACE_MS = 250;

/** One command, from its spawn until nothing is left of its process group. */
export class SupervisedCommand {
  /** Rejects only when the command did not start. */
  readonly result: Promise<ProcessResult>;
  #group: number | undefined;
  #hasExited = false;
  #stoppedBy: ProcessResult['stoppedBy'];
  #stopping: Promise<void> | undefined;

  constructor(stateDir: string, command: Command, relay: OutputRelay | undefined) {
    this.result = this.#run(stateDir, command, relay).finally(() => relay?.end());
  }

  stop(reason: 'abort' | 'limit'): void {
    if (this.#group === undefined || this.#hasExited) return;
    this.#stoppedBy ??= reason;
    this.#stopping ??= terminateGroup(this.#group);
  }

  /** With no grace, since another worker may be about to take over. */
  kill(): void {
    if (this.#group === undefined) return;
    if (!this.#hasExited) this.#stoppedBy ??= 'lease';
    this.#stopping = killGroup(this.#group);
  }

  async #run(stateDir: string, command: Command, relay: OutputRelay | undefined): Promise<ProcessResult> {
    const startedAt = performance.now();
    const pipeFor = (input: string | undefined) => (input === undefined ? 'ignore' : 'pipe');
    const { child, forget } = spawnRecorded(stateDir, command, [
      pipeFor(command.stdin),
      'pipe',
      'pipe',
      pipeFor(command.sideInput),
    ]);
    const group = child.pid;
    if (group === undefined) throw (await once(child, 'error'))[0];
    this.#group = group;

    const stdout = new Capture('start', command.stdoutLimitBytes);
    const stderr = new Capture('end', command.stderrLimitBytes);
    child.stdout?.on('data', (chunk: Buffer) => {
      stdout.add(chunk);
      relay?.add('stdout', chunk);
      if (stdout.truncated && command.stopsAtLimit) this.stop('limit');
    });
    child.stderr?.on('data', (chunk: Buffer) => {
      stderr.add(chunk);
      relay?.add('stderr', chunk);
    });
    feed(child.stdin, command.stdin);
    feed(child.stdio[3] as Writable | null, command.sideInput);

    await once(child, 'exit');
    this.#hasExited = true;
    const durationMs = Math.round(performance.now() - startedAt);
    if (this.#stopping) await this.#stopping;
    else if (!(await groupEnds(group, LEFTOVER_GRACE_MS))) await terminateGroup(group);
    this.#group = undefined;
    await drain(child);
    // After the result has been sent, to keep the file system off its path.
    setImmediate(forget);
    return {
      exitCode: child.exitCode,
      signal: child.signalCode,
      stdout: stdout.finish(),
      stderr: stderr.finish(),
      durationMs,
      stoppedBy: this.#stoppedBy,
    };
  }
}

function feed(pipe: Writable | null, text: string | undefined): void {
  // A command is free to exit without reading its input.
  pipe?.on('error', () => {}).end(text);
}
