import { readdirSync } from 'node:fs';
import { dirname, join, resolve } from 'node:path';
import { z } from 'zod';
import { parseSource } from '../../definitions/source.js';
import { agentFileFields } from '../../mcp/crewhelm/agent-fields.js';
import { agentDefaults } from '../../service/agents/agents.js';
import { readChecked, readSource } from '../source-file.js';

const bindings = z.array(z.looseObject({ key: z.string().min(1), 'hot-load': z.boolean().optional() })).nullish();
const packAgentSchema = z.looseObject({
  agent: z.looseObject({
    handle: z.string().regex(/^@?[\p{L}\p{N}][\p{L}\p{M}\p{N}_.-]*$/u, 'use letters, digits and "_.-"'),
    name: z.string().min(1),
    kind: z.string().default('bot'),
  }),
  capabilities: bindings,
  prompts: bindings,
});

const ownAgentSchema = z.strictObject(agentFileFields).partial({ name: true });

/** The file is the whole Agent, so a grant or a limit that is taken out of it goes back to its default. */
function readOwnAgent(file: string) {
  const fields = readChecked(file, ownAgentSchema);
  const executionLimits = { ...agentDefaults.executionLimits, integrations: {}, ...fields.executionLimits };
  return { ...agentDefaults, name: fields.handle, ...fields, executionLimits, warnings: [] };
}

/** Valdr's files have their fields under `agent`. */
function isOfPack(file: string): boolean {
  const parsed = parseSource({ text: readSource(file) });
  return 'source' in parsed && 'agent' in parsed.source.data;
}

/** Throws what is wrong with the file itself. Its capabilities may be anywhere that an import is told to look. */
export function checkAgentFile(file: string): void {
  readChecked<unknown>(file, isOfPack(file) ? packAgentSchema : ownAgentSchema);
}

const openingTag = /^<!--\s*<(?:capability|prompt)\s[^>]*?(?<![\w-])(?:id|key)="([^"]+)"[^>]*>\s*-->/;
const closingTag = /<!--\s*<\/(?:capability|prompt)>\s*-->$/;

/** The texts of the Markdown files that are capabilities, by id. An id has several where files disagree. */
function capabilitiesIn(files: string[]) {
  const texts = new Map<string, Map<string, string>>();
  const problems: string[] = [];
  for (const file of new Set(files.map((path) => resolve(path)))) {
    try {
      const whole = readSource(file).replace(/\r\n?/g, '\n').trim();
      const [tag, id] = openingTag.exec(whole) ?? [];
      if (!tag || !id) continue;
      texts.getOrInsert(id, new Map()).set(whole.slice(tag.length).replace(closingTag, '').trim(), file);
    } catch (error) {
      problems.push((error as Error).message);
    }
  }
  return { texts, problems };
}

/**
 * Gives the reader of `*.agent.yaml` files. Capabilities are looked for among `markdownFiles` and beside those files.
 * Nothing fetches one on demand here, so the hot-load ones follow the others in the instructions.
 */
export function agentReader(agentFiles: string[], markdownFiles: string[]) {
  const beside = [...new Set(agentFiles.map(dirname))].flatMap((folder) =>
    readdirSync(folder).flatMap((name) => (/\.md$/i.test(name) ? join(folder, name) : [])),
  );
  const { texts, problems } = capabilitiesIn(agentFiles.length > 0 ? [...markdownFiles, ...beside] : []);

  return (file: string) => {
    if (!isOfPack(file)) return readOwnAgent(file);
    const { agent, capabilities, prompts } = readChecked(file, packAgentSchema);
    if (agent.kind !== 'bot') return undefined;
    const bound = [...(capabilities ?? []), ...(prompts ?? [])];
    const warnings: string[] = [];
    const parts = bound
      .toSorted((a, b) => Number(a['hot-load'] ?? false) - Number(b['hot-load'] ?? false))
      .flatMap(({ key, 'hot-load': isOptional }) => {
        const versions = texts.get(key) ?? new Map<string, string>();
        if (versions.size > 1) throw new Error(`"${key}" differs between ${[...versions.values()].join(' and ')}.`);
        const missing = [`No imported Markdown file is the capability "${key}".`, ...problems].join(' ');
        if (versions.size === 0 && !isOptional) throw new Error(`${missing} Import its folder along with the Agent.`);
        if (versions.size === 0) warnings.push(`${missing} It is hot-load, so the Agent goes without it.`);
        return [...versions.keys()];
      });
    if (parts.length === 0)
      throw new Error(
        'It has no capability. To give `instructions` instead, put the fields at the top, without `agent:`.',
      );
    return { handle: agent.handle.replace(/^@/, ''), name: agent.name, instructions: parts.join('\n\n'), warnings };
  };
}
