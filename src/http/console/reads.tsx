import { Hono } from 'hono';
import { z } from 'zod';
import { flag, text } from '../../mcp/arguments.js';
import { runFilterArgs, runFilterOf } from '../../mcp/pm/read-actions.js';
import { requireAccess } from '../../service/access.js';
import { listDefinitions } from '../../service/catalog/browsing.js';
import { selectDefinition } from '../../service/catalog/lookup.js';
import { previewRetirement } from '../../service/catalog/retirement.js';
import { inputFields } from '../../service/console/input-fields.js';
import { runOverview } from '../../service/console/run-overview.js';
import { gateOf, openGates } from '../../service/console/shown-waits.js';
import { attemptAt } from '../../service/console/step-progress.js';
import { listRuns } from '../../service/runs/listing.js';
import { requireRun } from '../../service/runs/lookup.js';
import { runListing, runView } from '../../service/runs/run-view.js';
import type { Service } from '../../service/service.js';
import { fieldsOf } from './forms.js';
import { CatalogPage, LifecyclePage } from './pages/catalog.js';
import { ConfirmPage, confirmations, InputControl, type Verb } from './pages/confirm.js';
import { InboxPage } from './pages/inbox.js';
import { RunPage } from './pages/run.js';
import { RunsPage } from './pages/runs.js';
import { jsonText } from './pages/values.js';
import { page } from './replies.js';
import type { ConsoleContext, ConsoleEnv } from './visit.js';

const rowsPerPage = 50;
const optionalText = text().optional();
const position = z.int().min(0).optional();

function queryOf<Shape extends z.ZodRawShape>(c: ConsoleContext, shape: Shape) {
  return fieldsOf(new URL(c.req.url).searchParams, shape);
}

export function readRoutes(service: Service) {
  const app = new Hono<ConsoleEnv>();

  app.get('/', async (c) => {
    const { offset = 0 } = queryOf(c, { offset: position });
    return page(c, <InboxPage gates={await openGates(service, c.var.caller, offset)} offset={offset} />);
  });

  app.get('/runs', async (c) => {
    const { cursor, children, ...filter } = queryOf(c, { ...runFilterArgs, children: flag, cursor: optionalText });
    const found = await listRuns(service, runFilterOf({ ...filter, rootOnly: !children }), rowsPerPage, cursor);
    const runs = found.rows.map((run) => ({ ...runListing(service, run), name: run.name }));
    return page(c, <RunsPage runs={runs} filter={{ ...filter, children }} page={found.page} />);
  });

  app.get('/runs/:id', async (c) => {
    const focus = queryOf(c, {
      step: optionalText,
      attempt: position,
      childrenAfter: optionalText,
      eventsBefore: position,
    });
    return page(c, <RunPage overview={await runOverview(service, c.var.caller, c.req.param('id'), focus)} />);
  });

  for (const verb of Object.keys(confirmations) as Verb[]) {
    app.get(`/runs/:id/${verb}`, async (c) => {
      requireAccess(c.var.caller, confirmations[verb].access, confirmations[verb].title);
      const run = await requireRun(service, c.req.param('id'));
      const inputs = verb === 'rerun' ? await inputFields(service, run) : [];
      return page(
        c,
        <ConfirmPage verb={verb} run={run} target={queryOf(c, { step: optionalText, expectedAttempt: position })}>
          {inputs.map((field) => (
            <InputControl field={field} />
          ))}
        </ConfirmPage>,
      );
    });
  }

  // A page shows the beginning of a large value, and links to the whole of it here.
  app.get('/runs/:id/values', async (c) => {
    const { inputJson, outputJson } = await runView(service, await requireRun(service, c.req.param('id')), {
      whole: true,
    });
    return c.text(jsonText({ inputs: inputJson, output: outputJson }));
  });
  app.get('/runs/:id/attempts/:seq{\\d{1,15}}', async (c) => {
    const run = await requireRun(service, c.req.param('id'));
    return c.text(jsonText(await attemptAt(service, run, Number(c.req.param('seq')))));
  });
  app.get('/runs/:id/gates/:wait', async (c) =>
    c.text(jsonText(await gateOf(service, c.req.param('id'), c.req.param('wait')))),
  );

  app.get('/catalog', async (c) => {
    const filter = queryOf(c, { query: optionalText, retired: flag, cursor: optionalText });
    const { query, cursor, retired } = filter;
    const found = await listDefinitions(service, {
      query,
      cursor,
      limit: rowsPerPage,
      ...(!retired && { lifecycleStatus: 'active' }),
    });
    return page(c, <CatalogPage {...found} filter={filter} />);
  });

  app.get('/catalog/lifecycle', async (c) => {
    requireAccess(c.var.caller, 'operator', 'Retiring or restoring a definition');
    const { row } = await selectDefinition(service.store.db, queryOf(c, { workflowKey: text(), version: text() }));
    const { blockers } = await previewRetirement(service, { ...row, expectedContentHash: row.contentHash });
    return page(c, <LifecyclePage definition={row} blockers={blockers} />);
  });

  return app;
}
