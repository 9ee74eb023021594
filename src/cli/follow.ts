import { setTimeout as sleep } from 'node:timers/promises';
import type { Json } from '../interpreter/json.js';
import { elapsed } from '../service/durations.js';
import type { progressOf } from '../service/runs/progress.js';
import { reconnecting } from './reconnecting.js';
import { describeStop, describeWait, roundOf } from './run-text.js';
import { admin, type Offered } from './service-calls.js';
import { tinted } from './table.js';
import { indented, note, oneLine, plain, printJson } from './terminal.js';

type Progress = Awaited<ReturnType<typeof progressOf>>;

/** Lets the reports of a busy run gather. */
const pauseMs = 30;
const interruptedExitCode = 130;
const marks: Record<string, string> = { completed: '✓', skipped: '-', cancelled: '-', running: '…', waiting: '…' };

function reportStep({ path, name, status, attempt, startedAt, endedAt }: Progress['steps'][number]): void {
  const facts = [
    name !== path && !path.endsWith(`.${name}`) && oneLine(name),
    attempt > 1 && roundOf(path, attempt),
    status !== 'completed' && status,
    endedAt !== null && status !== 'skipped' && elapsed(startedAt, endedAt),
  ];
  const mark = tinted(status, marks[status] ?? '✗', process.stderr);
  console.error(`${mark} ${oneLine(path)}  ${facts.filter(Boolean).join(' · ')}`);
}

/** Into a pipe or a file, text goes exactly as it is. */
function printResult(output: Json): void {
  if (output === null) return;
  if (typeof output !== 'string') printJson(output);
  else process.stdout.write(`${process.stdout.isTTY ? plain(output) : output}\n`);
}

/**
 * Reports steps and waits on standard error until the run stops, and then prints its result.
 * Steps that had ended by `since` are passed over.
 */
export async function follow(runUlid: string, { json }: { json?: boolean }, since = 0): Promise<void> {
  process.once('SIGINT', () => {
    note(`\nDetached. The run goes on.\n  holdfast show ${runUlid}\n  holdfast cancel ${runUlid}`);
    process.exit(interruptedExitCode);
  });
  let lastError: string | null = null;
  const announced = new Set<string>();
  for (let after: Progress['position'] | undefined; ; await sleep(pauseMs)) {
    const progress: Progress = await reconnecting((options) => admin('progress', { runUlid, after }, options));
    for (const step of progress.steps) {
      // An open wait gets a longer report of its own.
      const isNews = step.endedAt === null ? !['wait', 'gate'].includes(step.kind) : step.endedAt > since;
      if (!isNews) continue;
      reportStep(step);
      // An error climbs through every container of its step, and many items may share one.
      if (step.error && step.error !== lastError) note(indented(oneLine(step.error), 4));
      lastError = step.error;
    }
    for (const wait of progress.waits) {
      if (!announced.has(wait.waitUlid))
        console.error(tinted('waiting', '…', process.stderr), plain(describeWait(wait)));
      announced.add(wait.waitUlid);
    }
    if (progress.isOver) break;
    after = progress.position;
  }

  const offered = await reconnecting((options) => admin<Offered>('retry_offer', { runUlid }, options));
  const { run } = offered;
  const isCompleted = run.status === 'completed';
  note(isCompleted ? `Completed in ${elapsed(run.createdAt, run.endedAt)}.` : describeStop(offered));
  if (json) printJson(run);
  else if (isCompleted) printResult(run.outputJson);
  process.exitCode = isCompleted ? 0 : 1;
}
