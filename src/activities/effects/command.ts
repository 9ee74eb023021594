import { z } from 'zod';
import type { EffectResult } from '../../interpreter/effect.js';
import type { StepError } from '../../interpreter/failure.js';
import { asText, clip, type JsonObject } from '../../interpreter/json.js';
import { limits, overLimit } from '../../interpreter/limits.js';
import type { Effect } from '../effect.js';
import { parseJsonText } from '../json-text.js';
import { describeEnding } from '../processes/ending.js';
import { inheritedEnvironment, refuseNul, stepVariables, workingDirectory } from '../processes/launch.js';
import type { ProcessResult } from '../processes/protocol.js';
import type { Supervisor } from '../processes/supervisor.js';
import type { Settings } from '../settings.js';
import { anyJson, invalidArguments, jsonObject, optional, parseArguments } from './arguments.js';
import { shellInvocation } from './shell-invocation.js';

/** How much is kept of output that no step reads as its result. */
const EXCERPT_BYTES = 1024 * 1024;

const commandArguments = z.object({
  command: z.string().regex(/\S/, 'it is empty'),
  values: optional(jsonObject),
  env: optional(jsonObject),
  cwd: optional(z.string()),
  sourceSessionUlid: optional(z.string()),
  stdin: optional(anyJson),
  okCodes: optional(z.array(z.int())),
  gives: z.enum(['envelope', 'status', 'text', 'json', 'lines']),
});

type CommandArguments = z.infer<typeof commandArguments>;

export function commandEffect(
  supervisor: Supervisor,
  settings: Settings,
  sessionDirectory: (sessionUlid: string) => Promise<string>,
): Effect {
  return {
    async run(rawArguments, context) {
      const args = parseArguments(commandArguments, rawArguments);
      const base = args.sourceSessionUlid ? await sessionDirectory(args.sourceSessionUlid) : context.cwd;
      const cwd = workingDirectory(base, args.cwd);
      const shell = shellInvocation(args.command, args.values ?? {});
      const readsStdout = args.gives !== 'status';
      const result = await supervisor.run({
        ...shell,
        cwd,
        env: {
          ...inheritedEnvironment(settings.config().inheritEnv),
          ...authoredVariables(args.env ?? {}),
          ...stepVariables(context),
          ...shell.env,
        },
        stdin: args.stdin === undefined ? undefined : asText(args.stdin),
        stdoutLimitBytes: readsStdout ? limits.resultBytes : EXCERPT_BYTES,
        stderrLimitBytes: EXCERPT_BYTES,
        stopsAtLimit: readsStdout,
        signal: context.signal,
        log: (text) => context.log(text),
      });
      const error = errorOf(result, args);
      return args.gives === 'envelope' || args.gives === 'status'
        ? asEnvelope(result, cwd, error)
        : asOutput(result, args.gives, error);
    },
  };
}

function authoredVariables(env: JsonObject): Record<string, string> {
  const variables = Object.entries(env).map(([name, value]) => {
    if (!/^[A-Za-z_]\w*$/.test(name)) {
      throw invalidArguments(`"env" has the name "${name}"; use letters, digits and "_", and no digit first.`);
    }
    const text = asText(value);
    refuseNul(`"env.${name}"`, text);
    return [name, text];
  });
  return Object.fromEntries(variables);
}

function errorOf(result: ProcessResult, { gives, okCodes = [] }: CommandArguments): StepError | undefined {
  if (result.stdout.truncated && gives !== 'status') {
    const size = overLimit('Standard output so far', result.stdout.bytes, limits.resultBytes);
    return { category: 'output_too_large', message: `${size} Write it to a file instead.`, retry: 'manual' };
  }
  if (result.stoppedBy) return { category: 'cancelled', message: 'The command was stopped.' };
  if (result.exitCode === 0 || okCodes.some((code) => code === result.exitCode)) return undefined;
  return { category: 'command_failed', message: `The command ${describeEnding(result, result.stderr.text)}` };
}

function asEnvelope(result: ProcessResult, cwd: string, error: StepError | undefined): EffectResult {
  const { exitCode, signal, stdout, stderr, durationMs } = result;
  const value = {
    status: error ? 'failed' : 'succeeded',
    ok: !error,
    exitCode,
    signal,
    stdout: error?.category === 'output_too_large' ? clip(stdout.text, limits.errorChars) : stdout.text,
    stderr: stderr.text,
    durationMs,
    cwd,
    stdoutBytes: stdout.bytes,
    stderrBytes: stderr.bytes,
    stdoutTruncated: stdout.truncated,
    stderrTruncated: stderr.truncated,
  };
  return error ? { status: 'failed', error, value } : { status: 'succeeded', value };
}

function asOutput(result: ProcessResult, gives: 'text' | 'json' | 'lines', error: StepError | undefined): EffectResult {
  const meta = { exit_code: result.exitCode, stderr: result.stderr.text };
  if (error) return { status: 'failed', error, meta };
  const { text } = result.stdout;
  const value = readers[gives](text);
  if (value !== undefined) return { status: 'succeeded', value, meta };
  const message = `Standard output is not JSON: ${text.trim() === '' ? 'it is empty.' : clip(text, 200)}`;
  return { status: 'failed', error: { category: 'invalid_output', message }, meta };
}

const readers = {
  text: (text: string) => (text.endsWith('\n') ? text.slice(0, -1) : text),
  json: parseJsonText,
  lines(text: string) {
    const lines = text.replace(/^\uFEFF/, '').split(/\r?\n/);
    return lines.at(-1) === '' ? lines.slice(0, -1) : lines;
  },
};
