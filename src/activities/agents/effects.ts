import { codingTurn } from '../acp/coding-turn.js';
import type { Effect } from '../effect.js';
import type { Supervisor } from '../processes/supervisor.js';
import { detachedTurnEffect } from '../sessions/detached.js';
import { joinEffect } from '../sessions/join.js';
import { sessionPurpose } from '../sessions/outcome.js';
import { sessionEffect } from '../sessions/session-effect.js';
import { dispatchEffect, promptEffect, stepPurpose } from './pipeline-steps.js';
import { AgentRuntime } from './runtime.js';
import { directPurpose, directRunEffect, stageEffect, stagePurpose } from './stage.js';
import type { AgentDependencies } from './turn.js';

/**
 * Every effect that runs on the agent runtime. Runs in flight hold these names, those of the purposes, and the
 * arguments of their next turns, so none of them may change.
 */
export function agentEffects(
  dependencies: Omit<AgentDependencies, 'supervisor'>,
  supervisor: Supervisor,
): Record<string, Effect> {
  const runtime = new AgentRuntime(
    { ...dependencies, supervisor },
    {
      step: stepPurpose,
      stage: stagePurpose,
      direct: directPurpose,
      session: sessionPurpose,
      detached: { ...sessionPurpose, endsRun: () => true },
    },
  );
  return {
    agent: runtime.effect,
    stage: stageEffect(runtime),
    directRun: directRunEffect(runtime),
    prompt: promptEffect(runtime),
    dispatch: dispatchEffect(runtime),
    codingAgent: runtime.effectOf(codingTurn),
    session: sessionEffect(runtime),
    detachedTurn: detachedTurnEffect(runtime),
    sessionJoin: joinEffect(dependencies.store),
  };
}
