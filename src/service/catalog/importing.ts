import { findUserTool, putUserTool } from '../../activities/user-tools.js';
import { compileDefinition } from '../../definitions/compile.js';
import { contentHash } from '../../definitions/source.js';
import { parseUserToolManifest } from '../../definitions/user-tool-manifest.js';
import { asText, type JsonObject, jsonEquals, readPath } from '../../interpreter/json.js';
import { limits, overLimit } from '../../interpreter/limits.js';
import { findAgent } from '../../store/agents/agents.js';
import { findDefinitions } from '../../store/definitions.js';
import { audit } from '../../store/events.js';
import { type AgentFields, createAgent, replaceAgent, revised } from '../agents/agents.js';
import { Refusal } from '../refusal.js';
import type { Request } from '../requests.js';
import type { Service } from '../service.js';
import { invalidDefinition, requireValid } from './lookup.js';
import { saveDefinition } from './saving.js';

export const toolFilesLimitBytes = limits.resultBytes;

interface DefinitionFile {
  text: string;
  defaultName: string;
  pack?: { key: string; path: string };
  overwrite?: boolean;
}

function otherContent(name: string, fix: string): Refusal {
  return new Refusal('stale_hash', `${name} is installed with other content. ${fix}, or import it with --overwrite.`);
}

export async function importDefinition(service: Service, request: Request, file: DefinitionFile) {
  const { text, defaultName, pack } = file;
  const compiled = compileDefinition({ text, defaultName });
  const { key: workflowKey, version } = requireValid(compiled).plan;
  const name = `${workflowKey}@${version}`;
  const [replaced] = file.overwrite ? await findDefinitions(service.store.db, { workflowKey, version }) : [];
  const { change, diagnostics } = await saveDefinition(service, request, compiled, {
    ...(pack && { fromPack: true, packKey: pack.key, sourceRelpath: pack.path }),
    ...(replaced && { overwrite: true, expectedContentHash: replaced.contentHash }),
  }).catch((thrown) => {
    const isTaken = thrown instanceof Refusal && thrown.code === 'stale_hash' && !replaced;
    throw isTaken ? otherContent(name, 'Raise its version') : thrown;
  });
  return { name, change, diagnostics };
}

/** `files` has the base64 of each file that the manifest lists, by its path there. */
export async function importUserTool(
  { store }: Service,
  { caller }: Request,
  given: { text: string; files: JsonObject; overwrite?: boolean },
) {
  const parsed = parseUserToolManifest(given.text);
  if ('diagnostics' in parsed) throw invalidDefinition(parsed.diagnostics, 'The manifest');
  const { manifest } = parsed;
  const files = manifest.files.map(({ path, executable = false }) => {
    const base64 = readPath(given.files, [path]);
    if (base64 === undefined) throw new Refusal('invalid_request', `The tool's file "${path}" was not sent.`);
    return { path, executable, base64: asText(base64) };
  });
  const bytes = files.reduce((sum, { base64 }) => sum + Buffer.byteLength(base64, 'base64'), 0);
  if (bytes > toolFilesLimitBytes) {
    throw new Refusal('too_large', overLimit("The total of the tool's files", bytes, toolFilesLimitBytes));
  }
  const tool = { manifest, files, contentHash: contentHash({ manifest, files }) };
  const { id, revision } = manifest;
  const name = `${id}@${revision}`;

  const change = await store.write(async (tx) => {
    await tx.lock('catalog');
    const installed = await findUserTool(tx.db, { id, revision });
    if (installed?.contentHash === tool.contentHash) return 'unchanged';
    if (installed && !given.overwrite) throw otherContent(name, 'Raise its revision');
    await putUserTool(tx, tool);
    await audit(tx, caller.name, 'import_tool', `${name} ${tool.contentHash}`);
    return installed ? 'overwritten' : 'created';
  });
  const pins = manifest.actions
    .filter(({ execution }) => execution === 'supported')
    .map(({ id: action, inputSchema, outputSchema }) => {
      return { id, action, revision, contentHash: tool.contentHash, inputSchema, outputSchema };
    });
  return { name, change, pins };
}

/** An Agent that is replaced keeps the fields that are not given. */
export async function importAgent(
  service: Service,
  request: Request,
  { overwrite, ...fields }: AgentFields & { handle: string; overwrite?: boolean },
) {
  const { handle } = fields;
  const installed = await findAgent(service.store.db, handle);
  if (installed?.status !== 'active') {
    await createAgent(service, request, fields);
    return { name: handle, change: 'created' };
  }
  if (jsonEquals(revised(installed.definition, fields), installed.definition)) {
    return { name: handle, change: 'unchanged' };
  }
  if (!overwrite) throw otherContent(`The Agent "${handle}"`, 'Give it another handle');
  await replaceAgent(service, request, installed, fields);
  return { name: handle, change: 'overwritten' };
}
