import { randomUUID } from 'node:crypto';
import type { Child, PropsWithChildren } from 'hono/jsx';
import { asText } from '../../../interpreter/json.js';
import { shownStatus } from '../../../interpreter/state.js';
import type { Access } from '../../../service/access.js';
import type { InputField } from '../../../service/console/input-fields.js';
import type { RunRow } from '../../../store/tables.js';
import { useAccess } from '../visit.js';
import { Frame } from './frame.js';
import { Choice, Facts, Field, Form, Reason, Status, Submit } from './parts.js';

type Confirmation = {
  access: Access;
  title: string;
  button: string;
  effect: string;
  fields?: Child;
  tone: 'primary' | 'danger';
};

/** The changes to a run that get a page of their own first. */
export const confirmations = {
  cancel: {
    access: 'use',
    title: 'Cancel this run',
    button: 'Cancel run',
    effect: 'Its commands and child runs stop too. What it has already done is not undone.',
    fields: <Reason />,
    tone: 'danger',
  },
  stop: {
    access: 'use',
    title: 'Stop this command',
    button: 'Stop command',
    effect:
      'The command is ended, and its step fails with the output so far. The run then does what it does on any failure of that step, except retry it.',
    fields: <Reason />,
    tone: 'danger',
  },
  repeat: {
    access: 'use',
    title: 'Repeat from this step',
    button: 'Repeat from here',
    effect: 'This step and all those after it run again, with their effects. Earlier steps keep their results.',
    fields: <Reason />,
    tone: 'primary',
  },
  rerun: {
    access: 'use',
    title: 'Run this again',
    button: 'Run again',
    effect: 'A new run starts from the first step, with the same definitions. Every effect happens again.',
    tone: 'primary',
  },
  delete: {
    access: 'full',
    title: 'Delete this run',
    button: 'Delete run',
    effect:
      'The run is deleted for good, with its child runs, their Temporal histories and the sessions that they launched. A worktree with changes stays.',
    fields: (
      <>
        <Reason required />
        <Choice type="checkbox" name="keepSessions" value="true" label="Keep linked sessions" />
      </>
    ),
    tone: 'danger',
  },
} satisfies Record<string, Confirmation>;

export type Verb = keyof typeof confirmations;

/** The step that a change is about, and the attempt that the reader saw. */
type Target = { step?: string; expectedAttempt?: number };

export function ConfirmLink({ verb, runId, step, expectedAttempt }: { verb: Verb; runId: string } & Target) {
  const { access, button } = confirmations[verb];
  if (!useAccess(access)) return null;
  const query = step ? `?${new URLSearchParams({ step, expectedAttempt: asText(expectedAttempt) })}` : '';
  return (
    <a class="button" id={verb} href={`runs/${runId}/${verb}${query}`}>
      {button}…
    </a>
  );
}

export function ConfirmPage({
  verb,
  run,
  target,
  children,
}: PropsWithChildren<{ verb: Verb; run: RunRow; target: Target }>) {
  const { title, button, effect, fields, tone }: Confirmation = confirmations[verb];
  return (
    <Frame title={title} section="Runs">
      <section class="card narrow">
        <h1>{title}?</h1>
        <Facts
          facts={{
            Workflow: run.name,
            Status: <Status status={shownStatus(run.status)} />,
            Step: target.step && <code>{target.step}</code>,
            Run: <code>{run.id}</code>,
          }}
        />
        <p>{effect}</p>
        <Form action={`runs/${run.id}/${verb}`} hidden={{ ...target, requestId: randomUUID() }}>
          <div class="stack">
            {fields}
            {children}
            <Submit label={button} tone={tone} back={`runs/${run.id}`} />
          </div>
        </Form>
      </section>
    </Frame>
  );
}

export function InputControl({ field }: { field: InputField }) {
  const { name, type, text, required } = field;
  if (text === undefined) return <p class="note">The input {name} is too large to change here, and stays as it is.</p>;
  const choices = (field.enum ?? (type === 'boolean' ? [true, false] : undefined))?.map(asText);
  const hints = [
    field.description,
    !choices && type !== 'string' && `${type}${type === 'object' || type === 'array' ? ', as JSON' : ''}`,
    !choices && !required && (field.default === undefined ? 'optional' : 'empty for its default'),
  ];
  return (
    <Field label={name} hint={hints.filter(Boolean).join(' · ')}>
      {choices ? (
        <select name={`input.${name}`}>
          {[...new Set([...choices, text, ...(required || field.default !== undefined ? [] : [''])])].map((choice) => (
            <option value={choice} selected={choice === text}>
              {choice}
            </option>
          ))}
        </select>
      ) : (
        <textarea
          name={`input.${name}`}
          rows={Math.min(8, text.split('\n').length + Math.floor(text.length / 60))}
        >{`\n${text}`}</textarea>
      )}
    </Field>
  );
}
