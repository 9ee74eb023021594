import { isAbsolute, join } from 'node:path';
import which from 'which';
import { StepFailure } from '../../interpreter/failure.js';
import type { JsonObject } from '../../interpreter/json.js';
import { type Agent, findAgent } from '../../store/agents/agents.js';
import type { Limits, Persona } from '../../store/agents/tables.js';
import type { Db } from '../../store/store.js';
import { secretNamesIn } from '../redaction.js';
import type { ModelConfig, Settings } from '../settings.js';
import { readSkill } from './skills.js';

export const defaultLimits: Limits = {
  maxDurationSeconds: 900,
  maxModelTokens: 16_384,
  maxToolCalls: 60,
  maxTurns: 60,
};

function unavailable(category: string, message: string): StepFailure {
  return new StepFailure(category, message, { retry: 'manual' });
}

/** Throws `agent_not_found` or `agent_unavailable`. */
export async function activeAgent(db: Db, name: string): Promise<Agent> {
  const agent = await findAgent(db, name);
  if (agent?.status === 'active') return agent;
  if (agent) throw unavailable('agent_unavailable', `The Agent "${agent.handle}" is disabled. Create another.`);
  const how = 'Create one with crewhelm_change_agents, or with `holdfast import NAME.agent.yaml`.';
  throw unavailable('agent_not_found', `There is no Agent "${name}". ${how}`);
}

/** Throws `model_unavailable` or `capability_unavailable`, with what to add. */
export async function personaOf(settings: Settings, agent: Agent, modelKey = agent.model): Promise<Persona> {
  const { id, revision, handle, definition } = agent;
  const { instructions, allow, connections, executionLimits: limits } = definition;
  const base = barePersona(settings, modelKey);
  for (const { name } of connections) requireConnection(settings, name);
  const skills = await Promise.all(definition.skills.map((name) => readSkill(settings.home, name)));
  return { ...base, agent: { id, revision, handle }, instructions, skills, allow, connections, limits };
}

/** A model with no Agent: no instructions and no tools. */
export function barePersona(settings: Settings, modelKey = 'default'): Persona {
  const model = freezeModel(settings, modelKey);
  return { instructions: '', skills: [], allow: [], connections: [], modelKey, model, limits: defaultLimits };
}

/** The frozen model. Its key is the configuration's of today, as long as that is still meant for the same server. */
export function modelOf(settings: Settings, { model, modelKey }: Persona): ModelConfig {
  const frozen = model as ModelConfig;
  const live = settings.config().models[modelKey];
  if (frozen.provider === 'acp' || live?.provider !== frozen.provider || live.baseUrl !== frozen.baseUrl) return frozen;
  return { ...frozen, apiKey: live.apiKey ?? frozen.apiKey };
}

function freezeModel(settings: Settings, key: string): JsonObject {
  const { models } = settings.config();
  const model = Object.hasOwn(models, key) ? models[key] : undefined;
  const file = join(settings.home, 'config.yaml');
  if (!model) {
    const example = `{ provider: anthropic, model: MODEL_NAME, apiKey: "\${{ secrets.ANTHROPIC_API_KEY }}" }`;
    const local = '{ provider: openai-compatible, baseUrl: "http://127.0.0.1:11434/v1", model: MODEL_NAME }';
    const lines = `models:\n  ${key}: ${example}\nor, for a local server such as Ollama:\n  ${key}: ${local}`;
    throw unavailable('model_unavailable', `There is no model "${key}". Add to ${file}:\n${lines}`);
  }
  requireSecrets(settings, model, 'model_unavailable', `The model "${key}"`);
  if (model.provider === 'acp') {
    // A relative path, a PATH of its own and a secret are known only at the turn.
    const isKnown =
      !model.command.includes('$') && (model.command.includes('/') ? isAbsolute(model.command) : !model.env.PATH);
    if (!isKnown || which.sync(model.command, { nothrow: true })) return model;
    const fix = `Install it, or give its full path as \`command\` in ${file}.`;
    throw unavailable(
      'model_unavailable',
      `The coding agent "${key}" needs ${model.command}, which was not found. ${fix}`,
    );
  }
  const { apiKey, ...rest } = model;
  if (!apiKey && !rest.baseUrl) {
    const line = `apiKey: "\${{ secrets.${model.provider.toUpperCase()}_API_KEY }}"`;
    throw unavailable('model_unavailable', `The model "${key}" has no key. Add to it in ${file}:\n${line}`);
  }
  return apiKey && secretNamesIn(apiKey).length > 0 ? model : rest;
}

function requireConnection(settings: Settings, name: string): void {
  const { connections } = settings.config();
  if (!Object.hasOwn(connections, name)) {
    const lines = `connections:\n  ${name}: { command: MCP_SERVER, args: [] }`;
    const file = join(settings.home, 'config.yaml');
    throw unavailable('capability_unavailable', `There is no connection "${name}". Add to ${file}:\n${lines}`);
  }
  requireSecrets(settings, connections[name], 'capability_unavailable', `The connection "${name}"`);
}

function requireSecrets(settings: Settings, config: unknown, category: string, what: string): void {
  const missing = secretNamesIn(JSON.stringify(config)).filter((name) => !settings.secret(name));
  if (missing.length === 0) return;
  const lines = missing.map((name) => `${name}=...`).join('\n');
  throw unavailable(category, `${what} lacks a secret. Add to ${join(settings.home, 'secrets.env')}:\n${lines}`);
}
