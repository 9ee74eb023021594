import { randomBytes } from 'node:crypto';
import { audit } from '../../store/events.js';
import { hashOf } from '../../store/ids.js';
import type { Db, Store, Tx } from '../../store/store.js';
import type { Tables } from '../../store/tables.js';
import { accessLevels, type Caller } from '../access.js';
import { Refusal } from '../refusal.js';
import type { Service } from '../service.js';
import { reservedNames } from '../tokens.js';

/* A pass stands in for a token: as a one-time link, or as a browser's session. The store has only its hash. */

type Pass = Tables['consolePasses'];
type Holder = Pick<Pass, 'name' | 'access' | 'tokenHash'>;

export const lifetimeSeconds = { link: 10 * 60, session: 12 * 60 * 60 };

async function issue(tx: Tx, kind: Pass['kind'], { name, access, tokenHash }: Holder): Promise<string> {
  const secret = randomBytes(32).toString('base64url');
  const expiresAt = tx.now + lifetimeSeconds[kind] * 1000;
  await tx.db.deleteFrom('consolePasses').where('expiresAt', '<=', tx.now).execute();
  const pass = { hash: hashOf(secret), kind, name, access, tokenHash, expiresAt };
  await tx.db.insertInto('consolePasses').values(pass).execute();
  if (kind === 'session') await audit(tx, name, 'sign_in', 'console');
  return secret;
}

/** Tied to the token itself, so that a new token of the same name does not revive the passes of a revoked one. */
async function holderOf(db: Db, { name, access }: Caller): Promise<Holder> {
  if (reservedNames.includes(name)) return { name, access, tokenHash: null };
  const token = await db.selectFrom('tokens').select('hash').where('name', '=', name).executeTakeFirst();
  if (!token) throw new Refusal('unauthorized', 'The token has been revoked.');
  return { name, access, tokenHash: token.hash };
}

function validPass(db: Db, kind: Pass['kind'], secret: string): Promise<Pass | undefined> {
  return db
    .selectFrom('consolePasses')
    .selectAll()
    .where((where) => where.and({ hash: hashOf(secret), kind }))
    .where('expiresAt', '>', Date.now())
    .where((where) =>
      where.or([where('tokenHash', 'is', null), where('tokenHash', 'in', db.selectFrom('tokens').select('hash'))]),
    )
    .executeTakeFirst();
}

async function endPass(tx: Tx, secret: string): Promise<boolean> {
  const deleted = await tx.db.deleteFrom('consolePasses').where('hash', '=', hashOf(secret)).executeTakeFirst();
  return deleted.numDeletedRows > 0;
}

/** Whom a link or a session stands for, while it holds. Asking does not use a link up. */
export async function callerOf(store: Store, kind: Pass['kind'], secret: string): Promise<Caller | undefined> {
  const pass = await validPass(store.db, kind, secret);
  const access = accessLevels.find((level) => level === pass?.access);
  return pass && access && { name: pass.name, access };
}

export async function createSignInLink({ store, settings }: Service, caller: Caller, runId?: string): Promise<string> {
  const code = await store.write(async (tx) => issue(tx, 'link', await holderOf(tx.db, caller)));
  const query = new URLSearchParams({ code, ...(runId && { next: `runs/${runId}` }) });
  return `${settings.publicUrl}/console/sign-in?${query}`;
}

/** Gives the secret of a new session. */
export function signIn(store: Store, caller: Caller): Promise<string> {
  return store.write(async (tx) => issue(tx, 'session', await holderOf(tx.db, caller)));
}

/** Gives the secret of a new session, to one of those who present the link. */
export function redeemLink(store: Store, code: string): Promise<string | undefined> {
  return store.write(async (tx) => {
    const link = await validPass(tx.db, 'link', code);
    return link && (await endPass(tx, code)) ? issue(tx, 'session', link) : undefined;
  });
}

export async function signOut(store: Store, secret: string): Promise<void> {
  await store.write((tx) => endPass(tx, secret));
}

/** What a session's forms carry. Another site cannot read the cookie, so it cannot work this out. */
export function formTokenOf(secret: string): string {
  return hashOf(['form', secret]);
}
