import { parse } from 'node:path';
import type { JsonObject } from '../interpreter/json.js';
import { Refusal } from '../service/refusal.js';
import { follow } from './follow.js';
import type { Pairs } from './option-values.js';
import { admin, pm, type Run } from './service-calls.js';
import { diagnosticLine, diagnosticsIn, readSource } from './source-file.js';
import { note, oneLine, print, printJson } from './terminal.js';

interface StartOptions {
  input?: Pairs;
  inputs?: JsonObject;
  requestId?: string;
  detach?: boolean;
  json?: boolean;
}

type Started = { run: Run; created: boolean };

const inputsOf = ({ inputs, input = [] }: StartOptions) => ({ ...inputs, ...Object.fromEntries(input) });

/** A bare word is always a name, so that a script or a folder that happens to share it is never taken for the workflow. */
function isFile(target: string): boolean {
  return /\/|\.(ya?ml|json)$/i.test(target);
}

export async function run(target: string, options: StartOptions & { context?: string }): Promise<void> {
  const source = isFile(target) ? { name: parse(target).name, text: readSource(target) } : { name: target };
  const args = {
    ...source,
    inputs: inputsOf(options),
    contextRef: options.context,
    clientRequestId: options.requestId,
  };
  const started = await admin<Started>('run', args).catch((error) => {
    const lines = diagnosticsIn(error).map((diagnostic) => diagnosticLine(target, diagnostic));
    if (lines.length === 0 || !('text' in source)) throw error;
    throw new Refusal(error.code, ['Nothing was started.', ...lines].join('\n'), error.extra);
  });
  await report(started, options);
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
