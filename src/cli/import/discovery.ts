import { existsSync, readdirSync, realpathSync, statSync } from 'node:fs';
import { basename, dirname, join, relative } from 'node:path';
import { z } from 'zod';
import { parseSource } from '../../definitions/source.js';
import { readChecked, readSource } from '../source-file.js';

export interface Found {
  file: string;
  /** `other` is a YAML or JSON file of a folder that is none of the rest. */
  kind: 'definition' | 'tool' | 'agent' | 'capability' | 'other';
  pack?: { key: string; path: string };
}

export type Unreadable = { file: string; error: unknown };

const packFile = 'pack.yaml';
const packSchema = z.looseObject({
  pack: z.string().min(1),
  includes: z.array(z.looseObject({ path: z.string().min(1) })).min(1),
});

export function kindByName(file: string): Found['kind'] | undefined {
  const [, kind] = /\.(tool|agent|workflow)\.(?:ya?ml|json)$/i.exec(file.toLowerCase()) ?? [];
  if (kind) return kind === 'workflow' ? 'definition' : (kind as 'tool' | 'agent');
  return /\.md$/i.test(file) ? 'capability' : undefined;
}

/** A file that does not parse is judged by its text, so that a broken definition is reported and not passed over. */
function isDefinition(file: string): boolean {
  const text = readSource(file);
  // What a failed export leaves.
  if (text.trim() === '') return true;
  const parsed = parseSource({ text });
  if ('source' in parsed) return 'workflow' in parsed.source.data || 'steps' in parsed.source.data;
  return /^\uFEFF?(steps|workflow) *:|"(steps|workflow)" *:/m.test(text);
}

/** The files under the paths, each once. A pack gives what it includes; any other folder, all that is in it. */
export function discover(paths: string[]): { found: Found[]; unreadable: Unreadable[] } {
  const found: Found[] = [];
  const unreadable: Unreadable[] = [];
  const visited = new Set<string>();
  type Pack = { key: string; folder: string };

  function visitPack(folder: string): void {
    const { pack: key, includes } = readChecked(join(folder, packFile), packSchema);
    for (const { path } of includes) {
      const included = join(folder, path);
      if (relative(folder, included) === '') visitEntries(folder, { key, folder });
      else visit(included, { key, folder }, true);
    }
  }

  function visitEntries(folder: string, pack: Pack | undefined): void {
    for (const name of readdirSync(folder).sort()) {
      if (!name.startsWith('.') && name !== 'node_modules' && name !== packFile) visit(join(folder, name), pack, false);
    }
  }

  function visit(path: string, pack: Pack | undefined, isNamed: boolean): void {
    let blamed = path;
    try {
      const stats = statSync(path, { throwIfNoEntry: false });
      const isData = /\.(ya?ml|json)$/i.test(path);
      if (!stats?.isDirectory() && !isNamed && !isData && !kindByName(path)) return;
      if (!stats) throw new Error(`There is no file or folder ${path}.`);
      if (visited.has(realpathSync(path))) return;
      visited.add(realpathSync(path));
      if (!stats.isDirectory()) {
        const kind = kindByName(path) ?? (isNamed || isDefinition(path) ? 'definition' : 'other');
        found.push({ file: path, kind, pack: pack && { key: pack.key, path: relative(pack.folder, path) } });
      } else if (existsSync(join(path, packFile))) {
        blamed = join(path, packFile);
        visitPack(path);
      } else visitEntries(path, pack);
    } catch (error) {
      unreadable.push({ file: blamed, error });
    }
  }

  for (const path of paths)
    visit(basename(path) === packFile && existsSync(path) ? dirname(path) : path, undefined, true);
  return { found, unreadable };
}
