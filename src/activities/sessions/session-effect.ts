import type { EffectResult } from '../../interpreter/effect.js';
import { StepFailure } from '../../interpreter/failure.js';
import type { JsonObject } from '../../interpreter/json.js';
import { decode } from '../../store/json-text.js';
import type { SessionRow } from '../../store/sessions/tables.js';
import type { Db } from '../../store/store.js';
import type { AgentRuntime, Opening } from '../agents/runtime.js';
import type { AgentDependencies } from '../agents/turn.js';
import type { Effect } from '../effect.js';
import { invalidArguments, parseArguments } from '../effects/arguments.js';
import { workingDirectory } from '../processes/launch.js';
import { type InputRequest, type LaunchRequest, sessionArguments } from './arguments.js';
import { sendDetached } from './detached.js';
import { launchSession } from './launch.js';
import type { Expectation } from './outcome.js';
import { expectsReview, reviewDemand } from './review.js';
import { personaNamed, requireSession, sessionEnvelope } from './session.js';

/** A `session` or `review` step. It only opens the turn, which the agent runtime then takes. */
export function sessionEffect(runtime: AgentRuntime): Effect {
  const { dependencies } = runtime;
  const { store } = dependencies;
  return {
    isRepeatSafe: () => true,
    async run(args, context): Promise<EffectResult> {
      const { request, expected, gates, detached } = parseArguments(sessionArguments, args);
      const isInput = request.action === 'input';
      const prompt = isInput ? request.prompt : firstPrompt(request);
      const session = isInput
        ? await addressee(store.db, request)
        : await launchSession(dependencies, request, context);
      const envelope = sessionEnvelope(session);
      if (prompt === undefined) return { status: 'succeeded', value: { session: envelope } };

      const [gate] = gates;
      const names = isInput ? request.reviewPublication : request;
      // What a detached turn is to give is said only at its join, so any reviewer may publish.
      const reviews = detached ? session.role === 'reviewer' || names?.reviewId : !gate && expectsReview(expected);
      const review = reviews ? { reviewId: names?.reviewId, assignmentId: names?.assignmentId } : undefined;
      const open = () => openTurn(dependencies, session, prompt, { session: envelope, expected, gate, review });
      if (!detached) return runtime.begin(context, open);
      const input = await sendDetached(store, context, await open());
      return { status: 'succeeded', value: { session: envelope, input } };
    },
  };
}

/** Nothing where the launch runs no turn. */
function firstPrompt({ action, run, taskKey, prompt, additionalInstructions }: LaunchRequest): string | undefined {
  if (run === false) return undefined;
  const ofTask = action === 'launch_reviewer' ? `Review the work on task ${taskKey}.` : `Work on task ${taskKey}.`;
  const text = prompt?.trim() ? prompt : taskKey && action !== 'launch_prompt' && ofTask;
  if (!text) throw invalidArguments('The launch has nothing to send. Give it a "prompt", or "run: false".');
  return additionalInstructions?.trim() ? `${text}\n\n${additionalInstructions}` : text;
}

async function addressee(db: Db, request: InputRequest): Promise<SessionRow> {
  const session = await requireSession(db, request.sessionUlid);
  const expect = (what: string, wanted: string | undefined, actual: string | null) => {
    if (wanted === undefined || wanted === actual) return;
    const message = `The session ${session.id} has ${actual ? `the ${what} "${actual}"` : `no ${what}`}, and the step expects "${wanted}". Nothing was sent.`;
    throw new StepFailure('session_mismatch', message, { retry: 'manual' });
  };
  expect('Agent', request.expectAgentHandle?.replace(/^@/, ''), session.agentHandle);
  expect('task', request.expectTaskKey, session.taskKey);
  return session;
}

/** Each turn takes the Agent as it is now, so that a grant that has been withdrawn does not live on in a session. */
async function openTurn(
  { store, settings }: AgentDependencies,
  session: SessionRow,
  prompt: string,
  expectation: Expectation,
): Promise<Opening> {
  const persona = await personaNamed(store.db, settings, session.agentId, session.modelKey);
  const { maxRuntimeSeconds = persona.limits.maxDurationSeconds, instructions = '' } = decode(session.options);
  const cwd = workingDirectory(session.directory);
  const task = session.taskKey ? ` for task ${session.taskKey}` : '';
  const standing = `You are the ${session.role}${task}, in the session ${session.id}. The work is in ${cwd}.`;
  const assignment = {
    persona: { ...persona, limits: { ...persona.limits, maxDurationSeconds: maxRuntimeSeconds } },
    prompt: expectation.review ? `${prompt}\n\n${reviewDemand}` : prompt,
    context: [standing, instructions],
    cwd,
    details: expectation as JsonObject,
  };
  return { purpose: 'session', conversationId: session.id, assignment };
}
