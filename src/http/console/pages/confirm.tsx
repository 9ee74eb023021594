import { randomUUID } from 'node:crypto';
import type { Access } from '../../../service/access.js';
import { shownStatus } from '../../../service/runs/run-view.js';
import type { RunRow } from '../../../store/tables.js';
import { Frame } from './frame.js';
import { Choice, Facts, Field, Form, Status } from './parts.js';

type Confirmation = { access: Access; title: string; button: string; effect: string; reason?: 'optional' | 'required' };

export const confirmations = {
  cancel: {
    access: 'use',
    title: 'Cancel this run',
    button: 'Cancel run',
    effect: 'Its commands and child runs stop too. What it has already done is not undone.',
    reason: 'optional',
  },
  rerun: {
    access: 'use',
    title: 'Run this again',
    button: 'Run again',
    effect: 'A new run starts from the first step, with the same inputs and definitions. Every effect happens again.',
  },
  delete: {
    access: 'full',
    title: 'Delete this run',
    button: 'Delete run',
    effect:
      'The run is deleted for good, with its child runs, their Temporal histories and the sessions that they launched. A worktree with changes stays.',
    reason: 'required',
  },
} satisfies Record<string, Confirmation>;

export function ConfirmPage({
  verb,
  run,
  title,
  button,
  effect,
  reason,
}: Confirmation & { verb: string; run: RunRow }) {
  return (
    <Frame title={title} section="Runs">
      <section class="card narrow">
        <h1>{title}?</h1>
        <Facts
          facts={{
            Workflow: run.name,
            Status: <Status status={shownStatus(run.status)} />,
            Run: <code>{run.id}</code>,
          }}
        />
        <p>{effect}</p>
        <Form action={`runs/${run.id}/${verb}`} hidden={{ requestId: randomUUID() }}>
          <div class="stack">
            {reason && (
              <Field label="Reason" hint={reason === 'optional' ? reason : undefined}>
                <input name="reason" required={reason === 'required'} maxlength={2000} />
              </Field>
            )}
            {verb === 'delete' && (
              <Choice type="checkbox" name="keepSessions" value="true" label="Keep linked sessions" />
            )}
            <div class="actions">
              <button type="submit" class={verb === 'rerun' ? 'primary' : 'danger'}>
                {button}
              </button>
              <a class="button" href={`runs/${run.id}`}>
                Go back
              </a>
            </div>
          </div>
        </Form>
      </section>
    </Frame>
  );
}
