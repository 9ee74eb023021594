import { parse } from 'node:path';
import type { Diagnostic } from '../definitions/diagnostics.js';
import type { JsonObject } from '../interpreter/json.js';
import { follow } from './follow.js';
import { type InputOptions, inputsOf } from './option-values.js';
import { admin, pm, type Run } from './service-calls.js';
import { diagnosticLine, isFile, readSource } from './source-file.js';
import { listingFaults } from './start-faults.js';
import { note, oneLine, print, printJson } from './terminal.js';

interface StartOptions extends InputOptions {
  requestId?: string;
  detach?: boolean;
  json?: boolean;
}

type Started = { run: Run; created: boolean };

export async function run(target: string, options: StartOptions & { context?: string }): Promise<void> {
  const source = isFile(target) ? { name: parse(target).name, text: readSource(target) } : { name: target };
  const args = {
    ...source,
    inputs: inputsOf(options),
    contextRef: options.context,
    clientRequestId: options.requestId,
  };
  const started = await admin<Started & { diagnostics: Diagnostic[] }>('run', args).catch(
    listingFaults(target, 'Nothing was started.'),
  );
  for (const warning of started.diagnostics) note(diagnosticLine(target, warning));
  await report(started, options);
}

export async function runSchedule(name: string, options: StartOptions): Promise<void> {
  await report(await admin('run_schedule', { name }), options);
}

export async function rerun(sourceRunUlid: string, options: StartOptions): Promise<void> {
  const changes = inputsOf(options);
  const inputs = Object.keys(changes).length > 0 ? { ...(await earlierInputs(sourceRunUlid)), ...changes } : undefined;
  await report(await pm('rerun', { sourceRunUlid, inputs, clientRequestId: options.requestId }), options);
}

async function earlierInputs(runUlid: string): Promise<JsonObject> {
  return (await admin<{ run: Run }>('show', { runUlid })).run.inputJson as JsonObject;
}

async function report({ run, created }: Started, options: StartOptions): Promise<void> {
  const what = `${run.runUlid} of ${oneLine(run.workflowKey)}`;
  note(created ? `Started run ${what}.` : `This request has already started run ${what}.`);
  if (run.stale) note('No worker is alive, so its steps wait for one.');
  if (!options.detach) await follow(run.runUlid, options);
  else if (options.json) printJson(run);
  else print(run.runUlid);
}
