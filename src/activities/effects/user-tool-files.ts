import { randomUUID } from 'node:crypto';
import { lstatSync, mkdirSync, readFileSync, renameSync, writeFileSync } from 'node:fs';
import { dirname, join, normalize, resolve, sep } from 'node:path';
import { StepFailure } from '../../interpreter/failure.js';
import type { UserToolManifest } from '../../interpreter/user-tool.js';

export interface StoredUserTool {
  manifest: UserToolManifest;
  contentHash: string;
  files: { path: string; executable: boolean; base64: string }[];
}

/** Makes the files on disk match the stored ones, and gives the command line that runs them. */
export function installUserTool(home: string, tool: StoredUserTool): { file: string; args: string[] } {
  const folder = resolve(home, 'tools', tool.contentHash.replace(/\W/g, '-'));
  const installed = new Map<string, string>();
  for (const { path, executable, base64 } of tool.files) {
    const target = join(folder, path);
    if (!target.startsWith(folder + sep)) {
      throw new StepFailure('launch_failed', `The tool's file "${path}" lies outside its folder.`, { retry: 'manual' });
    }
    const content = Buffer.from(base64, 'base64');
    if (!isIntact(target, content, executable)) replaceFile(target, content, executable);
    installed.set(path, target);
  }
  const { executable, args } = tool.manifest.process;
  const program = tool.files.find((file) => file.executable && normalize(file.path) === normalize(executable));
  return {
    file: program ? join(folder, program.path) : executable,
    args: args.map((arg) => installed.get(arg) ?? arg),
  };
}

function isIntact(path: string, content: Buffer, executable: boolean): boolean {
  const stat = lstatSync(path, { throwIfNoEntry: false });
  if (!stat?.isFile() || stat.size !== content.length || Boolean(stat.mode & 0o100) !== executable) return false;
  return readFileSync(path).equals(content);
}

/** By rename, so that a run of the same tool in another worker never reads half a file. */
function replaceFile(path: string, content: Buffer, executable: boolean): void {
  mkdirSync(dirname(path), { recursive: true, mode: 0o700 });
  const draft = join(dirname(path), `.${randomUUID()}`);
  writeFileSync(draft, content, { mode: executable ? 0o700 : 0o600 });
  renameSync(draft, path);
}
