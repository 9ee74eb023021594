import { existsSync } from 'node:fs';
import { mkdir, rm, writeFile } from 'node:fs/promises';
import { dirname, join, resolve } from 'node:path';
import { messageOf, StepFailure } from '../../interpreter/failure.js';
import type { Worktree } from '../../store/sessions/tables.js';
import type { Supervisor } from '../processes/supervisor.js';
import { git, gitIfAny, supervisedGit } from './git.js';

export type WorktreeWish = { disabled?: boolean; requireLinked?: boolean; baseRef?: string; branchPrefix?: string };

/** `subfolder` leads from the top of the repository to the run's directory. */
type Base = Pick<Worktree, 'gitDir' | 'baseRef' | 'headAtStart'> & { subfolder: string; branchPrefix: string };

function unavailable(message: string): StepFailure {
  return new StepFailure('worktree_unavailable', message, { retry: 'manual' });
}

/** What a worktree for a run in `cwd` would start from. Nothing where the session works in `cwd` itself. */
export async function worktreeBase(cwd: string, wish: WorktreeWish = {}): Promise<Base | undefined> {
  const isNeeded = Boolean(wish.requireLinked || wish.baseRef);
  if (wish.disabled && isNeeded) throw unavailable('`worktree.disabled` rules out `requireLinked` and `baseRef`.');
  if (wish.disabled) return undefined;
  const obstacle = await whyUnversioned(cwd);
  if (obstacle && !isNeeded) return undefined;
  if (obstacle) {
    throw unavailable(`The step needs a git worktree, and ${cwd} ${obstacle}. Start the run in a repository.`);
  }
  const { baseRef } = wish;
  const headAtStart = await (baseRef
    ? gitIfAny(cwd, ['show-ref', '--verify', '--hash', `refs/heads/${baseRef}`])
    : git(cwd, ['rev-parse', 'HEAD']));
  if (!headAtStart) throw unavailable(`The repository at ${cwd} has no local branch "${baseRef}".`);
  const branchPrefix = wish.branchPrefix?.replace(/\/$/, '') || 'holdfast';
  if (!(await gitIfAny(cwd, ['check-ref-format', '--branch', `${branchPrefix}/0`])))
    throw unavailable(`"${branchPrefix}" cannot begin the name of a git branch. Change \`worktree.branchPrefix\`.`);
  return {
    gitDir: resolve(cwd, await git(cwd, ['rev-parse', '--path-format=absolute', '--git-common-dir'])),
    subfolder: await git(cwd, ['rev-parse', '--show-prefix']),
    baseRef: baseRef || (await git(cwd, ['branch', '--show-current'])) || headAtStart,
    headAtStart,
    branchPrefix,
  };
}

/** A repository that git cannot read is an error: taking it for none would let the agent loose in the checkout. */
async function whyUnversioned(cwd: string): Promise<string | undefined> {
  try {
    await git(cwd, ['rev-parse', '--show-toplevel']);
  } catch (thrown) {
    if (!hasGitFolder(cwd) || /not a git repository \(or any/.test(messageOf(thrown)))
      return 'is not in a git repository';
    throw thrown;
  }
  // A folder that only happens to lie in a repository, as under a versioned home folder, is no part of it.
  return (await gitIfAny(cwd, ['rev-parse', '--verify', 'HEAD:./'])) ? undefined : 'holds nothing that is committed';
}

function hasGitFolder(folder: string): boolean {
  return existsSync(join(folder, '.git')) || (dirname(folder) !== folder && hasGitFolder(dirname(folder)));
}

export function planWorktree(home: string, sessionId: string, { subfolder, branchPrefix, ...base }: Base) {
  const path = join(home, 'work', 'worktrees', sessionId);
  const worktree: Worktree = { ...base, path, branch: `${branchPrefix}/${sessionId}` };
  return { worktree, directory: resolve(path, subfolder) };
}

/** Only for a worktree that nobody has used yet: what an interrupted call left of it is discarded. */
export function checkOut(
  { path, gitDir, branch, headAtStart }: Worktree,
  supervisor: Supervisor,
  signal: AbortSignal,
): Promise<void> {
  return inTurn(gitDir, async () => {
    await mkdir(dirname(path), { recursive: true });
    // The home's work folder may be a repository itself.
    await writeFile(join(dirname(path), '.gitignore'), '/*\n');
    await rm(path, { recursive: true, force: true });
    await gitIfAny(gitDir, ['worktree', 'remove', '--force', '--force', path]);
    await supervisedGit(supervisor, gitDir, ['worktree', 'add', '--quiet', '-B', branch, path, headAtStart], signal);
  });
}

/** Removes a worktree and its branch if nothing is lost by that. Otherwise gives the reason for keeping it. */
export function removeIfClean({ path, gitDir, branch }: Worktree): Promise<string | undefined> {
  const ownCommits = (directory: string, tip: string) =>
    git(directory, ['rev-list', '-1', tip, '--not', `--exclude=${branch}`, '--branches', '--remotes', '--tags', '--']);
  return inTurn(gitDir, async () => {
    if (existsSync(path)) {
      if (await git(path, ['status', '--porcelain', '--untracked-files=normal', '--ignored']))
        return 'It has uncommitted changes, or files that git does not track.';
      if (await ownCommits(path, 'HEAD')) return 'It has commits that no other branch holds.';
      await git(gitDir, ['worktree', 'remove', path]);
    } else await gitIfAny(gitDir, ['worktree', 'remove', path]);
    const isSpare = (await ownCommits(gitDir, `refs/heads/${branch}`).catch(() => undefined)) === '';
    if (isSpare) await gitIfAny(gitDir, ['branch', '-D', branch]);
    return undefined;
  }).catch(messageOf);
}

const queues = new Map<string, Promise<unknown>>();

/** Git trips over a worktree of the same repository that is half made. */
function inTurn<T>(gitDir: string, work: () => Promise<T>): Promise<T> {
  const result = (queues.get(gitDir) ?? Promise.resolve()).then(work, work);
  queues.set(gitDir, result);
  return result.finally(() => queues.get(gitDir) === result && queues.delete(gitDir));
}
