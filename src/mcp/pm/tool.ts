import { z } from 'zod';
import { graphGuide } from '../../definitions/graph/guide.js';
import { pipelineGuide } from '../../definitions/pipeline/guide.js';
import { Refusal } from '../../service/refusal.js';
import type { Service } from '../../service/service.js';
import { type Action, action, actionTool } from '../actions.js';
import { text } from '../arguments.js';
import type { Tool } from '../tool.js';
import { catalogActions } from './catalog-actions.js';
import { changeActions } from './change-actions.js';
import { pageHint } from './pages.js';
import { readActions } from './read-actions.js';
import { startActions } from './start-actions.js';

const description = `Save and run durable multi-step workflows: commands, HTTP, MCP tools, agents, timers, callbacks and human approvals. A run goes on after you disconnect, and survives restarts.
Write one: help with topic "pipeline" (short) or "format" (graph), then validate and save_definition. Run it: start, with waitSeconds to get the result in the same call. Come back: get_run. When it is blocked or failed, errorJson says why, and retry_step continues it.
help with an action's name as topic gives its arguments and an example.`;

const guides = new Map([
  ['format', graphGuide],
  ['pipeline', pipelineGuide],
]);

const help = action({
  summary: 'Describe an action, all of them, or a definition format (topics "format" and "pipeline").',
  access: 'view',
  args: { topic: text().default('all') },
  examples: [{ topic: 'start' }],
  async run({ topic }) {
    const guide = guides.get(topic);
    if (guide)
      return {
        topic,
        guide: guide.text,
        examples: guide.examples.map((definitionYaml) => ({ action: 'test_definition', definitionYaml })),
      };
    const chosen = Object.entries(actions).filter(([name]) => topic === 'all' || topic === name);
    if (chosen.length === 0) {
      throw new Refusal(
        'invalid_request',
        `There is no topic "${topic}". Topics: all, format, pipeline, ${Object.keys(actions).join(', ')}.`,
      );
    }
    return {
      topic,
      actions: Object.fromEntries(chosen.map(([name, entry]) => [name, helpOf(entry)])),
      whenToUse: Object.fromEntries(chosen.map(([name, { summary }]) => [name, summary])),
      examples: chosen.flatMap(([name, { examples = [] }]) =>
        examples.map((example) => ({ action: name, ...example })),
      ),
      formatTopics: [...guides.keys()],
    };
  },
});

function helpOf({ summary, guidance, access, args }: Action) {
  const names = (areOptional: boolean) =>
    Object.entries(args).flatMap(([name, schema]) =>
      z.safeParse(schema, undefined).success === areOptional ? name : [],
    );
  return { summary, guidance, access, required: names(false), optional: names(true) };
}

/** Whatever the action, a request that has been carried out before answers `created: false`. */
function markingRepeats(entry: Action): Action {
  return {
    ...entry,
    run: async (args, context) => ({
      ...(await entry.run(args, context)),
      ...(context.request.isRepeat && { created: false }),
    }),
  };
}

const actions: Record<string, Action> = Object.fromEntries(
  Object.entries({ help, ...catalogActions, ...startActions, ...readActions, ...changeActions }).map(
    ([name, entry]) => [name, markingRepeats(entry)],
  ),
);

export function pmWorkflowTool(service: Service): Tool {
  const requestId = { name: 'clientRequestId', ignores: ['waitSeconds'] };
  return actionTool(service, { name: 'pm_workflow', description, actions, requestId, pageHint });
}
