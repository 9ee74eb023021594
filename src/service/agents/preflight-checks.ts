import { activeAgent, barePersona } from '../../activities/agents/persona.js';
import { StepFailure } from '../../interpreter/failure.js';
import type { JsonObject } from '../../interpreter/json.js';
import type { Finding } from '../preflight.js';
import type { Service } from '../service.js';
import { readyPersona } from './admission.js';

/** The failure that a step would meet, as a finding before its run starts. */
export async function findingOf(check: () => unknown): Promise<Finding | undefined> {
  try {
    return void (await check());
  } catch (thrown) {
    if (!(thrown instanceof StepFailure)) throw thrown;
    return { code: thrown.error.category, message: thrown.message };
  }
}

/** A name that only the run can work out is checked by its step. */
export const agentChecks = {
  prompt: ({ settings }: Service, { model }: JsonObject, given: string[]) =>
    findingOf(() =>
      typeof model === 'string' ? barePersona(settings, model) : !given.includes('model') && barePersona(settings),
    ),

  dispatch: (service: Service, { agent }: JsonObject) =>
    findingOf(
      async () => typeof agent === 'string' && readyPersona(service, await activeAgent(service.store.db, agent)),
    ),
};
