import { createHash, timingSafeEqual } from 'node:crypto';
import { type Caller, newToken } from '../service/access.js';
import { homeFile } from './home.js';

/** The tokens of whoever can read the home: `local` for the stdio bridge, `operator` for the CLI. */
export type Credentials = Record<'local' | 'operator', string>;

export const credentialsFile = homeFile<Credentials>('credentials.json');

const digest = (token: string) => createHash('sha256').update(token).digest();

/** Makes the home's tokens if it has none, and returns the check for them. */
export function localAuthenticator(home: string): (token: string) => Caller | undefined {
  let credentials = credentialsFile.read(home);
  if (!credentials) {
    credentials = { local: newToken(), operator: newToken() };
    credentialsFile.write(home, credentials);
  }
  const local = digest(credentials.local);
  const operator = digest(credentials.operator);
  return (token) => {
    const given = digest(token);
    if (timingSafeEqual(given, local)) return { name: 'local', access: 'full' };
    if (timingSafeEqual(given, operator)) return { name: 'operator', access: 'operator' };
    return undefined;
  };
}
