import { z } from 'zod';
import { graphSchema } from './graph/schema.js';
import { pipelineSchema, stepSchemas } from './pipeline/schema.js';

const pipelineStep: z.ZodType = z
  .lazy(() => z.union(Object.entries(stepSchemas(pipelineStep)).map(([title, schema]) => schema.meta({ title }))))
  .meta({ id: 'step' });

/** By key, for the keys of a graph workflow whose schema gives no description of its own. */
const graphDescriptions = new Map(
  Object.entries({
    schemaVersion: 'The version of the file format.',
    version: 'One exact three-part version, as in 1.0.0.',
    maxConcurrent: 'How many run at a time.',
    outputMappings: 'The value of each declared output of the workflow.',
    steps: 'A step runs once those that it needs are done. Ready steps run in file order.',
    needs: 'The keys of the steps that come first.',
    when: 'Checks that must all hold, or the step is skipped.',
    checks: 'All must hold, or onFailure applies.',
    test: 'A CEL condition over workflow, steps and runtime.',
    onFailure: 'What happens to the run when the step fails.',
    retry: 'A number that is reported. For automatic retries, see autoRetry.',
    autoRetry: 'Automatic retries with a growing delay. It declares the step safe to repeat.',
    idempotent: 'Whether the step is safe to repeat after a crash.',
    timeoutSeconds: 'The limit for each attempt.',
    tool: 'command, http, an imported user tool, or a tool of a configured MCP connection.',
    waitsFor: 'The input that completes the step.',
    authorizedHandles: 'Who may complete the wait.',
    payloadSchema: "A JSON Schema for the callback's payload.",
    humanGate: 'What a person is asked to decide.',
    forEach: 'Runs one child for each item. Results stay in item order.',
    detached: 'Goes on without waiting for the result.',
    seconds: 'How long to sleep.',
    until: 'When to wake: an ISO time, or epoch milliseconds.',
  }),
);

function editorSchema(title: string, schema: z.ZodType, descriptions = new Map<string, string>()): object {
  const generated = z.toJSONSchema(schema, {
    // The newest dialect that editors support in full.
    target: 'draft-7',
    io: 'input',
    override: ({ jsonSchema: { properties = {} } }) => {
      for (const [key, property] of Object.entries(properties)) {
        const description = descriptions.get(key);
        if (description && typeof property === 'object') properties[key] = { description, ...property };
      }
    },
  });
  return { title, ...generated };
}

/** What `schemas/<format>.schema.json` holds. Only the compilers check references and expressions. */
export function jsonSchemas(): Record<'pipeline' | 'graph', object> {
  return {
    pipeline: editorSchema('Holdfast pipeline', pipelineSchema(pipelineStep)),
    graph: editorSchema('Holdfast graph workflow', graphSchema, graphDescriptions),
  };
}
