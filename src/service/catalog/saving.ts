import type { Compiled } from '../../definitions/compile.js';
import { childTargetName } from '../../interpreter/plan.js';
import { findDefinitions, putDefinition } from '../../store/definitions.js';
import { audit } from '../../store/events.js';
import { encode } from '../../store/json-text.js';
import { putRevision } from '../../store/revisions.js';
import type { DefinitionRow } from '../../store/tables.js';
import { actorOf } from '../actors.js';
import { Refusal } from '../refusal.js';
import { once, type Request } from '../requests.js';
import type { Service } from '../service.js';
import { definitionView } from './browsing.js';
import { callsOf, invalidDefinition, requireActive, requireValid, selectDefinition } from './lookup.js';
import { validate } from './validation.js';

const provenanceKeys = ['packKey', 'capabilityKey', 'sourceRelpath'] as const;

export interface Saving extends Partial<Record<(typeof provenanceKeys)[number], string>> {
  overwrite?: boolean;
  expectedContentHash?: string;
  /** A pack is the source of its definitions, so importing it replaces what an earlier import of it saved. */
  fromPack?: boolean;
  actorHandle?: string;
}

export async function saveDefinition(service: Service, request: Request, compiled: Compiled, saving: Saving) {
  if (Boolean(saving.overwrite) !== (saving.expectedContentHash !== undefined)) {
    throw new Refusal('invalid_request', 'Give `overwrite: true` and `expectedContentHash` together, or neither.');
  }
  const { valid, diagnostics } = await validate(service, compiled);
  if (!valid || !compiled.valid) throw invalidDefinition(diagnostics);
  const revision = requireValid(compiled);
  const { id: revisionId, contentHash, format, plan } = revision;
  const { key: workflowKey, version, name, description = null } = plan;
  const actor = await actorOf(service.store.db, request.caller, saving.actorHandle);

  const { result, isRepeat } = await once(service, request, async (tx) => {
    await tx.lock('catalog');
    const [existing] = await findDefinitions(tx.db, { workflowKey, version });
    const row: DefinitionRow = {
      workflowKey,
      version,
      revisionId,
      contentHash,
      format,
      name,
      description,
      calls: encode([...new Set(callsOf(plan).map(childTargetName))]),
      packKey: saving.packKey ?? compiled.packKey ?? existing?.packKey ?? null,
      capabilityKey: saving.capabilityKey ?? compiled.capabilityKey ?? existing?.capabilityKey ?? null,
      sourceRelpath: saving.sourceRelpath ?? existing?.sourceRelpath ?? null,
      managedBy: saving.fromPack ? 'pack' : 'local',
      lifecycleStatus: 'active',
      createdAt: existing?.createdAt ?? tx.now,
      updatedAt: tx.now,
    };
    if (existing) checkReplacement(existing, row, saving);
    else if (saving.overwrite)
      throw new Refusal(
        'not_found',
        `There is no ${workflowKey}@${version} to overwrite. Save it without \`overwrite\`.`,
      );
    const change = !existing ? 'created' : existing.contentHash === contentHash ? 'unchanged' : 'overwritten';
    await putRevision(tx.db, revision, tx.now);
    // The same text may compile to a better plan than it did in an earlier release.
    await putDefinition(tx, existing && change === 'unchanged' ? { ...existing, revisionId } : row);
    if (change !== 'unchanged') await audit(tx, actor, 'save_definition', `${workflowKey}@${version} ${contentHash}`);
    return change;
  });
  const saved = await selectDefinition(service.store.db, { workflowKey, version });
  const change = isRepeat ? 'unchanged' : result;
  return { definition: definitionView(saved.row, saved.revision), created: change === 'created', change, diagnostics };
}

function checkReplacement(existing: DefinitionRow, next: DefinitionRow, saving: Saving): void {
  const name = `${existing.workflowKey}@${existing.version}`;
  const isSame = existing.contentHash === next.contentHash;
  if (!isSame) requireActive(existing);
  if (saving.overwrite && saving.expectedContentHash !== existing.contentHash) {
    const message = `${name} now has the hash ${existing.contentHash}. Reload it with "get", merge your change, and save again.`;
    throw new Refusal('stale_hash', message);
  }
  const isPackUpdate = saving.fromPack && existing.managedBy === 'pack' && existing.packKey === next.packKey;
  if (isPackUpdate) return;
  if (!isSame && !saving.overwrite) {
    const guard = `overwrite: true and expectedContentHash: "${existing.contentHash}"`;
    throw new Refusal('stale_hash', `${name} is saved with other content. Raise the version, or save with ${guard}.`);
  }
  const changed = saving.fromPack ? undefined : provenanceKeys.find((key) => existing[key] !== next[key]);
  if (changed) {
    throw new Refusal(
      'invalid_request',
      `A saved version keeps its provenance: the ${changed} of ${name} is ${JSON.stringify(existing[changed])}.`,
    );
  }
}
