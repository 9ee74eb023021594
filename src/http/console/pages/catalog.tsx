import type { listDefinitions } from '../../../service/catalog/browsing.js';
import type { previewRetirement } from '../../../service/catalog/retirement.js';
import type { DefinitionRow } from '../../../store/tables.js';
import { useAccess, useLink } from '../visit.js';
import { Frame } from './frame.js';
import { Empty, Facts, Form, Pager, Reason, Status, Submit, When } from './parts.js';

type Found = Awaited<ReturnType<typeof listDefinitions>>;
type Blockers = Awaited<ReturnType<typeof previewRetirement>>['blockers'];

export function CatalogPage({ definitions, page, filter }: Found & { filter: { query?: string; retired?: boolean } }) {
  const isOperator = useAccess('operator');
  return (
    <Frame title="Catalog" section="Catalog">
      <header class="heading">
        <h1>Catalog</h1>
      </header>
      <search>
        <form class="filters" action="catalog">
          <input type="search" name="query" value={filter.query} aria-label="Search" placeholder="Name or key" />
          {filter.retired && <input type="hidden" name="retired" value="true" />}
          <button type="submit">Search</button>
          <a class="button" href={useLink({ retired: filter.retired ? undefined : 'true', cursor: undefined })}>
            {filter.retired ? 'Hide retired' : 'Show retired'}
          </a>
        </form>
      </search>
      {definitions.length === 0 ? (
        <Empty title="No definitions found">
          Save one with <code>holdfast import</code>.
        </Empty>
      ) : (
        <table class="rows catalog">
          <thead>
            <tr>
              <th>Definition</th>
              <th>Status</th>
              <th>Description</th>
              <th>Changed</th>
              <th aria-label="Actions" />
            </tr>
          </thead>
          <tbody>
            {definitions.map(({ workflowKey, version, name, description, lifecycleStatus, updatedAt }) => (
              <tr>
                <td>
                  <a href={`runs?${new URLSearchParams({ workflowKey, children: 'true' })}`}>{name}</a>
                  <small>
                    {workflowKey}@{version}
                  </small>
                </td>
                <td>
                  <Status status={lifecycleStatus} />
                </td>
                <td class="wide">{description && <small class="clipped">{description}</small>}</td>
                <td class="minor">
                  <When at={updatedAt} />
                </td>
                <td class="end">
                  {isOperator && (
                    <a class="button" href={`catalog/lifecycle?${new URLSearchParams({ workflowKey, version })}`}>
                      {lifecycleStatus === 'active' ? 'Retire' : 'Restore'}
                    </a>
                  )}
                </td>
              </tr>
            ))}
          </tbody>
        </table>
      )}
      <Pager name="cursor" next={page.nextCursor} />
    </Frame>
  );
}

export function LifecyclePage({ definition, blockers }: { definition: DefinitionRow; blockers: Blockers }) {
  const { workflowKey, version, name, contentHash: expectedContentHash } = definition;
  const retires = definition.lifecycleStatus === 'active';
  const [verb, becomes] = retires ? ['Retire', 'retired'] : ['Restore', 'active'];
  const isBlocked = retires && blockers.length > 0;
  return (
    <Frame title={`${verb} ${name}`} section="Catalog">
      <section class="card narrow">
        <h1>{isBlocked ? 'This version is still needed' : `${verb} this version?`}</h1>
        <Facts facts={{ Definition: name, Version: `${workflowKey}@${version}` }} />
        {isBlocked ? (
          <>
            <p>It can be retired once these have ended or been retired:</p>
            <ul>{blockers.map(blockerItem)}</ul>
            <a href="catalog">Back to the catalog</a>
          </>
        ) : (
          <Form action="catalog/lifecycle" hidden={{ workflowKey, version, expectedContentHash, becomes }}>
            <div class="stack">
              <p>
                {retires
                  ? 'Nothing can start or rerun it until it is restored. Its past runs stay.'
                  : 'Runs of it can be started again.'}
              </p>
              <Reason required />
              <Submit label={verb} tone={retires ? 'danger' : 'primary'} back="catalog" />
            </div>
          </Form>
        )}
      </section>
    </Frame>
  );
}

function blockerItem(blocker: Blockers[number]) {
  if (!('runUlid' in blocker)) return <li>{`${blocker.workflowKey}@${blocker.version}, which calls it`}</li>;
  return (
    <li>
      <a href={`runs/${blocker.runUlid}`}>Run {blocker.runUlid}</a> of {blocker.workflowKey}, {blocker.status}
    </li>
  );
}
