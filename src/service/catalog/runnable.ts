import { didYouMean } from '../../definitions/diagnostics.js';
import { findDefinitions } from '../../store/definitions.js';
import type { Revision } from '../../store/revisions.js';
import { Refusal } from '../refusal.js';
import type { Service } from '../service.js';
import { requireActive, requireValid, selectDefinition } from './lookup.js';
import { fileNamed, readWorkflowFolders } from './workflow-files.js';

/** `KEY@VERSION` is a saved version. A bare name is a file of the workflow folders, or else the newest saved version. */
export async function revisionToRun({ store, settings }: Service, name: string): Promise<Revision> {
  const [, workflowKey = name, version] = /^(.+)@(.+)$/s.exec(name) ?? [];
  const files = version ? [] : await readWorkflowFolders(settings);
  const file = fileNamed(files, name);
  if (file) return requireValid(file.compiled, file.file);
  if ((await findDefinitions(store.db, { workflowKey })).length === 0) {
    const saved = await findDefinitions(store.db, { lifecycleStatus: 'active' });
    const known = new Set([...files.map((each) => each.name), ...saved.map((row) => row.workflowKey)]);
    const hint = known.size > 0 ? didYouMean(workflowKey, known) : 'Add one with `holdfast import`.';
    throw new Refusal('not_found', `No file or workflow is named "${workflowKey}". ${hint}`);
  }
  const { row, revision } = await selectDefinition(store.db, { workflowKey, version });
  requireActive(row);
  return revision;
}
