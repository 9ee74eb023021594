import type { RunOverview } from '../../../service/console/run-overview.js';
import { elapsed } from '../../../service/durations.js';
import { useAccess } from '../visit.js';
import { ConfirmLink } from './confirm.js';
import { Frame } from './frame.js';
import { Facts, Form, Pager, Status, Submit, When } from './parts.js';
import { RunTable } from './runs.js';
import { StepGraph } from './step-graph.js';
import { StepPanel } from './step-panel.js';
import { isBlank, Value } from './values.js';
import { WaitCard } from './wait-card.js';

type Props = { overview: RunOverview };

export function RunPage({ overview }: Props) {
  const { run, waits, picked, children } = overview;
  const values = { Inputs: run.inputJson, Output: run.status === 'completed' ? run.outputJson : null };
  return (
    <Frame title={`${overview.name} (${run.status})`} section="Runs" live>
      <Heading overview={overview} />
      {run.stale && (
        <p class="note warning" id="stale">
          No worker is running, so this run cannot move on. Decisions are kept until one is back.
        </p>
      )}
      <Stop overview={overview} />
      <div class="split" id="split">
        <div class="stack" id="waits">
          {waits.shown.map((wait) => (
            <WaitCard wait={wait} onPageOf={run.runUlid} />
          ))}
          {waits.total > waits.shown.length && (
            <p class="note" id="more-waits">
              {(waits.total - waits.shown.length).toLocaleString('en')} more waits are open.
            </p>
          )}
        </div>
        <StepGraph overview={overview} />
        {picked && <StepPanel overview={overview} picked={picked} />}
      </div>
      <div class="pair" id="values">
        {Object.entries(values).map(
          ([name, value]) =>
            !isBlank(value) && (
              <section id={name} aria-label={name}>
                <h2>{name}</h2>
                <Value value={value} whole={`runs/${run.runUlid}/values`} />
              </section>
            ),
        )}
      </div>
      {children.total > 0 && (
        <section id="children" aria-label="Child runs">
          <h2>
            Child runs{' '}
            <small>
              {Object.entries(children.byStatus)
                .map(([status, count]) => `${count.toLocaleString('en')} ${status}`)
                .join(' · ')}
            </small>
          </h2>
          <RunTable runs={children.runs} />
          <Pager name="childrenAfter" next={children.page.nextCursor} />
        </section>
      )}
      <Events overview={overview} />
    </Frame>
  );
}

function Heading({ overview: { run, name, owner, can } }: Props) {
  const runLink = (id: string | null | undefined) => id && <a href={`runs/${id}`}>{id}</a>;
  const pause = run.waitingOn?.find(({ kind, until }) => until && (kind === 'sleep' || kind === 'retry'));
  return (
    <header class="heading" id="heading">
      <div class="title">
        <h1>{name}</h1>
        <Status status={run.cancelRequested ? 'cancelling' : run.status} />
        <div class="actions">
          {run.temporalUrl && (
            <a class="button" href={run.temporalUrl} target="_blank" rel="noreferrer">
              Temporal Web ↗
            </a>
          )}
          {(['rerun', 'cancel', 'delete'] as const).map(
            (verb) => can[verb] && <ConfirmLink verb={verb} runId={run.runUlid} />,
          )}
        </div>
      </div>
      <Facts
        facts={{
          Workflow: (
            <a href={`runs?${new URLSearchParams({ workflowKey: run.workflowKey })}`}>
              {run.workflowKey}@{run.workflowVersion}
            </a>
          ),
          Run: <code>{run.runUlid}</code>,
          Context: run.contextRef,
          Started: <When at={run.createdAt} />,
          By: owner,
          Took: run.endedAt && elapsed(run.createdAt, run.endedAt),
          'Goes on': pause?.until && <When at={pause.until} />,
          Parent: runLink(run.parentRunUlid),
          'Rerun of': runLink(run.sourceRunUlid),
        }}
      />
    </header>
  );
}

const cautions = {
  exhausted: 'The loop has used its passes. To give it them again, choose its first step and repeat from there.',
  cleaned_up:
    'Its clean-up has run, so what earlier steps built may be gone. To build it again, choose a step and repeat from there.',
  futile:
    'This step works on values that are fixed, so a retry would stop again. Choose an earlier step and repeat from there, or start a new run.',
};

function Stop({ overview: { run, retry } }: Props) {
  const mayRetry = useAccess('use');
  const error = run.errorJson;
  if (!error) return null;
  const step = error.path ?? error.stepKey;
  return (
    <section class={`card stop ${run.status}`} id="stop" aria-label="Why it stopped">
      <h2>
        {step ? `Stopped at ${step}` : 'Stopped'} <code>{error.category}</code>
      </h2>
      <p class="prose">{error.message}</p>
      {retry && retry.is !== 'open' && (
        <p class="note">{retry.is === 'refused' ? retry.message : cautions[retry.is]}</p>
      )}
      {retry && retry.is !== 'refused' && mayRetry && (
        <Form
          action={`runs/${run.runUlid}/retry`}
          hidden={{ expectedAttempt: retry.attempt, force: `${retry.is === 'cleaned_up'}` }}
        >
          <Submit
            label={`${run.halted ? 'Resume' : 'Retry'}${retry.is === 'open' ? '' : ' anyway'}`}
            tone={retry.is === 'open' ? 'primary' : 'wary'}
          />
        </Form>
      )}
    </section>
  );
}

function Events({ overview: { timeline } }: Props) {
  return (
    <section id="events" aria-label="Events">
      <h2>
        Events <small>newest first</small>
      </h2>
      <table class="rows events">
        <tbody>
          {timeline.events.map((event) => (
            <tr id={`event-${event.seq}`}>
              <td class="minor">{new Date(event.at).toISOString().replace('T', ' ').slice(0, 19)} UTC</td>
              <td>{event.type.replaceAll('_', ' ')}</td>
              <td>{event.childRunUlid ? <a href={`runs/${event.childRunUlid}`}>{event.step}</a> : event.step}</td>
              <td class="wide minor">{event.details}</td>
            </tr>
          ))}
        </tbody>
      </table>
      <Pager name="eventsBefore" next={timeline.page.nextCursor} />
    </section>
  );
}
