import { createSignInLink, lifetimeSeconds } from '../../service/console/passes.js';
import { requireRun } from '../../service/runs/lookup.js';
import { action } from '../actions.js';
import { runUlid } from '../pm/shared.js';

export const consoleActions = {
  console_link: action({
    summary: "Make a one-time link that signs in to the console with the caller's own access.",
    access: 'view',
    args: { runUlid: runUlid.optional() },
    async run(args, { service, caller }) {
      const run = args.runUlid === undefined ? undefined : await requireRun(service, args.runUlid);
      const url = await createSignInLink(service, caller, run?.id);
      return { url, access: caller.access, expiresInSeconds: lifetimeSeconds.link };
    },
  }),
};
