import { z } from 'zod';
import { limits } from '../../interpreter/limits.js';
import { questionsSchema } from '../../interpreter/questions.js';
import { anyJson, envSchema, httpSchema, jsonMap } from '../effect-fields.js';

const identifier = z
  .string()
  .regex(/^[A-Za-z][A-Za-z0-9_-]{0,63}$/, 'use a letter, then up to 63 letters, digits, "_" or "-"')
  .refine((name) => !(name in Object.prototype), 'this name is reserved');
const text = z.string().regex(/\S/, 'it cannot be blank');
const duration = z.union([z.number(), z.string()]);
const condition = z.union([text, z.boolean()]);
const attempts = z.int().min(1).max(1000);
const resultSchema = jsonMap.optional().describe('A JSON Schema. The result is then an object checked against it.');
const directory = text.optional().describe("The working directory. Default: the run's.");
const inputs = z.union([jsonMap, z.string()]).optional();

const labels = {
  id: identifier.optional().describe('Unique in the file. Later steps read the result as steps.<id>.'),
  name: text.optional().describe('What people see in place of the id.'),
  if: condition.optional().describe('A CEL condition. When it is false the step is skipped, and its result is null.'),
};

/** The options that take effect on some types of step only. */
export const options = {
  timeout: duration.optional().describe('The limit for each attempt: 30s, 2h, or seconds. 0 means none.'),
  retry: z
    .union([
      attempts,
      z.strictObject({
        attempts: attempts.describe('How many in all, the first included.'),
        delay: duration.optional().describe('Before the second attempt; it then doubles. Default: 1s.'),
        max_delay: duration.optional().describe('Where the doubling stops. Default: 1m.'),
      }),
    ])
    .optional()
    .describe('A count of attempts, or {attempts, delay, max_delay}. It declares the step safe to repeat.'),
  idempotent: z.boolean().optional().describe('Whether the step is safe to repeat after a crash.'),
  on_error: z
    .enum(['fail', 'continue', 'halt'])
    .optional()
    .describe('fail (the default), continue with a null result, or halt the run until it is resumed.'),
};

const { timeout, retry, on_error } = options;

