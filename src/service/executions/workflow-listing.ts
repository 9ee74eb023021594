import type { Field } from '../../interpreter/plan.js';
import { findDefinitions } from '../../store/definitions.js';
import { getRevision } from '../../store/revisions.js';
import { invalidDefinition } from '../catalog/lookup.js';
import { readWorkflowFolders, type WorkflowFile } from '../catalog/workflow-files.js';
import type { Service } from '../service.js';

export interface ListedWorkflow {
  name: string;
  /** Null for a saved definition. */
  file: string | null;
  description: string | null;
  sizeBytes: number;
  body: string;
  params?: Record<string, Field>;
  /** Why the name does not run this file. */
  error?: string;
}

/** Every file of the workflow folders, then the newest active version of each saved key that no file hides. */
export async function listWorkflows({ store, settings }: Service): Promise<ListedWorkflow[]> {
  const taken = new Map<string, string | null>();
  const workflows: ListedWorkflow[] = [];
  for (const file of await readWorkflowFolders(settings)) {
    workflows.push(listingOf(file, taken.get(file.name)));
    if (!taken.has(file.name)) taken.set(file.name, file.file);
  }
  for (const row of await findDefinitions(store.db, { lifecycleStatus: 'active' })) {
    const { workflowKey: name, description } = row;
    if (taken.has(name)) continue;
    taken.set(name, null);
    const { definition, plan } = await getRevision(store.db, row.revisionId);
    const body = JSON.stringify(definition);
    workflows.push({ name, file: null, description, sizeBytes: Buffer.byteLength(body), body, params: plan.inputs });
  }
  return workflows;
}

function listingOf({ name, file, sizeBytes, text: body, compiled }: WorkflowFile, hiddenBy?: string | null) {
  const listing: ListedWorkflow = { name, file, description: null, sizeBytes, body };
  if (!compiled.valid) return { ...listing, error: invalidDefinition(compiled.diagnostics, file).message };
  const { description = null, inputs: params } = compiled.plan;
  const error = hiddenBy ? `The name "${name}" runs ${hiddenBy}, which comes first. Rename one of them.` : undefined;
  return { ...listing, description, params, error };
}
