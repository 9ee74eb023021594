import { z } from 'zod';
import { type Json, readPath } from '../../interpreter/json.js';
import { isoTime } from '../../service/agents/run-view.js';
import { currentAttempt, resultOf, stepLines, stepResults, stepsPage } from '../../service/executions/step-results.js';
import { textPage } from '../../service/paging.js';
import { requireRun } from '../../service/runs/lookup.js';
import { attemptView } from '../../service/runs/run-details.js';
import { inputsOf } from '../../service/runs/run-view.js';
import type { Service } from '../../service/service.js';
import type { AttemptRow, RunRow } from '../../store/tables.js';
import { action } from '../actions.js';
import { text } from '../arguments.js';
import { execution, executionId, limit, offset, shaping } from './arguments.js';
import {
  errorOf,
  executionRow,
  runResult,
  runtimeOf,
  standingOf,
  statusName,
  stopOf,
  traceEntry,
  waitRoom,
} from './execution-view.js';

/** The keys that are not steps. A step with such an id is `steps.ID`, a form that any step answers to. */
const runKeys = new Map<string, (service: Service, run: RunRow) => Promise<Json>>([
  ['params', inputsOf],
  ['result', runResult],
]);

function stepRow(attempt: AttemptRow, lines: Map<string, number>) {
  const { errorJson: error, metaJson: meta, gateEvidenceJson: evidence } = attemptView(attempt);
  return {
    ...traceEntry(attempt),
    line: lines.get(attempt.stepKey),
    result: resultOf(attempt),
    ...(error && { error: errorOf(error, lines) }),
    meta,
    child_execution_id: readPath(evidence, ['childRunUlid']),
  };
}

async function contextEntry(service: Service, run: RunRow, key: string) {
  const ofRun = runKeys.get(key);
  if (ofRun) return { value: await ofRun(service, run) };
  const attempt = await currentAttempt(service, run, key.replace(/^steps\./, ''));
  const { result: value, status, attempt: number, error, meta } = stepRow(attempt, await stepLines(service, run));
  return { value, meta: { status, attempt: number, error, ...meta } };
}

const show = action({
  summary: 'One execution with its runtime: params, step results and trace.',
  access: 'view',
  args: { ...execution, return: shaping.return },
  async run(args, context) {
    const { service } = context;
    const run = await requireRun(service, executionId(args));
    return {
      execution: {
        ...executionRow(run),
        ended_at: isoTime(run.endedAt),
        version: run.version,
        parent_id: run.parentId ?? undefined,
        temporal_url: service.temporal.linkTo(run),
        ...(await stopOf(service, run)),
        ...(await standingOf(context, run, waitRoom.whole)),
        ...(args.return !== 'summary' && { runtime: await runtimeOf(service, run) }),
      },
    };
  },
});

export const readActions = {
  show,
  get_execution: show,

  detail: action({
    summary: 'A row for each step, item and pass, with its result or error.',
    access: 'view',
    args: { ...execution, offset, limit },
    async run({ offset = 0, limit = 50, ...args }, { service }) {
      const run = await requireRun(service, executionId(args));
      const { attempts, nextOffset } = await stepsPage(service, run, offset, Math.min(limit, 200));
      const lines = await stepLines(service, run);
      return {
        execution_id: run.id,
        status: statusName(run.status),
        steps: attempts.map((attempt) => stepRow(attempt, lines)),
        next_offset: nextOffset,
      };
    },
  }),

  context: action({
    summary: 'The keys of an execution or, with `key`, one value.',
    access: 'view',
    args: {
      ...execution,
      key: text().optional().describe('context: a step id or path, "params" or "result".'),
      offset,
      limit_chars: z.int().min(1).optional(),
    },
    async run({ key, offset, limit_chars: limitChars, ...args }, { service }) {
      const run = await requireRun(service, executionId(args));
      if (key === undefined) {
        const ids = [...(await stepResults(service, run)).keys()].map((id) => (runKeys.has(id) ? `steps.${id}` : id));
        return { execution_id: run.id, keys: [...runKeys.keys(), ...ids] };
      }
      const entry = await contextEntry(service, run, key);
      if (offset === undefined && limitChars === undefined) return { execution_id: run.id, key, ...entry };
      const page = textPage(entry.value, offset ?? 0, limitChars ?? 16_000);
      return {
        execution_id: run.id,
        key,
        value: page.text,
        encoded: page.encoded,
        offset: page.offset,
        total_chars: page.totalChars,
        truncated: page.nextOffset !== null,
        next_offset: page.nextOffset,
      };
    },
  }),
};
