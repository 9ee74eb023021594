import type { Json } from '../interpreter/json.js';
import { questionsSchema } from '../interpreter/questions.js';
import { Refusal } from '../service/refusal.js';
import type { Decided } from '../service/runs/decisions.js';
import { answerTo, askOnTerminal } from './answers.js';
import { refuseInsideRun } from './operator.js';
import type { Pairs } from './option-values.js';
import { describeGate } from './run-text.js';
import { admin, pm, type Run, type Wait } from './service-calls.js';
import { note, oneLine, print, printJson } from './terminal.js';

interface DecisionOptions {
  as?: string;
  comment?: string;
  json?: boolean;
}

type Settled = { input: Decided; run: Run };

function report({ input, run }: Settled, { json }: DecisionOptions): void {
  if (json) printJson({ input, run });
  else print(`${oneLine(input.stepKey)}: ${oneLine(input.outcome)}. Run ${run.runUlid} is ${run.status}.`);
}

async function decide(args: object, options: DecisionOptions): Promise<void> {
  refuseInsideRun('Deciding a gate');
  report(await admin('decide', { ...args, comment: options.comment, actorHandle: options.as }), options);
}

export function approve(
  runUlid: string,
  stepKey: string | undefined,
  options: DecisionOptions & { title?: string; body?: string; draft?: boolean },
): Promise<void> {
  const { title, body, draft } = options;
  return decide({ runUlid, stepKey, outcome: 'approved', proposal: { title, body, draft } }, options);
}

export function reject(runUlid: string, stepKey: string | undefined, options: DecisionOptions): Promise<void> {
  return decide({ runUlid, stepKey, outcome: 'rejected' }, options);
}

async function openForm(runUlid: string, stepKey: string | undefined): Promise<Wait> {
  const { waits } = await admin<{ waits: Wait[] }>('open_waits', { runUlid, stepKey });
  const forms = waits.filter(({ humanGate }) => humanGate?.questions);
  const [form, other] = forms;
  if (other) {
    const names = forms.map((wait) => `${wait.runUlid} ${wait.path}`).join(', ');
    throw new Refusal('invalid_request', `More than one gate asks questions. Name the run and the step: ${names}.`);
  }
  if (form) return form;
  const which = stepKey === undefined ? '' : ` "${stepKey}"`;
  throw new Refusal('wait_closed', `Run ${runUlid} has no open gate${which} with questions. See \`holdfast show\`.`);
}

export async function answer(
  runUlid: string,
  stepKey: string | undefined,
  options: DecisionOptions & { answer?: Pairs; text?: Pairs },
): Promise<void> {
  refuseInsideRun('Deciding a gate');
  const form = await openForm(runUlid, stepKey);
  const questions = questionsSchema.parse(form.humanGate?.questions);
  // An id that names no question is passed on, for the service to refuse with the list of those that do.
  const given = Object.fromEntries([
    ...(options.text ?? []).map(([id, value]) => [id, { type: 'text', value }]),
    ...(options.answer ?? []).map(([id, typed]) => {
      const question = questions.find((each) => each.id === id);
      return [id, question ? answerTo(question, typed) : null];
    }),
  ]);
  const open = questions.filter(({ id }) => !Object.hasOwn(given, id));
  const asks =
    process.stdin.isTTY && (open.length === questions.length || open.some(({ required }) => required ?? true));
  if (asks) note(describeGate(form));
  const answers = { ...given, ...(asks && (await askOnTerminal(open))) };
  await decide({ runUlid, stepKey: form.path, waitUlid: form.waitUlid, outcome: 'answered', answers }, options);
}

export async function override(
  runUlid: string,
  stepKey: string,
  outcome: string,
  options: DecisionOptions & { reason: string; payload?: Json },
): Promise<void> {
  refuseInsideRun('Overriding a wait');
  const { reason, payload, as: actorHandle } = options;
  report(await pm('override_wait', { runUlid, stepKey, outcome, reason, payload, actorHandle }), options);
}
