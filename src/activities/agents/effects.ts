import { codingAgentEffect } from '../acp/coding-turn.js';
import type { Effect } from '../effect.js';
import type { Supervisor } from '../processes/supervisor.js';
import { sessionEffects } from '../sessions/effects.js';
import { sessionPurpose } from '../sessions/outcome.js';
import { dispatchEffect, promptEffect, stepPurpose } from './pipeline-steps.js';
import { AgentRuntime } from './runtime.js';
import { directPurpose, directRunEffect, stageEffect, stagePurpose } from './stage.js';
import type { AgentDependencies } from './turn.js';

/** Every effect that runs on the agent runtime, by the name that plans and next turns use. */
export function agentEffects(dependencies: AgentDependencies, supervisor: Supervisor): Record<string, Effect> {
  const runtime = new AgentRuntime(dependencies, {
    step: stepPurpose,
    stage: stagePurpose,
    direct: directPurpose,
    session: sessionPurpose,
    detached: { ...sessionPurpose, endsRun: () => true },
  });
  return {
    agent: runtime.effect,
    stage: stageEffect(runtime),
    directRun: directRunEffect(runtime),
    prompt: promptEffect(runtime),
    dispatch: dispatchEffect(runtime),
    codingAgent: codingAgentEffect(runtime, supervisor),
    ...sessionEffects(runtime),
  };
}
