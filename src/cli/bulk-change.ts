import { messageOf } from '../interpreter/failure.js';
import { Refusal } from '../service/refusal.js';
import type { RetryOffer } from '../service/retry-offer.js';
import { reconnecting } from './reconnecting.js';
import { describeNoMatch, findRuns, type RunFilters } from './runs.js';
import { admin, type Offered, pm, type Run } from './service-calls.js';
import { counted, note, oneLine, print, printJson } from './terminal.js';

export interface ChangeOptions {
  reason?: string;
  as?: string;
  json?: boolean;
}

export type BulkOptions = ChangeOptions & RunFilters & { dryRun?: boolean; wait?: boolean };

export interface Change {
  verb: string;
  /** Those of the runs that it applies to. */
  statuses: string[];
  /** For a dry run: what would go wrong although the status fits. */
  obstacle?(retry: RetryOffer): string | undefined;
  /** Gives what happened, as the rest of a sentence that starts with the run's id. */
  apply(runUlid: string): Promise<{ run: Run; outcome: string }>;
}

type Result = { runUlid: string } & (
  | { ok: true; status: string; outcome: string }
  | { ok: false; error: { code: string; message: string } }
);

const concurrency = 8;

/** Every match is listed before any is changed, since a change moves a run in and out of the filters. */
export async function chosenRuns(ids: string[], options: BulkOptions, { verb, statuses }: Change): Promise<string[]> {
  const { status, workflow, since, idle, category, error } = options;
  const isFiltered = [status, workflow, since, idle, category, error].some((filter) => filter !== undefined);
  if (isFiltered === ids.length > 0) {
    const choice = `Name the runs to ${verb}, or give filters such as --status and --workflow`;
    throw new Refusal('invalid_request', isFiltered ? `${choice}, but not both.` : `${choice}.`);
  }
  if (!isFiltered) return [...new Set(ids)];
  const lists = await Promise.all((status ? [status] : statuses).map((one) => findRuns({ ...options, status: one })));
  return [...new Set(lists.flatMap(({ runs }) => runs.map((run) => run.runUlid)))].sort();
}

async function preview(runUlid: string, { verb, statuses, obstacle }: Change) {
  const { run, retry } = await admin<Offered>('retry_offer', { runUlid });
  const verdict = statuses.includes(run.status)
    ? (retry && obstacle?.(retry)) || `would ${verb}.`
    : `nothing to ${verb}.`;
  const error = run.errorJson;
  const step = error?.path ?? error?.stepKey;
  const facts = `${run.workflowKey}, ${run.status}${step ? ` at ${step}` : ''}${error ? `: ${error.message}` : ''}`;
  return { run, outcome: `(${oneLine(facts, 200)}): ${verdict}` };
}

async function changeOne(runUlid: string, options: BulkOptions, change: Change): Promise<Result> {
  try {
    const { run, outcome } = await (options.dryRun ? preview(runUlid, change) : change.apply(runUlid));
    return { runUlid, ok: true, status: run.status, outcome };
  } catch (error) {
    const code = error instanceof Refusal ? error.code : 'unavailable';
    return { runUlid, ok: false, error: { code, message: messageOf(error) } };
  }
}

/** Asks again after each long poll, until the run stops or waits. */
async function settled({ runUlid }: Result): Promise<Result> {
  const read = () => reconnecting((options) => pm<{ run: Run }>('get_run', { runUlid, waitSeconds: 25 }, options));
  let { run } = await read();
  while (run.status === 'pending' || run.status === 'running') ({ run } = await read());
  const cause = run.errorJson ? ` ${oneLine(run.errorJson.message)}` : '';
  return { runUlid, ok: true, status: run.status, outcome: `is ${run.status}.${cause}` };
}

export async function changeAll(ids: string[], options: BulkOptions, change: Change): Promise<void> {
  const chosen = await chosenRuns(ids, options, change);
  const results: Result[] = [];
  for (let start = 0; start < chosen.length; start += concurrency) {
    const batch = chosen.slice(start, start + concurrency);
    results.push(...(await Promise.all(batch.map((runUlid) => changeOne(runUlid, options, change)))));
    if (!options.wait) for (const result of results.slice(start)) report(result, options);
  }
  for (const [index, result] of options.wait ? results.entries() : []) {
    results[index] = result.ok ? await settled(result) : result;
    report(results[index], options);
  }
  if (options.json) printJson({ dryRun: Boolean(options.dryRun), results });
  else if (chosen.length === 0) print(await describeNoMatch(`No run to ${change.verb}`, options));
  sumUp(results, options, change);
}

function report(result: Result, { json }: ChangeOptions): void {
  if (!result.ok) note(`holdfast: ${result.runUlid}: ${result.error.message}`);
  else if (!json) print(`${result.runUlid} ${result.outcome}`);
}

function sumUp(results: Result[], { wait, dryRun }: BulkOptions, { verb }: Change): void {
  const all = counted(results.length, 'run');
  const refused = results.filter(({ ok }) => !ok).length;
  const completed = results.filter((result) => result.ok && result.status === 'completed').length;
  if (results.length > 1) {
    if (refused > 0) note(`Could not ${verb} ${refused} of ${all}.`);
    if (wait) note(`${completed} of ${all} completed.`);
    else if (refused === 0) note(dryRun ? `${all} match.` : `Done for ${all}.`);
  }
  if (refused > 0 && refused === results.length) process.exitCode = 2;
  else if (refused > 0 || (wait && completed < results.length)) process.exitCode = 1;
}
