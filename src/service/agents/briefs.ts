import { messageOf } from '../../interpreter/failure.js';
import { prefixedId } from '../../store/agents/agents.js';
import { briefRevisionsOf, readBrief } from '../../store/agents/briefs.js';
import type { BriefRef, BriefRow } from '../../store/agents/tables.js';
import { audit } from '../../store/events.js';
import { newId } from '../../store/ids.js';
import { containsText } from '../../store/run-search.js';
import type { Db, Tx } from '../../store/store.js';
import { Refusal } from '../refusal.js';
import { once, type Request } from '../requests.js';
import type { Service } from '../service.js';
import { type Paging, pageBy } from './listing.js';
import { fingerprint, isoTime } from './run-view.js';

const maxBriefBytes = 32_768;
const maxContextBytes = 65_536;
const credential =
  /-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----|\b(AKIA[A-Z\d]{16}|gh[pousr]_\w{36}|sk-(ant|proj)-[\w-]{32})/;

export type BriefVersion = { id: string; revision: number };
type Content = { mediaType: string; content: string };

async function requireBrief(db: Db, id: string): Promise<BriefRow> {
  const brief = await db.selectFrom('briefs').selectAll().where('id', '=', id).executeTakeFirst();
  if (brief) return brief;
  throw new Refusal('brief_not_found', `There is no Brief ${id}. List them with crewhelm_inspect_context.`);
}

async function lockCurrent(tx: Tx, { id, revision }: BriefVersion): Promise<BriefRow> {
  await tx.lock(id);
  const brief = await requireBrief(tx.db, id);
  if (brief.currentRevision === revision) return brief;
  const message = `The Brief is at revision ${brief.currentRevision}, not ${revision}. Inspect it, and use the Brief that is returned.`;
  throw new Refusal('revision_conflict', message);
}

function checked({ mediaType, content: given }: Content) {
  const content = given.replace(/^\ufeff/, '').replace(/\r\n?/g, '\n');
  const facts = fingerprint(content);
  const invalid = (problem: string) => new Refusal('invalid_request', `content: ${problem}.`);
  if (facts.sizeBytes === 0 || facts.sizeBytes > maxBriefBytes)
    throw invalid(`it is ${facts.sizeBytes} bytes, and a Brief holds 1 to ${maxBriefBytes}`);
  const control = /(?![\t\n])\p{Cc}|\p{Surrogate}/u.exec(content);
  if (control) {
    const line = content.slice(0, control.index).split('\n').length;
    throw invalid(`line ${line} holds ${JSON.stringify(control[0])}, a control character or half a surrogate pair`);
  }
  if (credential.test(content)) {
    const message = 'The content seems to hold a private key or an access token, and Briefs go to models. Take it out.';
    throw new Refusal('suspected_secret', message);
  }
  try {
    if (mediaType === 'application/json') JSON.parse(content);
  } catch (thrown) {
    throw invalid(`it is not JSON: ${messageOf(thrown)}`);
  }
  return { mediaType, content, ...facts };
}

async function addVersion(
  tx: Tx,
  request: Request,
  { id, revision }: BriefVersion,
  content: ReturnType<typeof checked>,
) {
  await tx.db
    .insertInto('briefRevisions')
    .values({ briefId: id, revision, createdAt: tx.now, ...content })
    .execute();
  await audit(tx, request.caller.name, revision === 1 ? 'create_brief' : 'revise_brief', `${id}@${revision}`);
  return { id, revision };
}

export async function createBrief(service: Service, request: Request, { name, ...given }: Content & { name: string }) {
  const content = checked(given);
  const { result, isRepeat } = await once(service, request, async (tx) => {
    const id = prefixedId('brief');
    const row = { id, name, position: newId(), currentRevision: 1, createdAt: tx.now, updatedAt: tx.now };
    await tx.db.insertInto('briefs').values(row).execute();
    return addVersion(tx, request, { id, revision: 1 }, content);
  });
  return { applied: !isRepeat, ...(await inspectBrief(service, result)) };
}

