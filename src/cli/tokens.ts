import { readEnvironment } from '../host/environment.js';
import { homePath } from '../host/home.js';
import type { Access } from '../service/access.js';
import { createToken, listTokens, revokeToken } from '../service/tokens.js';
import type { Store } from '../store/store.js';
import { refuseInsideRun } from './operator.js';
import { admin } from './service-calls.js';
import { remoteUrl } from './service-client.js';
import { printTable } from './table.js';
import { note, print, printJson } from './terminal.js';

type Options = { json?: boolean };
const actor = 'operator';

/** Whoever can reach the database is the operator, and needs no service: that is how the first token is made. */
async function manage<T>(action: string, args: object, inStore: (store: Store) => Promise<T>): Promise<T> {
  refuseInsideRun('Managing tokens');
  const databaseUrl = remoteUrl() ? undefined : readEnvironment('all').databaseUrl;
  if (!databaseUrl) return admin<T>(action, args);
  const { openStore } = await import('../store/open.js');
  const { store } = await openStore({
    home: homePath(),
    databaseUrl,
    isGuest: true,
    onError: (error) => note(error.message),
  });
  return inStore(store).finally(() => store.close());
}

export async function create(name: string, { access, json }: Options & { access: Access }): Promise<void> {
  const { token } = await manage('create_token', { name, access }, async (store) => ({
    token: await createToken(store, actor, name, access),
  }));
  if (json) printJson({ name, access, token });
  else print(token);
  note(`The token "${name}" has ${access} access. It is shown this once.`);
}

export async function list({ json }: Options): Promise<void> {
  const { tokens } = await manage('list_tokens', {}, async (store) => ({ tokens: await listTokens(store) }));
  if (json) return printJson({ tokens });
  if (tokens.length === 0) return print('No named tokens.');
  printTable(
    ['NAME', 'ACCESS', 'CREATED'],
    tokens.map(({ name, access, createdAt }) => [name, access, new Date(createdAt).toISOString()]),
  );
}

export async function revoke(name: string): Promise<void> {
  await manage('revoke_token', { name }, (store) => revokeToken(store, actor, name));
  print(`Revoked the token "${name}".`);
}
