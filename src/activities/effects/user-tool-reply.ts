import { z } from 'zod';
import { StepFailure } from '../../interpreter/failure.js';
import { clip, type Json } from '../../interpreter/json.js';
import { valueProblem } from '../../interpreter/json-schema.js';
import type { UserToolManifest } from '../../interpreter/user-tool.js';
import { parseJsonText } from '../json-text.js';
import { describeEnding } from '../processes/ending.js';
import type { ProcessResult } from '../processes/protocol.js';

const reply = z.discriminatedUnion('ok', [
  z.strictObject({ ok: z.literal(true), data: z.custom<Json>((data) => data !== undefined) }),
  z.strictObject({
    ok: z.literal(false),
    error: z.strictObject({
      code: z.string().min(1),
      message: z.string().min(1),
      exitCode: z.int().nullable().optional(),
      signal: z.string().nullable().optional(),
    }),
  }),
]);

/** The checked `data` of a tool whose process has ended. */
export function dataOf(result: ProcessResult, { id, limits }: UserToolManifest, outputSchema: Json): Json {
  const { stdout, stderr } = result;
  if (stdout.truncated) {
    const message = `${id} wrote at least ${stdout.bytes} bytes; its maxResultBytes is ${limits.maxResultBytes}.`;
    throw new StepFailure('output_too_large', message);
  }
  if (result.stoppedBy) throw new StepFailure('cancelled', `${id} was stopped.`);
  if (result.exitCode !== 0) {
    const log = stderr.truncated ? `its log passed maxLogBytes (${limits.maxLogBytes}) and was not kept.` : stderr.text;
    throw new StepFailure('tool_failed', `${id} ${describeEnding(result, log)}`);
  }
  const { data: answer } = reply.safeParse(parseJsonText(stdout.text));
  if (!answer) {
    const expected = 'one JSON object, {"ok":true,"data":...} or {"ok":false,"error":{"code":...,"message":...}}';
    throw new StepFailure(
      'invalid_output',
      `${id} must print ${expected}. It printed: ${clip(stdout.text, 200) || 'nothing.'}`,
    );
  }
  if (!answer.ok) {
    const { code, message } = answer.error;
    const details = { ...answer.error, code: clip(code, 200), message: clip(message, 1500) };
    throw new StepFailure('tool_failed', `${id} failed (${details.code}): ${details.message}`, { details });
  }
  const problem = valueProblem(outputSchema, answer.data);
  if (problem)
    throw new StepFailure('invalid_output', `The result of ${id} does not fit its output schema: ${problem}.`);
  return answer.data;
}
