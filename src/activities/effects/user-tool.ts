import { randomUUID } from 'node:crypto';
import { z } from 'zod';
import type { EffectArgs } from '../../interpreter/effect.js';
import { type StepError, StepFailure, toStepError } from '../../interpreter/failure.js';
import type { JsonObject } from '../../interpreter/json.js';
import { jsonEquals } from '../../interpreter/json.js';
import { valueProblem } from '../../interpreter/json-schema.js';
import type { UserToolAction, UserToolManifest } from '../../interpreter/user-tool.js';
import type { Effect, EffectContext } from '../effect.js';
import { inheritedEnvironment, stepVariables, workingDirectory } from '../processes/launch.js';
import type { Supervisor } from '../processes/supervisor.js';
import type { Settings } from '../settings.js';
import { anyJson, invalidArguments, jsonObject, optional, parseArguments } from './arguments.js';
import { installUserTool, type StoredUserTool } from './user-tool-files.js';
import { dataOf } from './user-tool-reply.js';

export type { StoredUserTool };

type Pin = EffectArgs['userTool']['pin'];

const USUAL_VARIABLES = ['PATH', 'HOME', 'TMPDIR', 'LANG'];
/** The service's own settings, and variables that make a program load code that the pin does not cover. */
const WITHHELD_VARIABLE =
  /^((HOLDFAST|TEMPORAL|LD|DYLD)_.*|NODE_(OPTIONS|PATH)|(BASH_)?ENV|PYTHON(PATH|HOME|STARTUP)|PERL5(OPT|LIB)|RUBY(OPT|LIB))$/;

const userToolArguments = z.object({
  pin: z.object({
    id: z.string(),
    action: z.string(),
    revision: z.string(),
    contentHash: z.string(),
    inputSchema: anyJson,
    outputSchema: anyJson,
  }),
  inputs: optional(jsonObject),
  cwd: optional(z.string()),
});

export function userToolEffect(
  supervisor: Supervisor,
  settings: Settings,
  load: (pin: Pin) => Promise<StoredUserTool | undefined>,
): Effect {
  async function pinnedAction(args: JsonObject): Promise<UserToolAction | undefined> {
    const pin = userToolArguments.safeParse(args).data?.pin;
    return pin && (await load(pin))?.manifest.actions.find(({ id }) => id === pin.action);
  }

  return {
    /** An interrupted write waits for a person even when it is idempotent. */
    async isRepeatSafe(args) {
      const action = await pinnedAction(args);
      return action?.retry === 'idempotent' && action.sideEffects === 'read';
    },

    async forbidsRetry(args) {
      const action = await pinnedAction(args);
      return action !== undefined && runsOnce(action);
    },

    async run(args, context) {
      const { pin, inputs = {}, cwd } = parseArguments(userToolArguments, args);
      const tool = await load(pin);
      if (!tool) throw unusable(pin, 'is not installed. Import it with `holdfast import`');
      const { manifest } = tool;
      const action = verifiedAction(manifest, pin);
      const stdin = requestFor(manifest, pin, inputs, context);
      const inherited = (manifest.process.inheritEnv ?? []).filter((name) => !WITHHELD_VARIABLE.test(name));
      const command = {
        ...installUserTool(settings.home, tool),
        cwd: workingDirectory(context.cwd, cwd),
        env: { ...inheritedEnvironment(inherited, USUAL_VARIABLES), ...stepVariables(context) },
        stdin,
        stdoutLimitBytes: manifest.limits.maxResultBytes,
        stderrLimitBytes: manifest.limits.maxLogBytes,
        stopsAtLimit: true,
      };

      const { timeoutSeconds } = manifest.limits;
      const timeout = AbortSignal.timeout(timeoutSeconds * 1000);
      let hasStarted = false;
      try {
        const result = await supervisor.run({ ...command, signal: AbortSignal.any([context.signal, timeout]) });
        hasStarted = true;
        if (result.stderr.text !== '' && !result.stderr.truncated) context.log(result.stderr.text);
        if (result.stoppedBy === 'abort' && timeout.aborted) {
          throw new StepFailure('timeout', `${manifest.id} did not finish within its limit of ${timeoutSeconds} s.`);
        }
        return { status: 'succeeded', value: { data: dataOf(result, manifest, pin.outputSchema) } };
      } catch (thrown) {
        const error = toStepError(thrown, 'tool_failed');
        const mayHaveActed = hasStarted || error.category === 'interrupted';
        return { status: 'failed', error: mayHaveActed && runsOnce(action) ? needingAttention(error) : error };
      }
    },
  };
}

function runsOnce(action: UserToolAction): boolean {
  return action.retry === 'manual' || action.sideEffects === 'unknown';
}

function needingAttention(error: StepError): StepError {
  const message = `The action started and its manifest rules out a retry, so check what it did. ${error.message}`;
  return { ...error, category: 'needs_attention', message, retry: 'never' };
}

function unusable({ id, revision }: Pin, reason: string): StepFailure {
  return new StepFailure('tool_not_found', `The user tool ${id}@${revision} ${reason}.`, { retry: 'manual' });
}

/** The hash is not compared: a pin that another engine made binds by id, revision and schemas. */
export function verifiedAction(manifest: UserToolManifest, pin: Pin): UserToolAction {
  const action = manifest.actions.find(({ id }) => id === pin.action);
  if (!action) throw unusable(pin, `has no action "${pin.action}"`);
  if (action.execution === 'unsupported')
    throw unusable(pin, `cannot run "${pin.action}": ${action.unsupportedReason}`);
  const installed = [manifest.id, manifest.revision, action.inputSchema, action.outputSchema];
  if (!jsonEquals(installed, [pin.id, pin.revision, pin.inputSchema, pin.outputSchema])) {
    throw unusable(pin, "is installed with schemas that differ from the step's pin");
  }
  return action;
}

function requestFor({ id, limits }: UserToolManifest, pin: Pin, input: JsonObject, context: EffectContext): string {
  const problem = valueProblem(pin.inputSchema, input);
  if (problem) throw invalidArguments(`"inputs" do not fit the input schema of ${id}: ${problem}.`);
  const request = JSON.stringify({
    protocolVersion: 1,
    toolId: id,
    toolRevision: pin.revision,
    action: pin.action,
    input,
    operationId: context.idempotencyKey,
    attemptId: randomUUID(),
  });
  const bytes = Buffer.byteLength(request);
  if (bytes > limits.maxInputBytes) {
    throw invalidArguments(
      `"inputs" make a request of ${bytes} bytes; the maxInputBytes of ${id} is ${limits.maxInputBytes}.`,
    );
  }
  return `${request}\n`;
}
