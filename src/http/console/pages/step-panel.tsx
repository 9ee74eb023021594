import { stripVTControlCharacters } from 'node:util';
import { authoredId } from '../../../interpreter/plan.js';
import { shownStatus } from '../../../interpreter/state.js';
import type { RunOverview } from '../../../service/console/run-overview.js';
import { elapsed } from '../../../service/durations.js';
import { ConfirmLink } from './confirm.js';
import { Facts, Status, When } from './parts.js';
import { kindOf } from './step-graph.js';
import { isBlank, Listing, Value } from './values.js';

type Picked = NonNullable<RunOverview['picked']>;

export function StepPanel({ overview: { run, can, retry }, picked }: { overview: RunOverview; picked: Picked }) {
  const runId = run.runUlid;
  const { step, attempts, total, chosen } = picked;
  return (
    <section class="panel" id="step" aria-label="Chosen step" tabindex={-1}>
      <header>
        <h2>{step.name}</h2>
        <Status status={chosen?.status ?? 'pending'} />
        {can.repeat && <ConfirmLink verb="repeat" runId={runId} step={step.id} expectedAttempt={retry?.attempt} />}
        {can.stop && <ConfirmLink verb="stop" runId={runId} step={chosen?.path} expectedAttempt={chosen?.attempt} />}
      </header>
      <Facts
        facts={{
          Step: <code>{chosen?.path ?? step.id}</code>,
          Kind: kindOf(step),
          Needs: step.needs?.map(authoredId).join(', '),
          Attempt: chosen && chosen.attempt > 1 && chosen.attempt,
          Started: chosen && <When at={chosen.startedAt} />,
          Took: chosen?.endedAt && elapsed(chosen.startedAt, chosen.endedAt),
        }}
      />
      {total > 1 && (
        <nav class="attempts" aria-label="Attempts">
          {attempts.map(({ seq, path, attempt, status }) => (
            <a
              class={`status ${shownStatus(status)}`}
              href={`runs/${runId}?step=${encodeURIComponent(step.id)}&attempt=${seq}`}
              aria-current={seq === chosen?.seq ? 'true' : undefined}
              title={status}
              data-in-place
            >
              {path === step.id
                ? `Attempt ${attempt}`
                : `${path}${attempt > 1 && !step.corridor ? ` #${attempt}` : ''}`}
            </a>
          ))}
          {total > attempts.length && <small>of {total.toLocaleString('en')}</small>}
        </nav>
      )}
      {chosen ? <Attempt attempt={chosen} /> : <p class="note">This step has not started.</p>}
    </section>
  );
}

function Attempt({ attempt }: { attempt: NonNullable<Picked['chosen']> }) {
  const { errorJson: error, log } = attempt;
  const whole = `runs/${attempt.runUlid}/attempts/${attempt.seq}`;
  const values = { Result: attempt.outputJson, Evidence: attempt.gateEvidenceJson, Input: attempt.inputJson };
  return (
    <>
      {error && (
        <section id="step-error">
          <h3>
            Error <code>{error.category}</code>
          </h3>
          <Listing text={error.message} />
        </section>
      )}
      {log && (
        <section id="step-log">
          <h3>Output {log.offset > 0 && <small>the end of it</small>}</h3>
          <div class="log">
            <Listing text={stripVTControlCharacters(log.text)} />
          </div>
        </section>
      )}
      {Object.entries(values).map(
        ([name, value]) =>
          !isBlank(value) && (
            <details id={`step-${name}-${attempt.seq}`} open={name !== 'Input' || attempt.kind !== 'gate'}>
              <summary>{name}</summary>
              <Value value={value} whole={whole} />
            </details>
          ),
      )}
    </>
  );
}
