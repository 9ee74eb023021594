import { asText, clip, type Json } from '../interpreter/json.js';
import { elapsed } from '../service/durations.js';
import type { stepTable } from '../service/runs/progress.js';
import type { childrenView } from '../service/runs/run-details.js';
import { describeStop, describeWait, isPass } from './run-text.js';
import { printRuns } from './runs.js';
import { admin, type Offered, type Wait } from './service-calls.js';
import { describeStagedWorkflow, readStagedWorkflow } from './staged-workflow.js';
import { printTable } from './table.js';
import { counted, indented, oneLine, print, printJson } from './terminal.js';

type Shown = Awaited<ReturnType<typeof stepTable>> &
  Offered & {
    ok: true;
    startedBy: string;
    /** Set for an Agent's Workflow. */
    workflowId?: string;
    decisions: { stepKey: string; outcome: string; actorHandle: string; comment?: string }[];
    waits: Wait[];
    children: Awaited<ReturnType<typeof childrenView>>;
  };

const timerVerbs: Record<string, string> = { sleep: 'wakes', retry: 'is tried again' };

const resultText = (output: Json) => (typeof output === 'string' ? output : JSON.stringify(output, null, 2));

function printFacts({ run, startedBy }: Shown): void {
  const remark = run.stale ? ' (no worker is alive)' : run.cancelRequested ? ' (being cancelled)' : '';
  const facts = {
    Run: run.runUlid,
    Workflow: `${run.workflowKey}@${run.workflowVersion}`,
    Status:
      run.endedAt === null
        ? `${run.status} for ${elapsed(run.statusSince)}${remark}`
        : `${run.status} ${elapsed(run.endedAt)} ago, after ${elapsed(run.createdAt, run.endedAt)}`,
    Started: `${new Date(run.createdAt).toISOString()} by ${startedBy}`,
    Parent: run.parentRunUlid,
    Context: run.contextRef,
    Inputs: asText(run.inputJson).replace(/^\{\}$/, ''),
    'Temporal Web': run.temporalUrl,
  };
  for (const [label, text] of Object.entries(facts)) if (text) print(`${label.padEnd(14)}${oneLine(text, 500)}`);
}

function printSteps({ steps, stepsLeftOut, notStarted }: Shown): void {
  printTable(
    ['STEP', 'NAME', 'STATUS', 'ATTEMPT', 'TIME', 'ERROR'],
    [
      ...steps.map(({ path, stepKey, name, status, attempt, startedAt, endedAt, error }) => [
        path,
        name === stepKey ? null : name,
        status,
        attempt > 1 && !isPass(path, attempt) ? `${attempt}` : null,
        elapsed(startedAt, endedAt),
        error,
      ]),
      ...notStarted.map(({ id, name }) => [id, name === id ? null : name, 'not started']),
    ],
  );
  if (stepsLeftOut > 0) print(`Left out: ${counted(stepsLeftOut, 'step')}.`);
}

export async function show(runUlid: string, { json }: { json?: boolean }): Promise<void> {
  const shown = await admin<Shown>('show', { runUlid });
  const { ok: _ok, ...data } = shown;
  if (json) return printJson(data);
  const { run, waits, children } = data;
  printFacts(shown);
  print('');
  printSteps(shown);
  if (data.decisions.length > 0) print('');
  for (const { stepKey, outcome, actorHandle, comment } of data.decisions) {
    print(oneLine(`${stepKey}: ${outcome} by ${actorHandle}${comment ? `: ${comment}` : '.'}`, 500));
  }
  if (children.total > 0) {
    print(
      `\nChildren (${Object.entries(children.byStatus)
        .map(([status, count]) => `${count} ${status}`)
        .join(', ')}):`,
    );
    printRuns(children.runs);
  }
  for (const wait of waits) print(`\n${describeWait(wait)}`);
  for (const { stepKey, kind, until } of run.waitingOn ?? []) {
    if (until) print(`\n${oneLine(stepKey)} ${timerVerbs[kind] ?? 'times out'} at ${new Date(until).toISOString()}.`);
  }
  if (data.workflowId) print(`\n${describeStagedWorkflow(await readStagedWorkflow(data.workflowId))}`);
  if (['failed', 'blocked', 'cancelled'].includes(run.status)) print(`\n${describeStop(shown)}`);
  else if (run.outputJson !== null && !data.workflowId)
    print(`\nResult:\n${indented(clip(resultText(run.outputJson), 4000))}`);
}
