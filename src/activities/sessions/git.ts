import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { messageOf, StepFailure } from '../../interpreter/failure.js';
import { inheritedEnvironment } from '../processes/launch.js';
import { endOf } from '../redaction.js';

const execute = promisify(execFile);

/** Runs git in `directory`, with no hooks, and gives its output. A failure carries git's own words. */
export async function git(directory: string, args: string[], signal?: AbortSignal): Promise<string> {
  const env = {
    ...inheritedEnvironment(['XDG_CONFIG_HOME', 'GIT_CONFIG_GLOBAL']),
    LC_ALL: 'C',
    GIT_TERMINAL_PROMPT: '0',
  };
  const settings = ['-C', directory, '-c', 'core.hooksPath=/dev/null'];
  try {
    const { stdout } = await execute('git', [...settings, ...args], { env, signal, maxBuffer: 64 * 1024 * 1024 });
    return stdout.replace(/\n$/, '');
  } catch (thrown) {
    const { stderr, code } = thrown as { stderr?: string; code?: string | number };
    const cause = code === 'ENOENT' ? 'git is not installed.' : endOf(stderr || messageOf(thrown));
    throw new StepFailure('worktree_unavailable', `git ${args[0]} failed in ${directory}: ${cause}`);
  }
}

/** For a command that answers "there is none" by failing. */
export function gitIfAny(directory: string, args: string[]): Promise<string | undefined> {
  return git(directory, args).catch(() => undefined);
}