export async function reviseBrief(service: Service, request: Request, ref: BriefVersion, given: Content) {
  const content = checked(given);
  const { result, isRepeat } = await once(service, request, async (tx) => {
    const { id } = await lockCurrent(tx, ref);
    const before = await readBrief(tx.db, ref);
    if (before?.digest === content.digest && before.mediaType === content.mediaType)
      throw new Refusal('no_changes', 'The Brief already has this content.');
    const revision = ref.revision + 1;
    await tx.db
      .updateTable('briefs')
      .set({ currentRevision: revision, updatedAt: tx.now })
      .where('id', '=', id)
      .execute();
    return addVersion(tx, request, { id, revision }, content);
  });
  return { applied: !isRepeat, ...(await inspectBrief(service, result)) };
}

export async function deleteBrief(service: Service, request: Request, ref: BriefVersion) {
  await once(service, request, async (tx) => {
    const { id } = await lockCurrent(tx, ref);
    const use = await tx.db
      .selectFrom('briefUses')
      .select('runId')
      .where('briefId', '=', id)
      .limit(1)
      .executeTakeFirst();
    if (use) {
      const message = `A Workflow or Run that is still kept uses this Brief (runUlid ${use.runId}). Delete that first.`;
      throw new Refusal('brief_busy', message);
    }
    await tx.db.deleteFrom('briefRevisions').where('briefId', '=', id).execute();
    await tx.db.deleteFrom('briefs').where('id', '=', id).execute();
    await audit(tx, request.caller.name, 'delete_brief', id);
    return id;
  });
  return { deleted: true, id: ref.id };
}

/** Keeps these revisions for as long as the run is kept. */
export async function holdBriefs(tx: Tx, runId: string, wanted: BriefVersion[]): Promise<BriefRef[]> {
  for (const id of wanted.map(({ id }) => id).sort()) await tx.lock(id);
  const briefs = [];
  for (const { id, revision } of wanted) {
    const brief = await briefRevisionsOf(tx.db)
      .where('id', '=', id)
      .where('revision', '=', revision)
      .executeTakeFirst();
    if (!brief) throw new Refusal('brief_unavailable', `There is no revision ${revision} of a Brief ${id}.`);
    await tx.db.insertInto('briefUses').values({ runId, briefId: id }).execute();
    briefs.push(brief);
  }
  const bytes = briefs.reduce((sum, { sizeBytes }) => sum + sizeBytes, 0);
  if (bytes <= maxContextBytes) return briefs;
  throw new Refusal('brief_context_too_large', `The Briefs total ${bytes} bytes; the limit is ${maxContextBytes}.`);
}

export async function readBriefVersion({ store }: Service, ref: BriefVersion) {
  const stored = await readBrief(store.db, ref);
  if (!stored) throw new Refusal('brief_not_found', `There is no revision ${ref.revision} of a Brief ${ref.id}.`);
  const { content, createdAt, ...version } = stored;
  return { brief: { ...version, createdAt: isoTime(createdAt), contentTrust: 'untrusted' }, content };
}

async function briefView(service: Service, { id, name, currentRevision, createdAt, updatedAt }: BriefRow) {
  const { brief: version } = await readBriefVersion(service, { id, revision: currentRevision });
  const { revision, mediaType, digest, sizeBytes } = version;
  return {
    id,
    name,
    status: 'active',
    currentRevision,
    versionCount: currentRevision,
    createdAt: isoTime(createdAt),
    updatedAt: isoTime(updatedAt),
    current: { revision, mediaType, digest, sizeBytes, createdAt: version.createdAt },
  };
}

export async function inspectBrief(service: Service, { id, revision }: { id: string; revision?: number }) {
  const brief = await requireBrief(service.store.db, id);
  const { brief: version } = await readBriefVersion(service, { id, revision: revision ?? brief.currentRevision });
  return { brief: await briefView(service, brief), version };
}

export async function listBriefs(service: Service, { name, ...paging }: Paging & { name?: string }) {
  const all = service.store.db.selectFrom('briefs').selectAll();
  const { rows, nextCursor } = await pageBy(name ? all.where(containsText(['name'], name)) : all, 'position', paging);
  return { briefs: await Promise.all(rows.map((row) => briefView(service, row))), nextCursor };
}
