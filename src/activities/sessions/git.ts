import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { messageOf, StepFailure } from '../../interpreter/failure.js';
import { describeEnding } from '../processes/ending.js';
import { inheritedEnvironment } from '../processes/launch.js';
import type { Launch } from '../processes/protocol.js';
import type { Supervisor } from '../processes/supervisor.js';
import { endOf } from '../redaction.js';

const execute = promisify(execFile);

/** No hook of the repository is run. */
function launchOf(directory: string, args: string[]): Launch {
  const inherited = inheritedEnvironment(['XDG_CONFIG_HOME', 'GIT_CONFIG_GLOBAL']);
  const env = { ...inherited, LC_ALL: 'C', GIT_TERMINAL_PROMPT: '0' };
  return { file: 'git', args: ['-C', directory, '-c', 'core.hooksPath=/dev/null', ...args], cwd: '/', env };
}

/** Gives git's output. A failure carries git's own words. */
export async function git(directory: string, args: string[]): Promise<string> {
  const { file, args: allArgs, env } = launchOf(directory, args);
  try {
    const { stdout } = await execute(file, allArgs, { env, maxBuffer: 64 * 1024 * 1024 });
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

/** For a long command that writes: it must be gone, also after a crash, before its step is taken again. */
export async function supervisedGit(supervisor: Supervisor, directory: string, args: string[], signal: AbortSignal) {
  const capture = { stdoutLimitBytes: 0, stderrLimitBytes: 4096, stopsAtLimit: false };
  const result = await supervisor.run({ ...launchOf(directory, args), ...capture, signal });
  if (result.exitCode === 0) return;
  throw new StepFailure(
    'worktree_unavailable',
    `git ${args[0]} in ${directory} ${describeEnding(result, result.stderr.text)}`,
  );
}
