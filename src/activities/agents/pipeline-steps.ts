import { z } from 'zod';
import type { Effect } from '../effect.js';
import { jsonObject, optional, parseArguments } from '../effects/arguments.js';
import { workingDirectory } from '../processes/launch.js';
import { activeAgent, barePersona, personaOf } from './persona.js';
import type { Purpose } from './purpose.js';
import type { AgentRuntime } from './runtime.js';

const text = z.string().regex(/\S/, 'it is empty');
const schema = optional(jsonObject);
const promptArguments = z.object({ prompt: text, model: optional(text), system: optional(z.string()), schema });
const dispatchArguments = z.object({ agent: text, task: text, schema, cwd: optional(text), session: optional(text) });

/** The answer is the step's value. */
export const stepPurpose: Purpose = {
  finish: (value) => ({ status: 'succeeded', value }),
};

export function promptEffect(runtime: AgentRuntime): Effect {
  return {
    isRepeatSafe: () => true,
    run: (args, context) =>
      runtime.begin(context, async () => {
        const { prompt, model, system, schema } = parseArguments(promptArguments, args);
        const persona = barePersona(runtime.dependencies.settings, model);
        persona.limits = { ...persona.limits, maxTurns: 1 };
        return { purpose: 'step', assignment: { persona, prompt, context: system ? [system] : [], schema } };
      }),
  };
}

export function dispatchEffect(runtime: AgentRuntime): Effect {
  const { store, settings } = runtime.dependencies;
  return {
    isRepeatSafe: () => true,
    run: (args, context) =>
      runtime.begin(context, async () => {
        const { agent, task, schema, cwd, session } = parseArguments(dispatchArguments, args);
        const persona = await personaOf(settings, await activeAgent(store.db, agent));
        return {
          purpose: 'step',
          conversationId: session && JSON.stringify([context.runId, context.redact(session)]),
          assignment: { persona, prompt: task, schema, cwd: workingDirectory(context.cwd, cwd) },
        };
      }),
  };
}
