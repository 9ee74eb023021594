import { z } from 'zod';
import { accessLevels } from '../../service/access.js';
import { createToken, listTokens, revokeToken } from '../../service/tokens.js';
import { action } from '../actions.js';
import { text } from '../arguments.js';

export const tokenActions = {
  create_token: action({
    summary: 'Create a named token. It is shown this once.',
    access: 'operator',
    args: { name: text(), access: z.enum(accessLevels) },
    run: async ({ name, access }, { service, caller }) => ({
      name,
      access,
      token: await createToken(service.store, caller.name, name, access),
    }),
  }),

  list_tokens: action({
    summary: 'List the named tokens.',
    access: 'operator',
    args: {},
    run: async (_args, { service }) => ({ tokens: await listTokens(service.store) }),
  }),

  revoke_token: action({
    summary: 'Revoke a named token.',
    access: 'operator',
    args: { name: text() },
    async run({ name }, { service, caller }) {
      await revokeToken(service.store, caller.name, name);
      return { revoked: name };
    },
  }),
};
