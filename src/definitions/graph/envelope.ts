import { type DataPath, pathText } from '../diagnostics.js';
import type { GraphStep, StepOf } from './step-schema.js';

/** What validation knows of a value: nothing, that it has no parts, its items, or its fields. */
export type Outline = 'open' | 'scalar' | [Outline] | { [field: string]: Outline };

export function scalars(...names: string[]): Record<string, Outline> {
  return Object.fromEntries(names.map((name) => [name, 'scalar']));
}

const command = scalars(
  ...['status', 'ok', 'exitCode', 'signal', 'stdout', 'stderr', 'durationMs', 'cwd'],
  ...['stdoutBytes', 'stderrBytes', 'stdoutTruncated', 'stderrTruncated'],
);
const delivery: Record<string, Outline> = { outcome: 'scalar', payload: 'open' };
const child = scalars('runUlid', 'status');

export function isUserTool({ tool }: StepOf<'tool'>): boolean {
  const pinned = tool.revision ?? tool.contentHash ?? tool.inputSchema ?? tool.outputSchema;
  return pinned !== undefined || tool.id.includes('.user.');
}

/** The outline of a step's `$.normalized`. */
export function envelopeOf(step: GraphStep): Outline {
  switch (step.kind) {
    case 'tool':
      if (isUserTool(step)) return { data: 'open' };
      if (step.tool.id === 'command') return command;
      if (step.tool.id === 'http') return { status: 'scalar', headers: 'open', body: 'open' };
      return step.tool.id === 'pm_generate_ulid' ? scalars('ulid') : 'open';
    case 'session':
    case 'review':
      return {
        session: scalars('sessionUlid', 'worktreePath', 'baseRef', 'headAtStart'),
        input: { ...delivery, ...scalars('turnClientRequestId', 'baselineSeq') },
      };
    case 'human_gate':
      return { input: { ...delivery, questions: ['open'], ...scalars('by', 'comment') } };
    case 'await_condition':
      return { input: delivery };
    case 'subworkflow':
      if (step.forEach) return { children: [{ index: 'scalar', item: 'open', ...child, outputs: 'open' }] };
      return { child: step.detached ? child : { ...child, outputs: 'open' } };
    case 'condition':
    case 'sleep':
      return {};
  }
}

/** Why the path can lead nowhere, and for a wrong field name the names that exist. `root` names the value. */
export function pathProblem(
  outline: Outline,
  path: DataPath,
  root: string,
): { message: string; name?: string; valid?: Iterable<string> } | undefined {
  let current = outline;
  for (const [depth, segment] of path.entries()) {
    if (current === 'open') return undefined;
    const holder = () => pathText([root, ...path.slice(0, depth)]);
    if (current === 'scalar') {
      return { message: `${holder()} is a single value, so it has no "${segment}". Use ${holder()} itself.` };
    }
    if (Array.isArray(current)) {
      if (typeof segment === 'string') {
        return { message: `${holder()} is a list, so it has no "${segment}". Pick an item, as in ${holder()}[0].` };
      }
      [current] = current;
      continue;
    }
    const next: Outline | undefined = Object.hasOwn(current, segment) ? current[segment] : undefined;
    if (!next) return { message: `${holder()} has no "${segment}".`, name: String(segment), valid: namesOf(current) };
    current = next;
  }
  return undefined;
}

/** Lazy, since only the first few problems get a hint. */
function* namesOf(fields: object): Iterable<string> {
  yield* Object.keys(fields);
}
