import type { Context } from 'hono';
import { createContext, useContext } from 'hono/jsx';
import { type Access, type Caller, hasAccess } from '../../service/access.js';

/** Who is looking at which page. Links are relative to `base`, which holds the public URL's own path. */
export interface Visit {
  base: string;
  /** The page with its query, relative to `base`. */
  here: string;
  session?: { caller: Caller; formToken: string; openGates: number };
}

export type ConsoleEnv = {
  Bindings: { authenticateLocal(token: string): Caller | undefined };
  Variables: { visit: Visit; caller: Caller };
};
export type ConsoleContext = Context<ConsoleEnv>;

export const VisitContext = createContext<Visit>({ base: '', here: '' });

export const useVisit = () => useContext(VisitContext);

export function useAccess(needed: Access): boolean {
  const { session } = useVisit();
  return session !== undefined && hasAccess(session.caller, needed);
}

/** The present page with some of its query changed. */
export function useLink(changes: Record<string, string | number | undefined>): string {
  const [page, ...search] = useVisit().here.split('?');
  const query = new URLSearchParams(search.join('?'));
  for (const [name, value] of Object.entries(changes)) {
    if (value === undefined) query.delete(name);
    else query.set(name, String(value));
  }
  return query.size > 0 ? `${page}?${query}` : `${page}`;
}

/** A page of the console, for a redirect. Anything else gives the inbox. */
export function ownPage(wanted: string | null | undefined): string {
  return wanted && /^(runs|catalog)?(\/[\w-]+)*(\?[!-~]*)?$/.test(wanted) && !wanted.startsWith('/') ? wanted : '';
}
