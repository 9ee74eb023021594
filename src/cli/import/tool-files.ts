import { lstatSync, readFileSync, realpathSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { parseUserToolManifest } from '../../definitions/user-tool-manifest.js';
import { overLimit } from '../../interpreter/limits.js';
import { toolFilesLimitBytes } from '../../service/catalog/importing.js';
import { faultyFile, readSource } from '../source-file.js';

/** A manifest's text, and the base64 of each file that it lists. */
export function readTool(file: string) {
  const text = readSource(file);
  const parsed = parseUserToolManifest(text);
  if ('diagnostics' in parsed) throw faultyFile(file, parsed.diagnostics);
  const { id, revision } = parsed.manifest;
  const folder = realpathSync(dirname(file));
  let bytes = 0;
  const files = parsed.manifest.files.map(({ path, executable }) => {
    const place = join(folder, path);
    const stats = lstatSync(place, { throwIfNoEntry: false });
    if (!stats) throw new Error(`It lists the file "${path}", which is not beside it.`);
    if (!stats.isFile() || realpathSync(place) !== place) {
      throw new Error(`It lists "${path}", which is a link or a folder. A tool is made of regular files.`);
    }
    bytes += stats.size;
    if (bytes > toolFilesLimitBytes)
      throw new Error(overLimit("The total of the tool's files", bytes, toolFilesLimitBytes));
    const content = readFileSync(place);
    if (executable && /^(\uFEFF#!|#![^\n]*\r\n)/.test(content.subarray(0, 512).toString())) {
      throw new Error(`"${path}" could not start: save it with LF line ends and no byte-order mark.`);
    }
    return [path, content.toString('base64')] as const;
  });
  return { name: `${id}@${revision}`, text, files: Object.fromEntries(files) };
}
