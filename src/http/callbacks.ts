import { MIMEType } from 'node:util';
import { type Context, Hono } from 'hono';
import { bodyLimit } from 'hono/body-limit';
import type { ContentfulStatusCode } from 'hono/utils/http-status';
import { messageOf } from '../interpreter/failure.js';
import { type Json, parseJson } from '../interpreter/json.js';
import { limits, overLimit } from '../interpreter/limits.js';
import { Refusal } from '../service/refusal.js';
import { deliverCallback, requireCallbackToken } from '../service/runs/callbacks.js';
import { fromJsonText, looksLikeCollection } from '../service/runs/starting.js';
import type { Service } from '../service/service.js';
import { discardBody } from './guards.js';

const statusOf: Record<string, ContentfulStatusCode> = {
  not_found: 404,
  method_not_allowed: 405,
  input_conflict: 409,
  wait_closed: 410,
  too_large: 413,
  invalid_request: 422,
};

function tooLarge(bytes: number): Refusal {
  return new Refusal('too_large', `${overLimit('The body', bytes, limits.callbackBytes)} The wait stays open.`);
}

/** A body of unstated length is read up to this size, so that the refusal can give its size. */
const readBytes = 8 * limits.callbackBytes;

const limitBody = bodyLimit({
  maxSize: readBytes,
  async onError(c) {
    await discardBody(c);
    throw tooLarge(Number(c.req.header('content-length') ?? readBytes));
  },
});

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
    limitBody,
    async (c) => {
      const input = { outcome: c.req.query('outcome'), payload: await payloadOf(c) };
      const receipt = await deliverCallback(service, c.req.param('token'), input);
      return c.json({ ok: true, ...receipt }, receipt.early && !receipt.duplicate ? 202 : 200);
    },
  );
  app.onError((error, c) => {
    if (error instanceof Refusal)
      return c.json({ ok: false, error: { code: error.code, message: error.message } }, statusOf[error.code] ?? 400);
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
  if (bytes.byteLength > limits.callbackBytes) throw tooLarge(bytes.byteLength);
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
    throw new Refusal(
      'invalid_request',
      `The body cannot be read as its content type says: ${messageOf(thrown)}. The wait stays open.`,
    );
  }
}

/** A name that repeats gives a list. */
async function formOf(form: Iterable<[string, string | Blob]>): Promise<Json> {
  const fields = new Map<string, string[]>();
  for (const [name, value] of form) {
    const values = fields.get(name) ?? [];
    values.push(typeof value === 'string' ? value : await value.text());
    fields.set(name, values);
  }
  return Object.fromEntries(
    [...fields].map(([name, values]) => [name, values.length === 1 ? (values[0] ?? '') : values]),
  );
}
