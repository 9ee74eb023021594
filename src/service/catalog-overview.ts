import { listAgents } from './agents/agents.js';
import { listWorkflows } from './executions/workflow-listing.js';
import type { Service } from './service.js';

const maxAgents = 1000;

/** What a person can name: in `holdfast run`, and in a step. */
export async function catalogOverview(service: Service) {
  const workflows = (await listWorkflows(service)).map(({ name, file, description, params = {}, error }) => ({
    name,
    file,
    description,
    inputs: params,
    error,
  }));
  return { workflows, agents: (await listAgents(service, { limit: maxAgents })).agents };
}