/** `innerStep` is a parameter because the compiler checks each step on its own, and an editor the whole tree. */
export function stepSchemas(innerStep: z.ZodType) {
  const steps = z.array(innerStep).min(1, 'it needs at least one step');
  const step = <Shape extends z.ZodRawShape>(shape: Shape) => z.strictObject({ ...labels, ...shape });
  return {
    shell: step({
      shell: text.describe('Text for /bin/sh. Gives standard output less its last newline. Values stay data.'),
      env: z.union([envSchema, z.string()]).optional().describe('Environment variables to add.'),
      cwd: directory,
      stdin: anyJson.optional().describe('Standard input: text as it is, anything else as JSON.'),
      parse: z.enum(['json', 'lines']).optional().describe('Reads standard output as JSON, or as a list of lines.'),
      ok_codes: z.array(z.int().min(0).max(255)).min(1).optional().describe('Exit codes that do not fail the step.'),
      ...options,
    }),
    tool: step({
      tool: z
        .string()
        .regex(/^[^\s${}]+$/, 'write CONNECTION.TOOL, with no placeholder')
        .describe('CONNECTION.TOOL of an MCP server, or gc.retain, gc.recall or gc.notify.'),
      with: inputs.describe("The tool's arguments."),
      ...options,
    }),
    prompt: step({
      prompt: text.describe('One model call. Gives text, or the object checked against schema.'),
      model: text.optional().describe('The name of a configured model. Default: default.'),
      system: text.optional().describe('The system prompt.'),
      schema: resultSchema,
      timeout,
      retry,
      on_error,
    }),
    dispatch: step({
      dispatch: text.describe('The Agent to run, with its tools.'),
      task: text.describe('What the Agent is to do.'),
      schema: resultSchema,
      cwd: directory,
      session: text.optional().describe('Steps with the same session name continue one conversation.'),
      ...options,
    }),
    http: step({
      http: httpSchema.describe('One request. Gives {status, headers, body}; 400 and up fails.'),
      ...options,
    }),
    each: step({
      each: z.union([text, z.array(anyJson)]).describe('A list, or CEL that gives one. Gives the results in order.'),
      as: z
        .string()
        .regex(/^[A-Za-z][A-Za-z0-9_]*$/, 'use a letter, then letters, digits or "_"')
        .optional()
        .describe('The name of the item. Default: item.'),
      concurrency: z.int().min(1).max(limits.concurrency).optional().describe('Items at a time. Default: 1.'),
      max_failures: z.int().min(0).optional().describe('How many items may fail, and give null. Default: 0.'),
      steps: steps.describe('The steps for each item.'),
      ...options,
    }),
    repeat: step({
      repeat: z.int().min(1).max(limits.loopPasses).describe("The most passes. Gives the last pass's result."),
      until: condition.optional().describe('A CEL condition, tested after each pass. Never meeting it fails the step.'),
      every: duration.optional().describe('The pause between passes.'),
      steps: steps.describe('The steps of each pass.'),
      ...options,
    }),
    branch: step({
      branch: z
        .array(z.strictObject({ if: condition.optional().describe('The last arm may leave it out.'), steps }))
        .min(1, 'it needs at least one arm')
        .describe('Runs the first arm whose condition holds, and gives its result.'),
      ...options,
    }),
    parallel: step({
      parallel: steps.max(limits.concurrency).describe('Steps that run at once. Gives their results by id.'),
      first: z.boolean().optional().describe('The first step to complete wins, and the rest are cancelled.'),
      ...options,
    }),
    wait: step({
      wait: z
        .strictObject({
          outcomes: z
            .array(text)
            .min(1)
            .optional()
            .describe('What a callback may report, success first. Without it, any callback is a success.'),
          schema: jsonMap.optional().describe('A JSON Schema for the payload.'),
          when: condition.optional().describe('CEL over payload. A callback for which it is false is passed over.'),
        })
        .nullable()
        .describe('Waits for a POST to callbacks.<id>.url. Gives {outcome, payload}.'),
      timeout,
      retry,
      on_error,
    }),
    approve: step({
      approve: text.describe('Asks a person. Gives {by, comment, answers}; a rejection fails the step.'),
      questions: z.union([questionsSchema, z.string()]).optional().describe('A form to fill in.'),
      timeout,
      retry,
      on_error,
    }),
    call: step({
      call: z
        .string()
        .regex(/^[^@${}]+(@[^\s@${}]+)?$/, 'write NAME or NAME@VERSION, with no placeholder')
        .describe('Runs another workflow, NAME or NAME@VERSION, and gives its result.'),
      with: inputs.describe("The other workflow's params."),
      timeout,
      retry,
      on_error,
    }),
    sleep: step({ sleep: duration.describe('A durable pause: 30s, 2h, or seconds.'), timeout, on_error }),
    set: step({ set: anyJson.describe('Gives this value.'), on_error }),
    halt: step({ halt: text.describe('Stops the run with this message. Resuming goes on after it.') }),
    fail: step({ fail: text.describe('Fails with this message.') }),
  };
}

type StepSchemas = ReturnType<typeof stepSchemas>;
export type StepType = keyof StepSchemas;
export type StepFields<Type extends StepType = StepType> = z.infer<StepSchemas[Type]>;
export type StepOptions = z.infer<z.ZodObject<typeof labels & typeof options>>;

const valueTypes = ['string', 'integer', 'number', 'boolean', 'object', 'list'] as const;

const param = z.strictObject({
  type: z.enum([...valueTypes, ...valueTypes.map((type) => `list<${type}>` as const)]),
  required: z.boolean().optional().describe('Default: false.'),
  default: anyJson.optional().describe('The value when the caller gives none.'),
  enum: z.array(anyJson).min(1).optional().describe('The only values allowed.'),
  description: z.string().optional(),
});

export type Param = z.infer<typeof param>;

export function pipelineSchema(step: z.ZodType) {
  return z.strictObject({
    $schema: z.string().optional().describe('For editors.'),
    name: z
      .string()
      .regex(/^[^\s@/${}]([^@/${}\n]{0,126}[^\s@/${}])?$/, 'use up to 128 characters, and none of @ / $ { }')
      .optional()
      .describe("What the pipeline is run by. Default: the file's name."),
    description: z.string().optional(),
    version: z
      .string()
      .regex(/^\d+(\.\d+){0,2}([-+][\w.+-]+)?$/, 'write a version such as "1.2.0"')
      .optional()
      .describe('Default: "0.0.0".'),
    params: z.record(identifier, param).nullish().describe('What a caller gives. Steps read params.<name>.'),
    steps: z.array(step).min(1, 'it needs at least one step').describe('They run in order. Each has one type key.'),
    finally: z.array(step).optional().describe('Steps that run each time the run completes, fails or is cancelled.'),
    result: anyJson.optional().describe("The run's result. Default: the last step result that is not null."),
  });
}
