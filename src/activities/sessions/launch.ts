import { StepFailure } from '../../interpreter/failure.js';
import { newId } from '../../store/ids.js';
import { decode, encode, encodeIfAny } from '../../store/json-text.js';
import type { SessionOptions, SessionRow } from '../../store/sessions/tables.js';
import type { AgentDependencies } from '../agents/turn.js';
import type { EffectContext } from '../effect.js';
import type { LaunchRequest } from './arguments.js';
import { personaNamed, requireSession } from './session.js';
import { checkOut, planWorktree, worktreeBase } from './worktrees.js';

type Place = Pick<SessionRow, 'directory' | 'worktreePath' | 'worktree' | 'isReady'>;

/** Gives the step's session. A repeat or a retry of the step gets the same one, with the work done in it so far. */
export async function launchSession(
  dependencies: AgentDependencies,
  request: LaunchRequest,
  context: EffectContext,
): Promise<SessionRow> {
  const { store } = dependencies;
  const ofRun = store.db.selectFrom('sessions').selectAll().where('runId', '=', context.runId);
  const earlier = await ofRun.where('launchKey', '=', context.idempotencyKey).executeTakeFirst();
  const session = earlier ?? (await recordSession(dependencies, request, context));
  if (session.isReady || !session.worktree) return session;
  await checkOut(decode(session.worktree), dependencies.supervisor, context.signal);
  await store.write(({ db }) => db.updateTable('sessions').set({ isReady: 1 }).where('id', '=', session.id).execute());
  return { ...session, isReady: 1 };
}

/** The record comes before the worktree, so that a crash leaves no folder that nothing knows of. */
async function recordSession(dependencies: AgentDependencies, request: LaunchRequest, context: EffectContext) {
  const { store, settings } = dependencies;
  const { redact } = context;
  const agentName = request.agentId ?? request.agentHandle;
  const { agent, modelKey } = await personaNamed(store.db, settings, agentName, request.launcherConfigKey);
  const id = newId();
  const session: SessionRow = {
    ...(await placeOf(dependencies, id, request, context)),
    id,
    runId: context.runId,
    launchKey: context.idempotencyKey,
    agentId: agent?.id ?? null,
    agentHandle: agent?.handle ?? null,
    modelKey,
    taskKey: redact(request.taskKey ?? null),
    role: redact(request.role ?? null) ?? (request.action === 'launch_reviewer' ? 'reviewer' : 'executor'),
    createdAt: Date.now(),
    options: encode<SessionOptions>({
      maxRuntimeSeconds: request.maxRuntimeSeconds,
      instructions: request.run === false ? redact(request.additionalInstructions ?? '') : undefined,
      config: request.config && redact(request.config),
    }),
  };
  await store.write(({ db }) => db.insertInto('sessions').values(session).execute());
  return session;
}

async function placeOf(
  { store, settings }: AgentDependencies,
  id: string,
  { sourceSessionUlid, worktree: wish }: LaunchRequest,
  { cwd, redact }: EffectContext,
): Promise<Place> {
  if (sourceSessionUlid) {
    const { directory, worktreePath, worktree } = await requireSession(store.db, sourceSessionUlid);
    if (worktree || !wish?.requireLinked) return { directory, worktreePath, worktree, isReady: 1 };
    const message = `The step needs a git worktree, and the session ${sourceSessionUlid} has none to share.`;
    throw new StepFailure('worktree_unavailable', message, { retry: 'manual' });
  }
  const base = await worktreeBase(cwd, { ...wish, branchPrefix: redact(wish?.branchPrefix ?? '') });
  if (!base) return { directory: cwd, worktreePath: null, worktree: null, isReady: 1 };
  const { worktree, directory } = planWorktree(settings.home, id, base);
  return { directory, worktreePath: worktree.path, worktree: encodeIfAny(worktree), isReady: 0 };
}
