import { existsSync } from 'node:fs';
import { resolve } from 'node:path';
import { didYouMean } from '../../definitions/diagnostics.js';
import { findDefinitions } from '../../store/definitions.js';
import type { Revision } from '../../store/revisions.js';
import { type Caller, hasAccess } from '../access.js';
import { activeRevision, requireValid, selectDefinition } from '../catalog/lookup.js';
import { fileNamed, readWorkflowFile, readWorkflowFolders } from '../catalog/workflow-files.js';
import { Refusal } from '../refusal.js';
import type { Service } from '../service.js';

/** A file of the workflow folders, else a saved KEY or KEY@VERSION, else a path for a local `full` caller. */
export async function revisionNamed({ store, settings }: Service, caller: Caller, name: string): Promise<Revision> {
  const files = await readWorkflowFolders(settings);
  const file = fileNamed(files, name);
  if (file) return requireValid(file.compiled, file.file);

  const [, workflowKey = name, version] = /^(.+)@([^@/]+)$/.exec(name) ?? [];
  if ((await findDefinitions(store.db, { workflowKey })).length > 0) {
    return activeRevision(await selectDefinition(store.db, { workflowKey, version }));
  }
  if (/\/|\.(ya?ml|json)$/i.test(name)) return revisionAt(caller, name);

  const saved = await findDefinitions(store.db, { lifecycleStatus: 'active' });
  const names = new Set([...files.map((each) => each.name), ...saved.map((row) => row.workflowKey)]);
  const folders = settings.config().workflowFolders.join(', ');
  throw new Refusal(
    'not_found',
    `There is no workflow "${name}". ${didYouMean(name, names)} Workflow files are read from ${folders}.`,
  );
}

async function revisionAt(caller: Caller, path: string): Promise<Revision> {
  if (caller.cwd === undefined || !hasAccess(caller, 'full')) {
    throw new Refusal(
      'forbidden',
      `Only the local CLI and bridge may run a file by its path. Put "${path}" in a workflow folder, or save it, and give its name.`,
    );
  }
  const file = resolve(caller.cwd, path);
  if (existsSync(file)) return requireValid((await readWorkflowFile(file)).compiled, file);
  throw new Refusal('not_found', `There is no file ${file}. For one in a workflow folder, leave out the extension.`);
}
