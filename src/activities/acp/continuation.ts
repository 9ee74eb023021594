import { StepFailure } from '../../interpreter/failure.js';
import { historyBefore } from '../../store/agents/agent-runs.js';
import type { Entry } from '../../store/agents/tables.js';
import { hashOf } from '../../store/ids.js';
import { decode } from '../../store/json-text.js';
import type { AgentTurn } from '../agents/turn.js';

const maxPromptBytes = 2 * 1024 * 1024;

/** The agent's own session. `place` stands for its model and directory, `briefing` for the instructions it has had. */
export type OwnSession = { id: string; place: string; briefing?: string };

export function placeOf({ assignment: { persona, cwd } }: AgentTurn): string {
  return hashOf([persona.modelKey, persona.model.command, cwd]);
}

/** The agent's session of the conversation's last turn, unless another agent took that turn, or it ran elsewhere. */
export async function earlierSession(turn: AgentTurn): Promise<OwnSession | undefined> {
  const { conversationId, seq } = turn.run;
  const runs = turn.dependencies.store.db.selectFrom('agentRuns').select('progress');
  const before = runs.where('conversationId', '=', conversationId).where('seq', '<', seq).orderBy('seq', 'desc');
  const progresses = [turn.progress, ...(await before.execute()).map(({ progress }) => decode(progress))];
  const last = progresses.find(({ notes, usage }) => notes.codingSession || usage.turns > 0);
  const session = last?.notes.codingSession as OwnSession | undefined;
  return session?.place === placeOf(turn) ? session : undefined;
}

/** The agent remembers the secrets in its earlier prompts, and may repeat them in this turn. */
export async function redactEarlierSecrets({ dependencies, run, context }: AgentTurn): Promise<void> {
  const runs = dependencies.store.db.selectFrom('agentRuns').select('assignment');
  const withSecrets = runs.where('conversationId', '=', run.conversationId).where('assignment', 'like', '%"secret"%');
  for (const { assignment } of await withSecrets.execute()) {
    for (const { node } of decode(assignment).sealed ?? [])
      if (node.kind === 'secret' && dependencies.settings.secret(node.name) !== undefined) context.unseal(node);
  }
}

/** The prompt, after whatever the agent does not know yet: its instructions and, in a new session, the conversation. */
export async function promptFor(turn: AgentTurn, continued: OwnSession | undefined): Promise<string> {
  const { system, entries, dependencies, run, sealed } = turn;
  const past = continued ? [] : [...(await historyBefore(dependencies.store.db, run)), ...entries.slice(0, -1)];
  const recap = past.map(lineOf).filter(Boolean).join('\n');
  const parts = [
    continued?.briefing === hashOf(system) ? '' : system,
    recap &&
      `This conversation began earlier. Here is its record, one JSON object to a line. What it shows as done is done. A request with no answer was cut short, and may be partly done.\n${recap}\nThe record ends here. Now:`,
    entries.at(-1)?.text,
  ];
  const prompt = sealed.forModel(parts.filter(Boolean).join('\n\n'));
  const bytes = Buffer.byteLength(prompt);
  if (bytes <= maxPromptBytes) return prompt;
  const message = `The prompt, with what the coding agent must be told again, is ${bytes} bytes, and may be ${maxPromptBytes}. Nothing is left out to make it fit: begin a new session.`;
  throw new StepFailure('context_too_large', message, { retry: 'manual' });
}

function lineOf(entry: Entry): string {
  if (entry.role !== 'tool') return entry.text && JSON.stringify({ [entry.role]: entry.text });
  const { call, verdict, text } = entry;
  return JSON.stringify({ tool: call.name, input: call.input, verdict, result: text });
}
