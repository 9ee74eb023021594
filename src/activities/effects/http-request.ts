import { unescape as percentDecode } from 'node:querystring';
import { z } from 'zod';
import { StepFailure } from '../../interpreter/failure.js';
import { asText, type JsonObject, preview } from '../../interpreter/json.js';
import { anyJson, invalidArguments, jsonObject, optional, parseArguments } from './arguments.js';

export interface HttpRequest {
  url: URL;
  method: string;
  /** By lower-case name. */
  headers: Record<string, string>;
  body?: string;
}

const HEADER_NAME = /^[\w!#$%&'*+.^`|~-]+$/;
const HEADER_VALUE = /^[\t\x20-\x7e\xa0-\xff]*$/;
/** Any other header may be a credential, whatever its name. */
const HEADERS_FOR_ANY_ORIGIN = ['accept', 'accept-language', 'user-agent'];
const BODY_HEADERS = ['content-type', 'content-length', 'content-encoding'];

const httpArguments = z.object({
  url: z.string(),
  method: optional(z.string().regex(/^(?!connect$)[a-z]+$/i, 'expected a method such as GET or POST')),
  query: optional(jsonObject),
  headers: optional(jsonObject),
  json: anyJson.optional(),
  body: optional(z.string()),
});

export function methodOf(args: JsonObject): string {
  return (asText(args.method) || 'GET').toUpperCase();
}

export function requestFrom(rawArguments: JsonObject, idempotencyKey: string): HttpRequest {
  const args = parseArguments(httpArguments, rawArguments);
  if (args.json !== undefined && args.body !== undefined) throw invalidArguments('Give "json" or "body", not both.');
  const url = webUrl(args.url);
  if (!url) throw invalidArguments(`"url" must be an absolute http or https URL, but is ${preview(args.url)}.`);
  url.search = [url.search.slice(1), ...queryPairs(args.query ?? {})].filter(Boolean).join('&');

  const headers: HttpRequest['headers'] = {
    'user-agent': 'holdfast',
    'idempotency-key': idempotencyKey.replace(/[^\x20-\x7e]+/g, encodeURIComponent),
  };
  if (args.json !== undefined) headers['content-type'] = 'application/json';
  if (args.body !== undefined) headers['content-type'] = 'text/plain; charset=utf-8';
  if (url.username || url.password) {
    headers.authorization = `Basic ${Buffer.from(percentDecode(`${url.username}:${url.password}`)).toString('base64')}`;
  }
  return {
    url,
    method: methodOf(rawArguments),
    headers: { ...headers, ...authoredHeaders(args.headers ?? {}) },
    body: args.json === undefined ? args.body : JSON.stringify(args.json),
  };
}

function webUrl(text: string, base?: URL): URL | undefined {
  const url = URL.canParse(text, base?.href) ? new URL(text, base) : undefined;
  return url?.protocol === 'http:' || url?.protocol === 'https:' ? url : undefined;
}

/** A list repeats its name, and null is left out. */
function queryPairs(query: JsonObject): string[] {
  return Object.entries(query).flatMap(([name, value]) =>
    (Array.isArray(value) ? value : [value])
      .filter((item) => item !== null)
      .map((item) => new URLSearchParams([[name, asText(item)]]).toString()),
  );
}

function authoredHeaders(headers: JsonObject): HttpRequest['headers'] {
  const present = Object.entries(headers).filter(([, value]) => value !== null);
  return Object.fromEntries(
    present.map(([name, value]) => {
      if (!HEADER_NAME.test(name))
        throw invalidArguments(`"headers" has ${preview(name)}, which is not a header name.`);
      const text = asText(value).trim();
      if (!HEADER_VALUE.test(text)) {
        throw invalidArguments(`"headers.${name}" holds a line break or another character that no header can carry.`);
      }
      return [name.toLowerCase(), text];
    }),
  );
}

/** The request that a redirect asks for. Throws rather than take a change or a body to another origin. */
export function redirected(request: HttpRequest, status: number, location: string): HttpRequest {
  const refusal = (reason: string) =>
    new StepFailure('http_error', `${request.url.origin} answered ${status} with a redirect ${reason}`);
  const url = webUrl(location, request.url);
  if (!url) throw refusal('that is not to an http or https URL.');

  // A POST that has only moved, as from http to https, was not carried out: a GET would report a false success.
  const hasMoved = url.origin !== request.url.origin && url.pathname === request.url.pathname;
  const pointsAtResult = status === 303 || (status === 302 && request.method === 'POST' && !hasMoved);
  const method = pointsAtResult && request.method !== 'HEAD' ? 'GET' : request.method;
  const body = pointsAtResult ? undefined : request.body;
  const isSameOrigin = url.origin === request.url.origin;
  if (!isSameOrigin && (body !== undefined || !['GET', 'HEAD'].includes(method))) {
    throw refusal(`to ${url.origin}. A ${method} is not sent on to another origin; use the new URL if you trust it.`);
  }
  const headers = Object.entries(request.headers).filter(([name]) =>
    isSameOrigin ? !(pointsAtResult && BODY_HEADERS.includes(name)) : HEADERS_FOR_ANY_ORIGIN.includes(name),
  );
  return { url, method, body, headers: Object.fromEntries(headers) };
}
