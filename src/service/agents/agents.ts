import { defaultLimits, personaOf } from '../../activities/agents/persona.js';
import { jsonEquals } from '../../interpreter/json.js';
import { type Agent, findAgent, putAgent } from '../../store/agents/agents.js';
import type { AgentDefinition, AgentRow, Limits } from '../../store/agents/tables.js';
import { audit } from '../../store/events.js';
import { decode } from '../../store/json-text.js';
import { containsText } from '../../store/run-search.js';
import type { Db, Tx } from '../../store/store.js';
import { Refusal } from '../refusal.js';
import { once, type Request } from '../requests.js';
import type { Service } from '../service.js';
import { type Paging, pageBy } from './listing.js';
import { findingOf } from './preflight-checks.js';
import { isoTime } from './run-view.js';

/** `id` may be a handle. Without `revision`, whichever is current. */
export type AgentRef = { id: string; revision?: number };

export type AgentFields = Pick<AgentDefinition, 'name' | 'instructions'> &
  Partial<Omit<AgentDefinition, 'executionLimits'>> & { executionLimits?: Partial<Limits> };

export const agentDefaults = {
  model: 'default',
  skills: [],
  allow: [],
  connections: [],
  capabilities: [],
  executionLimits: defaultLimits,
};

export async function requireAgent(db: Db, id: string): Promise<Agent> {
  const agent = await findAgent(db, id);
  if (agent) return agent;
  throw new Refusal('agent_not_found', `There is no Agent "${id}". List them with crewhelm_inspect_agents.`);
}

export async function requireCurrentAgent(db: Db, { id, revision }: AgentRef): Promise<Agent> {
  const agent = await requireAgent(db, id);
  if (revision && revision !== agent.revision) {
    const message = `The Agent is at revision ${agent.revision}, not ${revision}. Inspect it, and use the Agent that is returned.`;
    throw new Refusal('revision_conflict', message);
  }
  if (agent.status === 'active') return agent;
  throw new Refusal('agent_unavailable', `The Agent "${agent.handle}" is disabled. Create another.`);
}

export async function createAgent(service: Service, request: Request, fields: AgentFields) {
  const { result, isRepeat } = await once(service, request, async (tx) => {
    await tx.lock('agents');
    const handle = fields.handle ?? (await handleFor(tx.db, fields.name));
    return save(
      tx,
      request,
      revised({ ...agentDefaults, name: fields.name, instructions: fields.instructions, handle }, fields),
    );
  });
  return { created: !isRepeat, ...(await savedView(service, result)) };
}

/** A field that is left out keeps its value, so that a client that does not know of grants cannot drop them. */
export function revised(before: AgentDefinition, changes: Partial<AgentFields>): AgentDefinition {
  return { ...before, ...changes, executionLimits: { ...before.executionLimits, ...changes.executionLimits } };
}

/** An Agent may be saved ahead of what it names, so what is missing is only a warning here. */
async function savedView(service: Service, ref: AgentRef) {
  const current = await requireAgent(service.store.db, ref.id);
  const missing = await findingOf(() => personaOf(service.settings, current));
  return { agent: await inspectAgent(service, ref), warning: missing && `It cannot run yet. ${missing.message}` };
}

export async function replaceAgent(service: Service, request: Request, ref: AgentRef, fields: Partial<AgentFields>) {
  const { result, isRepeat } = await once(service, request, async (tx) => {
    await tx.lock('agents');
    const { definition: before, ...row } = await requireCurrentAgent(tx.db, ref);
    const definition = revised(before, fields);
    if (jsonEquals(definition, before)) throw new Refusal('no_changes', 'The Agent is already as given.');
    return save(tx, request, definition, row);
  });
  return { updated: !isRepeat, ...(await savedView(service, result)) };
}

async function save(tx: Tx, request: Request, definition: AgentDefinition, previous?: AgentRow) {
  const holder = await findAgent(tx.db, definition.handle);
  if (holder?.status === 'active' && holder.id !== previous?.id) {
    const message = `The Agent ${holder.id} has the handle "${definition.handle}". Choose another, or replace that Agent.`;
    throw new Refusal('invalid_request', message);
  }
  const { id, revision } = await putAgent(tx, definition, previous);
  await audit(tx, request.caller.name, previous ? 'replace_agent' : 'create_agent', `${id}@${revision}`);
  return { id, revision };
}

async function handleFor(db: Db, name: string): Promise<string> {
  const base =
    name
      .toLowerCase()
      .match(/[\p{L}\p{M}\p{N}]+/gu)
      ?.join('-') ?? 'agent';
  for (let count = 1; ; count++) {
    const handle = count === 1 ? base : `${base}-${count}`;
    if ((await findAgent(db, handle))?.status !== 'active') return handle;
  }
}

export async function disableAgents(service: Service, request: Request, refs: AgentRef[]) {
  const { result } = await once(service, request, async (tx) => {
    await tx.lock('agents');
    const receipts = [];
    for (const { id, revision } of refs) {
      const agent = await findAgent(tx.db, id);
      const outcome = agent ? await disable(tx, request, agent, revision) : 'agent_not_found';
      receipts.push({ agentId: agent?.id ?? id, expectedRevision: revision ?? null, outcome });
    }
    return receipts;
  });
  return { receipts: result };
}

async function disable(tx: Tx, request: Request, agent: Agent, revision: number | undefined): Promise<string> {
  if (revision && revision !== agent.revision) return 'revision_conflict';
  if (agent.status === 'disabled') return 'already_disabled';
  await tx.db.updateTable('agents').set({ status: 'disabled' }).where('id', '=', agent.id).execute();
  await audit(tx, request.caller.name, 'disable_agent', agent.id);
  return 'disabled';
}

function shortView({ id, revision, name, handle, model, status, createdAt }: AgentRow) {
  return { id, revision, name, handle, model, status, createdAt: isoTime(createdAt) };
}

export async function inspectAgent({ store: { db } }: Service, ref: AgentRef) {
  const agent = await requireAgent(db, ref.id);
  const { revision = agent.revision } = ref;
  const revisions = db.selectFrom('agentRevisions').select('definition').where('agentId', '=', agent.id);
  const row = await revisions.where('revision', '=', revision).executeTakeFirst();
  if (!row) throw new Refusal('agent_not_found', `The Agent has revisions 1 to ${agent.revision}, not ${revision}.`);
  return { ...shortView(agent), revision, ...decode(row.definition), capabilityGrants: [], blueprint: null };
}

export async function listAgents(
  { store }: Service,
  { name, model, status, cursor, limit }: Paging & Partial<Pick<AgentRow, 'name' | 'model' | 'status'>>,
) {
  let agents = store.db.selectFrom('agents').selectAll();
  if (name) agents = agents.where(containsText(['name'], name));
  if (model) agents = agents.where('model', '=', model);
  if (status) agents = agents.where('status', '=', status);
  const { rows, nextCursor } = await pageBy(agents, 'position', { cursor, limit });
  return { agents: rows.map(shortView), nextCursor };
}
