import { personaOf } from '../../activities/agents/persona.js';
import { grantedTools } from '../../activities/agents/toolbox.js';
import { withSecrets } from '../../activities/secrets.js';
import { StepFailure } from '../../interpreter/failure.js';
import type { Plan } from '../../interpreter/plan.js';
import type { Agent } from '../../store/agents/agents.js';
import type { OutputContract, Persona } from '../../store/agents/tables.js';
import { hashOf, newId } from '../../store/ids.js';
import { revisionOf } from '../../store/revisions.js';
import { Refusal } from '../refusal.js';
import type { Start } from '../runs/starting.js';
import type { Service } from '../service.js';

export type GivenContract =
  { kind: 'markdown' } | { kind: 'json'; schema: Omit<Extract<OutputContract, { kind: 'json' }>['schema'], 'digest'> };

/** Freezes the Agent, once its model, secrets, Skills and granted tools are all found. Throws a `StepFailure`. */
export async function readyPersona(
  { settings, connections }: Service,
  agent: Agent,
  modelKey?: string,
): Promise<Persona> {
  const persona = await personaOf(settings, agent, modelKey);
  await grantedTools(connections, persona.connections, (text) => withSecrets(settings, text));
  return persona;
}

export function admitAgent(service: Service, agent: Agent): Promise<Persona> {
  return readyPersona(service, agent).catch((thrown) => {
    if (!(thrown instanceof StepFailure)) throw thrown;
    const code = thrown.error.category === 'model_unavailable' ? 'model_unavailable' : 'capability_unavailable';
    throw new Refusal(code, `Nothing was started. ${thrown.message}`);
  });
}

export function frozenContract(contract: GivenContract = { kind: 'markdown' }): OutputContract {
  if (contract.kind === 'markdown') return contract;
  return { kind: 'json', schema: { ...contract.schema, digest: hashOf(contract.schema.jsonSchema) } };
}

export function startOf(plan: Plan, alongside: Start['alongside']): Start {
  // No other run shares the revision, so that it can be deleted with this one.
  const revision = revisionOf({ contentHash: hashOf([plan, newId()]), format: 'staged', definition: {}, plan });
  return { revision, family: 'crewhelm', origin: 'start', alongside };
}
