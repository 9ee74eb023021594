import { dirname } from 'node:path';
import { z } from 'zod';
import type { Config } from '../activities/settings.js';
import { type Diagnostic, Diagnostics } from '../definitions/diagnostics.js';
import { parseSource } from '../definitions/source.js';
import { isJsonObject, type JsonObject, readPath } from '../interpreter/json.js';
import { durationWithUnitMs } from '../service/durations.js';
import { expandPath } from './home.js';

const name = z.string().min(1, 'it is empty');
const textList = z.array(z.string()).default([]);
const textMap = z.record(z.string(), z.string()).default({});
const url = z.string().regex(/^(https?:\/\/\S|\$\{\{)/i, 'write a URL that starts with http:// or https://');
const command = { command: name, args: textList, env: textMap };

const model = z.discriminatedUnion('provider', [
  z.strictObject({
    provider: z.enum(['anthropic', 'openai']),
    model: name,
    baseUrl: url.optional(),
    apiKey: name.optional(),
  }),
  z.strictObject({ provider: z.literal('openai-compatible'), model: name, baseUrl: url, apiKey: name.optional() }),
  z.strictObject({ provider: z.literal('acp'), ...command }),
]);

const commandConnection = z.strictObject({ ...command, cwd: name.optional() });
const urlConnection = z.strictObject({ url, headers: textMap });

const retention = z
  .custom<string>(
    (value) => typeof value === 'string' && Boolean(durationWithUnitMs(value)),
    'write a duration with its unit, such as 90d',
  )
  .transform(durationWithUnitMs);

/** A connection has no key that names its kind, so the schema is chosen for each: a union would blame both. */
function configSchema(data: JsonObject) {
  const given = isJsonObject(data.connections) ? Object.keys(data.connections) : [];
  const connections = given.map((key) => {
    const hasUrl = readPath(data, ['connections', key, 'url']) !== undefined;
    return [key, hasUrl ? urlConnection : commandConnection] as const;
  });
  return z.strictObject({
    workflowFolders: z.array(name).default([]),
    inheritEnv: z.array(z.string().regex(/^[A-Za-z_]\w*$/, 'write the name of a variable')).default([]),
    retention: retention.optional(),
    notify: z
      .strictObject({
        url,
        on: z.array(z.enum(['failed', 'blocked', 'approval', 'completed'])).default(['failed', 'blocked', 'approval']),
      })
      .optional(),
    models: z.record(z.string(), model).default({}),
    connections: z.object(Object.fromEntries(connections)).default({}),
  });
}

/** Throws an error with one line for each fault. Relative paths start at the file's folder. */
export function parseConfig(text: string, path: string): Config {
  const invalid = (faults: Diagnostic[]) =>
    new Error(faults.map(({ line, column, message }) => `${path}:${line}:${column}: ${message}`).join('\n'));
  const saysNothing = text.split(/[\r\n]/).every((line) => /^(#|---$|$)/.test(line.trim()));
  const parsed = parseSource(saysNothing ? { json: {} } : { text });
  if (!('source' in parsed)) throw invalid(parsed.diagnostics);

  // A section whose entries are all commented out reads as null.
  const data = Object.fromEntries(Object.entries(parsed.source.data).filter(([, value]) => value !== null));
  const diagnostics = new Diagnostics(parsed.source);
  const file = diagnostics.parse(configSchema(data), data);
  if (!file) throw invalid(diagnostics.list);

  const absolute = (folder: string) => expandPath(folder, dirname(path));
  const { retention: retentionMs, workflowFolders, ...config } = file;
  for (const connection of Object.values(config.connections)) {
    if ('cwd' in connection && connection.cwd) connection.cwd = absolute(connection.cwd);
  }
  const folders = ['workflows', ...workflowFolders, '~/.config/gc/workflows'].map(absolute);
  return { ...config, retentionMs, workflowFolders: [...new Set(folders)] };
}
