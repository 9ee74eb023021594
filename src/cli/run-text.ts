import { asText } from '../interpreter/json.js';
import { questionsSchema } from '../interpreter/questions.js';
import type { Offered, Wait } from './service-calls.js';
import { indented, oneLine, plain, shellWord } from './terminal.js';

/** The labels of buttons, and what the prompt of an Agent's tool call already says. */
const unshownFields = ['approvalText', 'rejectionText', 'agentRunId', 'toolCall'];

/** What a wait is for, and how to end it. */
export function describeWait(wait: Wait): string {
  const step = oneLine(wait.path);
  const outcomes = wait.expectedOutcomesJson;
  if (!wait.humanGate) {
    const lines = [`${step} waits for a callback (${oneLine(outcomes.join(', '))}).`];
    if (!wait.callbackUrl) return lines.join('');
    const url = `${wait.callbackUrl}?outcome=${encodeURIComponent(outcomes[0] ?? '')}`;
    return [...lines, `  curl -X POST ${shellWord(url)}`, `  Its payload is the request's body: add -d '{...}'.`].join(
      '\n',
    );
  }
  const target = `${wait.runUlid} ${shellWord(wait.path)}`;
  const commands = [
    outcomes.includes('answered') ? `holdfast answer ${target}` : `holdfast approve ${target}`,
    ...(outcomes.includes('rejected') ? [`holdfast reject ${target}`] : []),
    wait.consoleUrl ?? '',
  ];
  return [`${step} waits for a person:`, describeGate(wait), indented(commands.join('\n'))].join('\n');
}

/** Everything that the gate shows. Its lines are marked, so that none can pass for one of the CLI's own. */
export function describeGate({ humanGate = {} }: Wait): string {
  const { prompt, questions, ...details } = humanGate;
  const asked = (questionsSchema.safeParse(questions).data ?? []).map((question) => {
    const choices = 'options' in question ? question.options.map(({ id }) => id).join(', ') : question.type;
    return `${question.id}: ${question.label} (${choices.replace(/^yes_no$/, 'yes, no')})`;
  });
  const shown = Object.entries(details).filter(([name, value]) => value !== null && !unshownFields.includes(name));
  const lines = [asText(prompt).trimEnd(), ...asked, ...shown.map(([name, value]) => `${name}: ${asText(value)}`)];
  return plain(lines.join('\n')).replace(/^/gm, '  │ ');
}

/** Why a stopped run did not complete, and what can be done. */
export function describeStop(offered: Offered): string {
  const { runUlid, status, errorJson: error, halted } = offered.run;
  const step = error?.path ?? error?.stepKey;
  const state = halted ? 'is halted' : status === 'failed' ? 'failed' : `is ${status}`;
  return [
    `Run ${runUlid} ${state}${step ? ` at ${oneLine(step)}` : ''}${error ? ` (${error.category}):` : '.'}`,
    ...(error ? [indented(error.message)] : []),
    ...retryAdvice(offered),
    ...(status === 'blocked' ? [`To give up: holdfast cancel ${runUlid}`] : []),
  ].join('\n');
}

function retryAdvice({ run, retry }: Offered): string[] {
  const command = `holdfast retry ${run.runUlid}`;
  const fromStep = `To repeat from an earlier step: ${command} --from-step STEP`;
  switch (retry?.is) {
    case 'open':
      if (retry.waits) return [`To wait for another callback: ${command}`, fromStep];
      return [`${run.halted ? 'To go on' : 'To try again'}: ${command}`];
    case 'cleaned_up':
      return [
        'Its `finally` steps have run, so what it built may be gone.',
        fromStep,
        `To go on all the same: ${command} --force`,
      ];
    case 'exhausted':
      return [
        `To see what each pass did: holdfast logs ${run.runUlid}`,
        `To give the loop its passes again: ${command} --from-step ${shellWord(retry.target)}`,
      ];
    case 'futile':
      return [
        'A run keeps its definition and values, so a retry would stop here again.',
        `Edit the workflow${retry.line ? ` (the step is at line ${retry.line})` : ''} and start a new run.`,
        fromStep,
      ];
    default:
      return [];
  }
}

/** In a graph's loop each pass is a further attempt, at a path that ends in the number of the pass. */
export function isPass(path: string, attempt: number): boolean {
  return path.endsWith(`[${attempt}]`);
}

export function roundOf(path: string, attempt: number): string {
  return `${isPass(path, attempt) ? 'pass' : 'attempt'} ${attempt}`;
}
