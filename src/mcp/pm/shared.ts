import { z } from 'zod';
import { type Compiled, compileDefinition } from '../../definitions/compile.js';
import { isJsonObject, type JsonObject } from '../../interpreter/json.js';
import { Refusal } from '../../service/refusal.js';
import { summaryOf } from '../../service/runs/listing.js';
import { loopProgress, runView } from '../../service/runs/run-view.js';
import { type Watch, watchRun } from '../../service/runs/watching.js';
import type { ActionContext } from '../actions.js';
import { text } from '../arguments.js';

export const runUlid = text(100);
export const clientRequestId = text().optional().describe('Makes a change safe to send again.');
export const waitSeconds = z
  .number()
  .min(0)
  .max(300)
  .optional()
  .describe('Hold the reply until the run stops or needs a callback or a person. Keep it under your call timeout.');
export const reason = text(2000).regex(/\S/, 'it cannot be blank');
export const audit = { actorHandle: text().optional(), reason: reason.optional(), clientRequestId };
export const scope = { taskKey: text().optional(), projectKey: text().optional(), contextRef: text().optional() };
export const source = {
  definitionYaml: z
    .string()
    .optional()
    .describe('A graph definition or a pipeline. See help topics "format" and "pipeline".'),
  /** Its JSON text goes to the compiler as it is, so that a fault in it is found, and has a line. */
  definitionJson: z
    .custom<JsonObject | string>((value) => isJsonObject(value) || typeof value === 'string', 'expected an object')
    .meta({ type: 'object' })
    .optional(),
};

export function compileSource({ definitionYaml, definitionJson }: z.output<z.ZodObject<typeof source>>): Compiled {
  const [given, other] = [definitionYaml, definitionJson].filter((each) => each !== undefined);
  if (given === undefined || other !== undefined)
    throw new Refusal('invalid_request', 'Give exactly one of definitionYaml and definitionJson.');
  return compileDefinition(typeof given === 'string' ? { text: given } : { json: given });
}

type Hold = Pick<Watch, 'until' | 'timeoutMs'>;

/** Holds for `waitSeconds` where the caller gave it, and otherwise as the action sees fit. */
export function holdFor(seconds: number | undefined, otherwise?: Hold): Hold {
  return seconds ? { until: 'input', timeoutMs: seconds * 1000 } : (otherwise ?? { until: 'input', timeoutMs: 0 });
}

export function heldRun({ service, signal, progress }: ActionContext, runId: string, hold: Hold) {
  let last = '';
  const onChange: Watch['onChange'] = (run) => {
    const line = `${run.id} ${run.status} ${summaryOf(run).currentStep ?? ''}`.trim();
    if (line !== last) progress?.(line);
    last = line;
  };
  return watchRun(service, runId, { ...hold, signal, onChange: progress && onChange });
}

export async function runReply(context: ActionContext, runId: string, hold: Hold) {
  const run = await heldRun(context, runId, hold);
  return { run: await runView(context.service, run), loopProgress: loopProgress(run) };
}
