import { mkdtempSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import type { Json } from '../support/mcp-client.js';
import { commandLog, lingerFile } from './workloads.js';

/** What a caller was told about one run. */
export interface Entry {
  workload: string;
  runId: string;
  retries: number;
  cancel?: 'sent' | 'acknowledged';
  status?: string;
}

type Executions = {
  idempotencyKeys: Set<string>;
  started: number;
  ended: number;
  overlapped?: boolean;
  lastPid?: string;
};

/** What really happened, as third parties and callers saw it. Steps are keyed `<run id>:<path>`. */
export class Ledger {
  readonly folder = mkdtempSync(join(tmpdir(), 'holdfast-ledger-'));
  readonly entries: Entry[] = [];
  readonly violations: string[] = [];
  /** The different inputs that were acknowledged, by wait. */
  readonly inputs = new Map<string, Set<string>>();
  private readonly requests: string[] = [];

  constructor() {
    for (const file of [commandLog, lingerFile]) writeFileSync(join(this.folder, file), '');
  }

  noteRequest(runId: string, idempotencyKey: string): void {
    this.requests.push(`${runId} ${idempotencyKey} start`, `${runId} ${idempotencyKey} end`);
  }

  noteInput(key: string, input: string): void {
    this.inputs.set(key, (this.inputs.get(key) ?? new Set()).add(input));
  }

  executions(): Map<string, Executions> {
    const linesOf = (file: string) => readFileSync(join(this.folder, file), 'utf8').split('\n').filter(Boolean);
    const toolCalls = readdirSync(this.folder)
      .filter((file) => file.includes(':'))
      .flatMap((key) =>
        linesOf(key).map((line) => `${key.split(':')[0]} ${key} ${line === 'started' ? 'start' : 'end'}`),
      );
    const byKey = new Map<string, Executions>();
    for (const line of [...linesOf(commandLog), ...this.requests, ...toolCalls]) {
      const [runId, idempotencyKey, what, pid] = line.split(' ');
      // A child's idempotency keys do not begin with its id.
      const key = `${runId}:${idempotencyKey.split(':')[1]}`;
      const seen = byKey.get(key) ?? { idempotencyKeys: new Set(), started: 0, ended: 0 };
      byKey.set(key, seen);
      seen.idempotencyKeys.add(idempotencyKey);
      if (what === 'start') Object.assign(seen, { started: seen.started + 1, lastPid: pid });
      else Object.assign(seen, { ended: seen.ended + 1, overlapped: seen.overlapped || pid !== seen.lastPid });
    }
    return byKey;
  }

  /** Holds the ledger against the service's own record: by run, its entry and its attempts. */
  audit(records: Map<string, { entry: Entry; attempts: Json[] }>): void {
    const executions = this.executions();
    // `finally` runs each time a run fails or ends, and each time after the first under a key of its own.
    for (const record of records.values()) {
      const cleanUps = record.attempts.filter(({ stepKey }) => stepKey === 'safe_clean_up');
      for (const [index, attempt] of cleanUps.entries()) if (index > 0) attempt.path += `~f${index + 1}`;
    }
    const attemptsAt = (key: string) => {
      const [runId, path] = key.split(':');
      return records.get(runId)?.attempts.filter((attempt) => attempt.path === path) ?? [];
    };
    const check = (holds: unknown, violation: string) => holds || this.violations.push(violation);

    const keysInUse = new Set<string>();
    for (const [key, { idempotencyKeys, started, overlapped }] of executions) {
      const attempts = attemptsAt(key);
      const [idempotencyKey, another] = idempotencyKeys;
      check(!another, `changed key: ${key} ran as ${idempotencyKey} and ${another}`);
      check(!keysInUse.has(idempotencyKey), `shared key: ${key} ran as ${idempotencyKey}, as did another step`);
      keysInUse.add(idempotencyKey);
      check(attempts.length > 0, `hidden: ${key} ran and is not on record`);
      check(!overlapped, `overlapped: ${key} went on after it was started again`);
      if (!key.includes('once_') || attempts.length === 0) continue;
      const asked = Math.min(attempts.length, 1 + records.get(key.split(':')[0]).entry.retries);
      check(started <= asked, `repeated: ${key} ran ${started} times, and was asked for ${asked}`);
    }

    for (const [runId, { entry, attempts }] of records) {
      for (const { path, stepKey, status, kind, outputJson: output, endedAt } of attempts) {
        const key = `${runId}:${path}`;
        check(endedAt !== null, `unfinished: ${key} is still ${status}`);
        if (status !== 'completed') continue;
        check(
          attemptsAt(key).filter((other) => other.status === status).length === 1,
          `repeated: ${key} completed twice`,
        );
        if (/^(once|safe)_/.test(stepKey))
          check(executions.get(key)?.ended, `false success: ${key} did not run to its end`);
        // A cancelled run takes a result that its interpreter never saw from the journal, where `outputs` is not applied.
        const said = output?.said ?? (entry.cancel ? output?.stdout : undefined) ?? output;
        if (kind === 'command')
          check(executions.get(key)?.idempotencyKeys.has(said), `wrong result: ${key} has ${JSON.stringify(output)}`);
        if (kind !== 'wait' && kind !== 'gate') continue;
        const used = output.comment ?? output.payload.sender;
        check(this.inputs.get(key)?.has(used), `wrong input: ${key} used ${used}, which was not acknowledged`);
      }
    }

    for (const [key, acknowledged] of this.inputs) {
      check(acknowledged.size === 1, `two inputs: ${key} acknowledged ${[...acknowledged]}`);
      const isUsed = attemptsAt(key).some(({ status }) => status === 'completed');
      const wasCancelled = records.get(key.split(':')[0])?.entry.cancel;
      check(isUsed || wasCancelled, `lost input: ${key} was acknowledged and never used`);
    }

    for (const { runId, cancel, status } of this.entries) {
      const due = cancel === 'acknowledged' ? 'cancelled' : 'completed';
      check(status === due, `wrong end: ${runId} is ${status}, and should be ${due}`);
    }
  }
}
