import { Refusal } from '../service/refusal.js';
import { type ListedRun, pm } from './service-calls.js';
import { readStagedWorkflow } from './staged-workflow.js';

/** An id begins with its time, so fewer characters would name hours of runs. Anything else is left to the service. */
const beginning = /^[0-9A-Z]{8,25}$/;

/** Takes an id in either case, the beginning of one that no other run shares, or the id of an Agent's Workflow. */
export async function wholeRunId(typed: string): Promise<string> {
  if (typed.startsWith('workflow_')) return (await readStagedWorkflow(typed)).runUlid;
  const id = typed.trim().toUpperCase();
  if (!beginning.test(id)) return id;
  const { runs } = await pm<{ runs: ListedRun[] }>('list_runs', { query: id, limit: 500 });
  const matches = runs.map(({ runUlid }) => runUlid).filter((runUlid) => runUlid.startsWith(id));
  if (matches.length < 2) return matches[0] ?? id;
  throw new Refusal(
    'invalid_request',
    `More than one run begins with ${id}: ${matches.slice(0, 5).join(', ')}. Give more of the id.`,
  );
}
