import { z } from 'zod';
import type { Expr } from '../interpreter/expression.js';
import { isJsonObject, type Json } from '../interpreter/json.js';
import type { DataPath, Diagnostics } from './diagnostics.js';
import { objectExpr, type TemplateParser, textExpr, valueExpr } from './template.js';
import { urlText } from './url-text.js';

/** Any value. What comes out of a parsed source is JSON already, so this only has to be present. */
export const anyJson = z.unknown().refine((value) => value !== undefined, 'it is required') as z.ZodType<Json>;
export const jsonMap = z.record(z.string(), anyJson);

export const envSchema = z.record(
  z
    .string()
    .regex(/^[A-Za-z_][A-Za-z0-9_]*$/, 'use letters, digits and "_", and no digit first')
    .refine((name) => !name.startsWith('HOLDFAST_VALUE_'), 'names that start with HOLDFAST_VALUE_ are reserved'),
  anyJson,
);

export const httpSchema = z.strictObject({
  url: z.string().min(1),
  method: z.string().optional(),
  query: z.union([jsonMap, z.string()]).optional(),
  headers: z.union([jsonMap, z.string()]).optional(),
  json: anyJson.optional(),
  body: z.string().optional(),
});

const methods = ['GET', 'HEAD', 'POST', 'PUT', 'PATCH', 'DELETE', 'OPTIONS'];

/** A map whose values become text: `env`, `headers`, `query`. It may also be one placeholder that gives a map. */
export function textMapExpr(map: Json, path: DataPath, parse: TemplateParser, diagnostics: Diagnostics): Expr {
  for (const [name, value] of Object.entries(isJsonObject(map) ? map : {})) {
    diagnostics.requireTextAsTyped([...path, name], value);
    if (!Array.isArray(value)) continue;
    for (const [index, item] of value.entries()) diagnostics.requireTextAsTyped([...path, name, index], item);
  }
  const expr = valueExpr(map, path, parse);
  if (expr.kind === 'literal' || expr.kind === 'text') {
    diagnostics.error(path, 'wrong_type', `"${path.at(-1)}" must be a map, or one placeholder that gives a map.`);
  }
  return expr;
}

/** The arguments of the `http` effect, which itself decides from the method whether it is safe to repeat. */
export function httpArgs(
  fields: z.infer<typeof httpSchema>,
  path: DataPath,
  parse: TemplateParser,
  diagnostics: Diagnostics,
): Expr {
  if (fields.json !== undefined && fields.body !== undefined) {
    diagnostics.error([...path, 'body'], 'conflicting_keys', 'A request has one body. Keep either "json" or "body".');
  }
  const urlParts = parse(fields.url, [...path, 'url']);
  const [start, ...rest] = urlParts.filter((part) => part !== '');
  if (typeof start === 'string' && !/^https?:\/\//i.test(start) && !(rest.length > 0 && /^http$/i.test(start))) {
    diagnostics.error([...path, 'url'], 'invalid_value', 'The URL has no scheme. Start it with http:// or https://.');
  }
  const method = fields.method === undefined ? undefined : textExpr(parse(fields.method, [...path, 'method']));
  if (method?.kind === 'literal' && !methods.includes(String(method.value).toUpperCase())) {
    const name = String(method.value);
    diagnostics.unknown([...path, 'method'], 'invalid_value', `"${name}" is not an HTTP method.`, name, methods);
  }
  const textMap = (key: 'query' | 'headers') =>
    fields[key] === undefined ? undefined : textMapExpr(fields[key], [...path, key], parse, diagnostics);
  return objectExpr({
    url: urlText(urlParts),
    method: fields.method === undefined ? undefined : valueExpr(fields.method, [...path, 'method'], parse),
    query: textMap('query'),
    headers: textMap('headers'),
    json: fields.json === undefined ? undefined : valueExpr(fields.json, [...path, 'json'], parse),
    body: fields.body === undefined ? undefined : textExpr(parse(fields.body, [...path, 'body'])),
  });
}
