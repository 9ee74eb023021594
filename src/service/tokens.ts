import { audit } from '../store/events.js';
import { hashOf } from '../store/ids.js';
import type { Store } from '../store/store.js';
import { type Access, accessLevels, type Caller, newToken } from './access.js';
import { Refusal } from './refusal.js';

/** The home's own two tokens, and the default actor. */
export const reservedNames = ['local', 'operator', 'pm'];

export async function createToken(store: Store, actor: string, name: string, access: Access): Promise<string> {
  if (!/^[A-Za-z0-9][\w.@-]{0,63}$/.test(name) || reservedNames.includes(name)) {
    const rule = `up to 64 letters, digits and "_.@-", other than ${reservedNames.join(', ')}`;
    throw new Refusal('invalid_request', `"${name}" cannot name a token. Use ${rule}.`);
  }
  const token = newToken();
  await store.write(async (tx) => {
    const insert = tx.db.insertInto('tokens').values({ name, access, hash: hashOf(token), createdAt: tx.now });
    const created = await insert.onConflict((conflict) => conflict.doNothing()).executeTakeFirst();
    if (!created.numInsertedOrUpdatedRows) {
      throw new Refusal(
        'invalid_request',
        `There is a token named "${name}" already. Revoke it, or pick another name.`,
      );
    }
    await audit(tx, actor, 'create_token', `${name} (${access})`);
  });
  return token;
}

export function listTokens(store: Store) {
  return store.db.selectFrom('tokens').select(['name', 'access', 'createdAt']).orderBy('name').execute();
}

export function revokeToken(store: Store, actor: string, name: string): Promise<void> {
  return store.write(async (tx) => {
    const { numDeletedRows } = await tx.db.deleteFrom('tokens').where('name', '=', name).executeTakeFirst();
    if (!numDeletedRows)
      throw new Refusal('not_found', `There is no token named "${name}". See \`holdfast token list\`.`);
    await audit(tx, actor, 'revoke_token', name);
  });
}

export async function authenticate(store: Store, token: string): Promise<Caller | undefined> {
  const tokens = store.db.selectFrom('tokens').select(['name', 'access']);
  const row = await tokens.where('hash', '=', hashOf(token)).executeTakeFirst();
  const access = accessLevels.find((level) => level === row?.access);
  return row && access && { name: row.name, access };
}
