import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import type { Logger } from 'pino';
import type { Settings } from '../activities/settings.js';
import { decodeText } from '../definitions/source.js';
import { clip } from '../interpreter/json.js';
import type { Tool } from '../mcp/tool.js';
import { parseConfig } from './config-file.js';
import { parseSecrets } from './secrets-file.js';

function readText(path: string): string {
  try {
    return decodeText(readFileSync(path), path);
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code === 'ENOENT') return '';
    throw error;
  }
}

/**
 * A file that is read at each use and parsed when its text has changed. A broken edit keeps the last good value.
 * At the start there is none to keep, so a broken file throws.
 */
function liveFile<Value>(path: string, parse: (text: string, path: string) => Value, log: Logger) {
  let goodText = readText(path);
  let value = parse(goodText, path);
  let problem: string | undefined;
  return () => {
    try {
      const text = readText(path);
      if (text !== goodText) {
        value = parse(text, path);
        goodText = text;
        log.info(`Reloaded ${path}.`);
      }
      problem = undefined;
    } catch (error) {
      const message = `${(error as Error).message}\nThe last good version of the file stays in use.`;
      if (message !== problem) log.warn(message);
      problem = message;
    }
    return { value, problem };
  };
}

export function loadSettings(home: string, publicUrl: string, log: Logger): Settings {
  const config = liveFile(join(home, 'config.yaml'), parseConfig, log);
  const secrets = liveFile(join(home, 'secrets.env'), parseSecrets, log);
  return {
    home,
    publicUrl,
    config: () => config().value,
    secret: (name) => secrets().value.get(name) ?? (process.env[`HOLDFAST_SECRET_${name}`] || undefined),
    problems: () => [config().problem, secrets().problem].filter((problem) => problem !== undefined),
  };
}

/** A broken edit leaves the old settings in use, and so a mended secret would seem to be wrong as well. */
export function warnsOfSettings(tool: Tool, settings: Settings): Tool {
  return {
    ...tool,
    async call(args, context) {
      const reply = await tool.call(args, context);
      const settingsWarning = clip(settings.problems().join('\n'), 1000);
      return settingsWarning ? { ...reply, settingsWarning } : reply;
    },
  };
}
