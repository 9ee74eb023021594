import { asText, clip, type Json } from '../interpreter/json.js';
import { callTool } from './service-client.js';
import { indented, oneLine } from './terminal.js';

interface StagedWorkflow {
  workflowId: string;
  runUlid: string;
  objective: string;
  failure: { message: string } | null;
  currentStage: { deferral: { lastReason: string | null } | null } | null;
  deliverableContent?: Json;
}

/** By its own id or its run's. */
export async function readStagedWorkflow(workflowId: string): Promise<StagedWorkflow> {
  const operation = { kind: 'inspect_workflow', workflowId, includeDeliverable: true };
  return (await callTool<{ workflow: StagedWorkflow }>('crewhelm_inspect_work', { operation })).workflow;
}

/** What the run of an Agent's Workflow does not hold itself. */
export function describeStagedWorkflow(workflow: StagedWorkflow): string {
  const parts = {
    Objective: workflow.objective,
    'Put off because': workflow.currentStage?.deferral?.lastReason,
    Failure: workflow.failure?.message,
    Deliverable: workflow.deliverableContent,
  };
  const shown = Object.entries(parts).flatMap(([name, value]) =>
    value ? `${name}:\n${indented(clip(asText(value), 4000))}` : [],
  );
  return [oneLine(workflow.workflowId), ...shown].join('\n');
}
