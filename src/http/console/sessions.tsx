import { Hono, type MiddlewareHandler } from 'hono';
import { deleteCookie, getCookie, setCookie } from 'hono/cookie';
import { timingSafeEqual } from 'hono/utils/buffer';
import { callerOf, formTokenOf, lifetimeSeconds, redeemLink, signIn, signOut } from '../../service/console/passes.js';
import { countOpenGates } from '../../service/console/shown-waits.js';
import { Refusal } from '../../service/refusal.js';
import type { Service } from '../../service/service.js';
import { authenticate } from '../../service/tokens.js';
import { formOf } from './forms.js';
import { SignInPage } from './pages/sign-in.js';
import { goTo, page } from './replies.js';
import { type ConsoleContext, type ConsoleEnv, ownPage } from './visit.js';

const sessionCookie = 'holdfast_session';
/** The page that was asked for, kept while its reader fetches a link from a terminal. */
const nextCookie = 'holdfast_next';
const spentLink = 'This link has been used or has expired.';

/** Lax, so that a link in a chat message opens signed in. No GET changes anything. */
function cookieOptions({ settings }: Service, c: ConsoleContext, maxAge?: number) {
  const secure = settings.publicUrl.startsWith('https:');
  return { path: c.var.visit.base.slice(0, -1), httpOnly: true, sameSite: 'Lax', secure, maxAge } as const;
}

export function signInRoutes(service: Service) {
  const { store } = service;
  return new Hono<ConsoleEnv>()
    .get('/sign-in', async (c) => {
      const { code, next } = c.req.query();
      const holder = code ? await callerOf(store, 'link', code) : undefined;
      const link = code && holder ? { code, holder } : undefined;
      return page(c, <SignInPage link={link} next={ownPage(next)} problem={code && !link ? spentLink : undefined} />);
    })
    .post('/sign-in', async (c) => {
      const form = await formOf(c);
      const code = form.get('code');
      const token = form.get('token')?.trim() ?? '';
      const next = ownPage(form.get('next') || getCookie(c, nextCookie));
      const caller = code ? undefined : (c.env.authenticateLocal(token) ?? (await authenticate(store, token)));
      const secret = code ? await redeemLink(store, code) : caller && (await signIn(store, caller));
      if (!secret) {
        return page(c, <SignInPage next={next} problem={code ? spentLink : 'The token is unknown or revoked.'} />, 401);
      }
      setCookie(c, sessionCookie, secret, cookieOptions(service, c, lifetimeSeconds.session));
      deleteCookie(c, nextCookie, cookieOptions(service, c));
      return goTo(c, next);
    });
}

export function requireSession(service: Service): MiddlewareHandler<ConsoleEnv> {
  return async (c, next) => {
    const secret = getCookie(c, sessionCookie) ?? '';
    const caller = await callerOf(service.store, 'session', secret);
    const isChange = c.req.method === 'POST';
    if (!caller) {
      if (isChange) throw new Refusal('unauthorized', 'You are signed out, so nothing was changed. Sign in again.');
      const wanted = ownPage(c.var.visit.here);
      setCookie(c, nextCookie, wanted, cookieOptions(service, c, lifetimeSeconds.link));
      return goTo(c, wanted ? `sign-in?${new URLSearchParams({ next: wanted })}` : 'sign-in');
    }
    const formToken = formTokenOf(secret);
    c.set('caller', caller);
    c.var.visit.session = { caller, formToken, openGates: await countOpenGates(service) };
    if (isChange && !(await timingSafeEqual((await formOf(c)).get('formToken') ?? '', formToken))) {
      throw new Refusal('forbidden', 'This form is not from your present session. Reload the page and send it again.');
    }
    return next();
  };
}

export function signOutRoutes(service: Service) {
  return new Hono<ConsoleEnv>().post('/sign-out', async (c) => {
    await signOut(service.store, getCookie(c, sessionCookie) ?? '');
    deleteCookie(c, sessionCookie, cookieOptions(service, c));
    return goTo(c, 'sign-in');
  });
}
