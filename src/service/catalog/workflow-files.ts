import { statSync } from 'node:fs';
import { readdir, readFile } from 'node:fs/promises';
import { join, parse } from 'node:path';
import { LRUCache } from 'lru-cache';
import type { Settings } from '../../activities/settings.js';
import { type Compiled, compileDefinition } from '../../definitions/compile.js';
import { decodeText } from '../../definitions/source.js';
import { messageOf } from '../../interpreter/failure.js';
import { limits, overLimit } from '../../interpreter/limits.js';

export interface WorkflowFile {
  /** The name in the file or, where none can be read, the file's own. */
  name: string;
  file: string;
  sizeBytes: number;
  text: string;
  compiled: Compiled;
}

/** Files are read afresh each time. Only the compiling of unchanged text is saved. */
const compiledTexts = new LRUCache<string, Compiled>({
  maxSize: 16 * limits.definitionBytes,
  sizeCalculation: (_compiled, key) => key.length,
});

/** A file that cannot be read is one with a diagnostic, like any other broken file. */
export async function readWorkflowFile(file: string): Promise<WorkflowFile> {
  const defaultName = parse(file).name;
  let sizeBytes = 0;
  try {
    const stats = statSync(file, { throwIfNoEntry: false });
    if (!stats) throw new Error(`There is no file ${file}.`);
    sizeBytes = stats.size;
    if (!stats.isFile()) throw new Error(`${file} is not a regular file.`);
    if (sizeBytes > limits.definitionBytes) throw new Error(overLimit(file, sizeBytes, limits.definitionBytes));
    const text = decodeText(await readFile(file), file);
    const key = `${defaultName}/${text}`;
    const compiled = compiledTexts.get(key) ?? compileDefinition({ text, defaultName });
    compiledTexts.set(key, compiled);
    return {
      name: compiled.valid ? compiled.plan.key : (compiled.key ?? defaultName),
      file,
      sizeBytes,
      text,
      compiled,
    };
  } catch (thrown) {
    const diagnostic = {
      severity: 'error',
      code: 'unreadable',
      message: messageOf(thrown),
      path: '',
      line: 1,
      column: 1,
    } as const;
    return { name: defaultName, file, sizeBytes, text: '', compiled: { valid: false, diagnostics: [diagnostic] } };
  }
}

/** In the order of the folders, so that the first file with a name is the one that runs. */
export async function readWorkflowFolders(settings: Settings): Promise<WorkflowFile[]> {
  const files: WorkflowFile[] = [];
  for (const folder of settings.config().workflowFolders) {
    const names = await readdir(folder).catch(() => []);
    for (const name of names.filter((name) => /^[^.].*\.(ya?ml|json)$/i.test(name)).sort()) {
      files.push(await readWorkflowFile(join(folder, name)));
    }
  }
  return files;
}

export function fileNamed(files: WorkflowFile[], name: string): WorkflowFile | undefined {
  return files.find((file) => file.name === name) ?? files.find(({ file }) => parse(file).name === name);
}
