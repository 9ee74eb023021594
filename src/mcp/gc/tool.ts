import { type Json, readPath } from '../../interpreter/json.js';
import type { Service } from '../../service/service.js';
import { actionTool } from '../actions.js';
import { scheduleActions } from '../schedule-actions.js';
import type { Tool } from '../tool.js';
import { noDryRun } from './arguments.js';
import { listActions } from './list-actions.js';
import { readActions } from './read-actions.js';
import { runActions } from './run-actions.js';
import { tidyActions } from './tidy-actions.js';

const description = `Run YAML pipelines durably: shell, HTTP, MCP tools, prompts, loops, callbacks, approvals. A run survives disconnects and restarts.
To write one, read pm_workflow help topic "pipeline", and put NAME.yaml in a folder that list_workflows names.
run (workflow, params) gives {execution_id, status, last_step, result}. status: complete, failed, halted, cancelled, waiting (see waiting_on) or running; for those two, wait holds until it stops or needs a person. async: true returns at once. return: steps, trace or full adds more.
With id: wait; watch (progress notifications); resume (a failed or halted run, repeating only what did not complete); cancel; show; detail (each step); context (one value, by key); dismiss (hide); delete (force cancels first).
list_workflows (select gives params and body), list_executions, report. prune deletes runs that ended over older_than_hours (24) ago, and repair_stale fails those that Temporal lost; both take dry_run.
schedule_add (schedule, workflow, params, cron or every), schedule_list, schedule_pause, schedule_resume, schedule_remove.`;

const pageHint: Tool['pageHint'] = (reply, path) => {
  const at = (...place: (string | number)[]) => readPath(reply as Json, place);
  const id = at('execution_id') ?? at('id') ?? at('execution', 'id');
  const [first, second] = path;
  if (first === 'workflows') return { hint: 'Read the file, or ask again with a smaller limit.' };
  if (first === 'executions') return { action: 'show', id: at('executions', second ?? 0, 'id') };

  const page = (key: Json | undefined) => ({ action: 'context', id, key, offset: 0 });
  const [field, member] = path.slice(first === 'execution' ? 2 : first === 'terminal' ? 1 : 0);
  if (field === 'value') return page(at('key'));
  if (field === 'params') return page('params');
  if (field === 'result') return page(at('selected_step') ? `steps.${at('selected_step')}` : 'result');
  if (typeof member === 'string') return page(`steps.${member}`);
  const step = field === 'steps' && member !== undefined && (at(field, member, 'path') ?? at(field, member, 'step'));
  return step ? page(`steps.${step}`) : { action: 'detail', id, limit: 20 };
};

const schedules = Object.fromEntries(
  Object.entries(scheduleActions).map(([name, row]) => [name, { ...row, refuses: noDryRun }]),
);

export function gcWorkflowTool(service: Service): Tool {
  return actionTool(service, {
    name: 'gc_workflow',
    description,
    actions: { ...runActions, ...listActions, ...readActions, ...tidyActions, ...schedules },
    requestId: { name: 'request_id', ignores: ['timeout', 'async', 'return', 'select'] },
    sharesArguments: true,
    helpElsewhere: 'The formats are in pm_workflow help, topics "pipeline" and "format".',
    pageHint,
  });
}
