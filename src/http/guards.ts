import { isIP } from 'node:net';
import { isAbsolute } from 'node:path';
import { unescape as decode } from 'node:querystring';
import type { Context, MiddlewareHandler } from 'hono';
import { bodyLimit } from 'hono/body-limit';
import type { Caller } from '../service/access.js';
import { Refusal } from '../service/refusal.js';

const parseUrl = (text: string) => (URL.canParse(text) ? new URL(text) : undefined);

/** Keeps out web pages: one that points its own name at this address, and one that calls from another origin. */
export function checkHostAndOrigin(publicUrl: string, allowedHosts: string[]): MiddlewareHandler {
  const { hostname: publicName, origin: publicOrigin } = new URL(publicUrl);
  const names = new Set(['localhost', publicName, ...allowedHosts.map((host) => parseUrl(`http://${host}`)?.hostname)]);
  return (c, next) => {
    const host = parseUrl(`http://${c.req.header('host') ?? ''}`);
    // An address cannot be rebound, only a name can.
    if (!host || !(names.has(host.hostname) || isIP(host.hostname.replace(/^\[|\]$/g, '')))) {
      throw new Refusal(
        'forbidden',
        `This service does not answer to the host "${host?.hostname ?? ''}". ` +
          'Set HOLDFAST_PUBLIC_URL, or add the name to HOLDFAST_ALLOWED_HOSTS.',
      );
    }
    const origin = c.req.header('origin');
    if (origin !== undefined && origin !== publicOrigin && parseUrl(origin)?.host !== host.host) {
      throw new Refusal('forbidden', `Requests from pages of another origin (${origin}) are refused.`);
    }
    return next();
  };
}

const lingerMs = 3000;

/** Throws away a body that is too large, for a moment: a sender that is cut off while it writes never sees the reason. */
async function discardBody(c: Context, body: ReadableStream | null): Promise<void> {
  c.header('Connection', 'close');
  const signal = AbortSignal.timeout(lingerMs);
  await body?.pipeTo(new WritableStream(), { signal, preventCancel: true }).catch(() => {});
}

export function limitBodyTo(maxBytes: number): MiddlewareHandler {
  return (c, next) => {
    const size = c.req.header('content-length');
    // `bodyLimit` never unlocks a body that it has counted. Behind an iterator, the rest can still be read.
    const chunks = size === undefined ? c.req.raw.body?.values() : undefined;
    if (chunks) {
      // It also copies the request, which fails for the server's stand-in, so it gets a standard one.
      const { url, method, headers, signal } = c.req.raw;
      c.req.raw = new Request(url, { method, headers, signal, body: ReadableStream.from(chunks), duplex: 'half' });
    }
    async function onError(): Promise<never> {
      await discardBody(c, chunks ? ReadableStream.from(chunks) : c.req.raw.body);
      const limit = `${maxBytes} bytes (${maxBytes / 1024 / 1024} MiB)`;
      throw new Refusal('too_large', `The request is ${size ?? `more than ${maxBytes}`} bytes; the limit is ${limit}.`);
    }
    return bodyLimit({ maxSize: maxBytes, onError })(c, next);
  };
}

export interface Authenticators {
  local(token: string): Caller | undefined;
  named(token: string): Promise<Caller | undefined>;
}

export function requireBearer(authenticate: Authenticators): MiddlewareHandler<{ Variables: { caller: Caller } }> {
  return async (c, next) => {
    const token = /^Bearer +(\S+)$/i.exec(c.req.header('authorization') ?? '')?.[1];
    const local = token ? authenticate.local(token) : undefined;
    const caller = local ?? (token ? await authenticate.named(token) : undefined);
    if (!caller) {
      c.header('WWW-Authenticate', 'Bearer realm="holdfast"');
      const cause = token ? 'The token is unknown or revoked.' : 'Send the header "Authorization: Bearer TOKEN".';
      throw new Refusal('unauthorized', `${cause} An operator makes a token with \`holdfast token create\`.`);
    }
    // Only a caller who can read the home chooses where commands run.
    const cwd = local ? decode(c.req.header('holdfast-cwd') ?? '') : '';
    c.set('caller', isAbsolute(cwd) ? { ...caller, cwd } : caller);
    await next();
  };
}
