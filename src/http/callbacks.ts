import { MIMEType } from 'node:util';
import { type Context, Hono } from 'hono';
import type { ContentfulStatusCode } from 'hono/utils/http-status';
import { messageOf } from '../interpreter/failure.js';
import { type Json, parseJson } from '../interpreter/json.js';
import { limits } from '../interpreter/limits.js';
import { Refusal } from '../service/refusal.js';
import { deliverCallback, requireCallbackToken } from '../service/runs/callbacks.js';
import { fromJsonText, looksLikeCollection } from '../service/runs/json-text.js';
import { noteRejection } from '../service/runs/unused-callbacks.js';
import type { Service } from '../service/service.js';
import { limitBodyTo } from './guards.js';
import { statusOf } from './statuses.js';

const waitStatuses: Record<string, ContentfulStatusCode> = {
  input_conflict: 409,
  wait_closed: 410,
  invalid_request: 422,
};

export function callbackRoutes(service: Service): Hono {
  const app = new Hono();
  app.all(
    '/:token',
    (c, next) => {
      requireCallbackToken(service, c.req.param('token'));
      if (c.req.method === 'POST') return next();
      // Link previews and scanners follow URLs, and must not complete a wait by doing so.
      c.header('Allow', 'POST');
      throw new Refusal('method_not_allowed', 'Nothing was changed. POST to this URL to complete the wait.');
    },
    limitBodyTo(limits.callbackBytes),
    async (c) => {
      const input = { outcome: c.req.query('outcome'), payload: await payloadOf(c) };
      const receipt = await deliverCallback(service, c.req.param('token'), input);
      return c.json({ ok: true, ...receipt }, receipt.early && !receipt.duplicate ? 202 : 200);
    },
  );
  app.onError(async (error, c) => {
    if (error instanceof Refusal) {
      const { code, message } = error;
      if (code === 'invalid_request' || code === 'too_large')
        await noteRejection(service, c.req.param('token') ?? '', message);
      return c.json({ ok: false, error: { code, message } }, waitStatuses[code] ?? statusOf(error));
    }
    service.log.error({ err: error }, 'A callback could not be stored.');
    c.header('Retry-After', '5');
    return c.json(
      { ok: false, error: { code: 'unavailable', message: 'The callback was not stored. Send it again.' } },
      503,
    );
  });
  return app;
}

async function payloadOf(c: Context): Promise<Json> {
  const bytes = await c.req.arrayBuffer();
  if (bytes.byteLength === 0) return null;
  try {
    const type = new MIMEType(c.req.header('content-type') || 'application/octet-stream');
    if (type.essence === 'multipart/form-data') return await formOf(await c.req.formData());
    const text = new TextDecoder(type.params.get('charset') ?? 'utf-8', { fatal: true }).decode(bytes);
    const isForm = type.essence === 'application/x-www-form-urlencoded';
    // `curl -d '{...}'` and a bare `fetch` send JSON under the type of a form or of text.
    if (/(^|\+)json$/.test(type.subtype) || (isForm && looksLikeCollection(text))) return parseJson(text);
    return isForm ? await formOf(new URLSearchParams(text)) : looksLikeCollection(text) ? fromJsonText(text) : text;
  } catch (thrown) {
    throw new Refusal('invalid_request', `The body cannot be read as its content type says: ${messageOf(thrown)}.`);
  }
}

/** A name that repeats gives a list. */
async function formOf(form: Iterable<[string, string | Blob]>): Promise<Json> {
  const fields = new Map<string, string[]>();
  for (const [name, value] of form) {
    fields.getOrInsert(name, []).push(typeof value === 'string' ? value : await value.text());
  }
  return Object.fromEntries(
    [...fields].map(([name, values]) => [name, values.length === 1 ? (values[0] ?? '') : values]),
  );
}
