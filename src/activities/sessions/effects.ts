import type { AgentRuntime } from '../agents/runtime.js';
import type { Effect } from '../effect.js';
import { detachedTurnEffect } from './detached.js';
import { joinEffect } from './join.js';
import { sessionEffect } from './session-effect.js';

export function sessionEffects(runtime: AgentRuntime): Record<string, Effect> {
  return {
    session: sessionEffect(runtime),
    detachedTurn: detachedTurnEffect(runtime),
    sessionJoin: joinEffect(runtime.dependencies.store),
  };
}
