import { runFilterArgs } from '../../../mcp/pm/read-actions.js';
import { elapsed } from '../../../service/durations.js';
import type { Page } from '../../../service/paging.js';
import type { runListing } from '../../../service/runs/run-view.js';
import { useLink } from '../visit.js';
import { Frame } from './frame.js';
import { Choice, Empty, Pager, Status, When } from './parts.js';

type Listed = ReturnType<typeof runListing> & { name?: string };
type Filter = Record<string, string | boolean | undefined>;

const statuses = runFilterArgs.status.unwrap().options.map((status) => [status, status]);
const ages = Object.entries({ '1h': 'Last hour', '1d': 'Last day', '7d': 'Last 7 days', '30d': 'Last 30 days' });

export function RunsPage({ runs, filter, page }: { runs: Listed[]; filter: Filter; page: Page }) {
  const { query, status, since, children, ...fromLinks } = filter;
  const others = Object.entries(fromLinks).filter(([, value]) => value !== undefined);
  return (
    <Frame title="Runs" section="Runs" live>
      <header class="heading">
        <h1>Runs</h1>
      </header>
      <search>
        <form class="filters" action="runs">
          <input
            type="search"
            name="query"
            value={`${query ?? ''}`}
            aria-label="Search"
            placeholder="Name, task or id"
          />
          <Select name="status" label="Status" any="Any status" options={statuses} chosen={status} />
          <Select name="since" label="Started" any="Any time" options={ages} chosen={since} />
          <Choice type="checkbox" name="children" value="true" label="Child runs" checked={children === true} />
          <button type="submit">Filter</button>
          {others.map(([name, value]) => (
            <>
              <input type="hidden" name={name} value={`${value}`} />
              <a class="tag" href={useLink({ [name]: undefined, cursor: undefined })} title="Remove this filter">
                {`${name}: ${value} ×`}
              </a>
            </>
          ))}
        </form>
      </search>
      {runs.length > 0 ? (
        <RunTable runs={runs} />
      ) : (
        <Empty title="No runs found">
          Widen the filters, or start a run with <code>holdfast run</code>.
        </Empty>
      )}
      <Pager name="cursor" next={page.nextCursor} />
    </Frame>
  );
}

function Select(props: { name: string; label: string; any: string; options: string[][]; chosen: unknown }) {
  return (
    <select name={props.name} aria-label={props.label}>
      <option value="">{props.any}</option>
      {props.options.map(([value, label]) => (
        <option value={value} selected={value === props.chosen}>
          {label}
        </option>
      ))}
    </select>
  );
}

export function RunTable({ runs }: { runs: Listed[] }) {
  return (
    <table class="rows runs" id="runs">
      <thead>
        <tr>
          <th>Run</th>
          <th>Status</th>
          <th>Step</th>
          <th>Started</th>
          <th>Took</th>
        </tr>
      </thead>
      <tbody>
        {runs.map((run) => (
          <tr id={`run-${run.runUlid}`}>
            <td>
              <a href={`runs/${run.runUlid}`}>{run.name ?? run.workflowKey}</a>
              <small>
                {[run.contextRef, typeof run.itemIndex === 'number' && `item ${run.itemIndex}`, run.runUlid]
                  .filter(Boolean)
                  .join(' · ')}
              </small>
            </td>
            <td>
              <Status status={run.status} />
            </td>
            <td class="wide">
              {run.status !== 'completed' && run.currentStepKey}
              {run.errorJson && <small class="clipped">{run.errorJson.message}</small>}
            </td>
            <td class="minor">
              <When at={run.createdAt} />
            </td>
            <td class="minor">{run.endedAt !== null && elapsed(run.createdAt, run.endedAt)}</td>
          </tr>
        ))}
      </tbody>
    </table>
  );
}
