import { randomBytes } from 'node:crypto';
import { Refusal } from './refusal.js';

export const accessLevels = ['view', 'use', 'full', 'operator'] as const;
export type Access = (typeof accessLevels)[number];

export interface Caller {
  /** The token's name. Request ids are scoped to it. */
  name: string;
  access: Access;
  /** Set for the local CLI and bridge: the directory that the caller works in. */
  cwd?: string;
}

export const newToken = () => `hf_${randomBytes(32).toString('base64url')}`;

export function hasAccess(caller: Caller, needed: Access): boolean {
  return accessLevels.indexOf(caller.access) >= accessLevels.indexOf(needed);
}

export function requireAccess(caller: Caller, needed: Access, what: string): void {
  if (hasAccess(caller, needed)) return;
  const next =
    needed === 'operator'
      ? 'Trusted operator identity is required: ask a person to do it with the holdfast CLI or the console.'
      : `Ask the operator for a token with ${needed} access.`;
  throw new Refusal('forbidden', `${what} needs ${needed} access, and this caller has ${caller.access}. ${next}`);
}
