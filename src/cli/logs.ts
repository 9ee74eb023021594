import { setTimeout as sleep } from 'node:timers/promises';
import type { newOutput } from '../service/runs/step-logs.js';
import { reconnecting } from './reconnecting.js';
import { describeStop, describeWait, roundOf } from './run-text.js';
import { admin, type Offered, type Wait } from './service-calls.js';
import { note, oneLine, plain, print, printJson } from './terminal.js';

type Logs = Awaited<ReturnType<typeof newOutput>>;

/** As often as a worker saves the output of what it runs. */
const pollMs = 250;

export async function logs(
  runUlid: string,
  stepKey: string | undefined,
  { follow, json }: { follow: boolean; json?: boolean },
): Promise<void> {
  let reply = await admin<Logs>('logs', { runUlid, stepKey });
  if (json) return printJson({ output: reply.output });
  let lastHeading = '';
  let isMidLine = false;
  const printLine = (text: string) => {
    print(isMidLine ? `\n${text}` : text);
    isMidLine = false;
  };
  for (;;) {
    for (const { path, attempt, lostChars, text, result, error } of reply.output) {
      const heading = `── ${oneLine(path)}${attempt > 1 ? `, ${roundOf(path, attempt)}` : ''}`;
      if (heading !== lastHeading) printLine(heading);
      lastHeading = heading;
      if (lostChars > 0) printLine(`(${lostChars} characters were not kept)`);
      const shown = plain(text);
      process.stdout.write(shown);
      if (shown) isMidLine = !shown.endsWith('\n');
      if (result) printLine(result);
      if (error) printLine(`✗ ${error}`);
    }
    if (reply.isOver || !follow) break;
    await sleep(pollMs);
    const after = reply.position;
    reply = await reconnecting((options) => admin<Logs>('logs', { runUlid, stepKey, after }, options));
  }
  if (isMidLine) print('');
  if (!lastHeading) note('No output. A child run has logs of its own: `holdfast show` lists the children.');
  if (follow && stepKey === undefined) await sayWhyItEnds(runUlid);
}

async function sayWhyItEnds(runUlid: string): Promise<void> {
  const offered = await admin<Offered>('retry_offer', { runUlid });
  if (offered.run.status === 'completed') return note(`Run ${runUlid} is completed.`);
  if (offered.run.errorJson) return note(describeStop(offered));
  const { waits } = await admin<{ waits: Wait[] }>('open_waits', { runUlid });
  for (const wait of waits) note(describeWait(wait));
}
