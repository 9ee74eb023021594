import { chmodSync, existsSync, mkdirSync, readFileSync, realpathSync, renameSync, writeFileSync } from 'node:fs';
import { homedir } from 'node:os';
import { join, resolve } from 'node:path';

/** MCP hosts and YAML files hand over `~` as it is, with no shell to expand it. */
export function expandPath(path: string, base = '.'): string {
  return resolve(base, path.replace(/^~(?=\/|$)/, homedir));
}

export function homePath(): string {
  return expandPath(process.env.HOLDFAST_HOME || '~/.holdfast');
}

/** Returns the real path, so that a home reached through a link is still known as the same one. */
export function createHome(): string {
  const home = homePath();
  for (const folder of ['work', 'workflows']) mkdirSync(join(home, folder), { recursive: true, mode: 0o700 });
  chmodSync(home, 0o700);
  return realpathSync(home);
}

/** A JSON file that the service keeps in the home. A reader never sees half of one. */
export function homeFile<Content>(name: string) {
  return {
    path: (home: string) => join(home, name),
    read(home: string): Content | undefined {
      const path = join(home, name);
      try {
        return JSON.parse(readFileSync(path, 'utf8'));
      } catch (error) {
        if (!existsSync(path) || (error as NodeJS.ErrnoException).code === 'ENOENT') return undefined;
        throw new Error(`${path} cannot be read (${(error as Error).message}). Delete it to have it made again.`);
      }
    },
    write(home: string, content: Content, { durable = true } = {}): void {
      const path = join(home, name);
      writeFileSync(`${path}.new`, `${JSON.stringify(content, null, 2)}\n`, { mode: 0o600, flush: durable });
      renameSync(`${path}.new`, path);
    },
  };
}
