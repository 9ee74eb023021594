import type { z } from 'zod';
import { pageOf } from '../../service/paging.js';
import {
  acceptedInputsPage,
  attemptsPage,
  childrenView,
  dependenciesOf,
  frozenDefinition,
  stepsOf,
  waitsPage,
} from '../../service/runs/run-details.js';
import type { RunRow } from '../../store/tables.js';
import type { ActionContext } from '../actions.js';
import { count, flag, ulidCursor } from '../arguments.js';
import { fittingPage, numericCursor, type PageSize, waitCursor } from './pages.js';

export const collectionArgs = {
  includeSteps: flag,
  includeWaits: flag,
  includeChildren: flag,
  includeAcceptedInputs: flag,
  includeDefinition: flag,
  includeDependencies: flag,
  limit: count(500, 100),
  cursor: ulidCursor,
  stepsCursor: numericCursor,
  attemptsCursor: numericCursor,
  waitsCursor: waitCursor,
  acceptedInputsCursor: ulidCursor,
};

type Wanted = z.output<z.ZodObject<typeof collectionArgs>>;

/** What the include flags of `get_run` add to its reply. `pins` belongs on the run itself. */
export async function collectionsOf(context: ActionContext, run: RunRow, wanted: Wanted) {
  const { service } = context;
  const { includeSteps, includeChildren, includeWaits, includeAcceptedInputs, includeDefinition } = wanted;
  const sharing = [includeSteps, includeSteps, includeChildren, includeWaits, includeAcceptedInputs, includeDefinition];
  const size = { limit: wanted.limit, lists: sharing.filter(Boolean).length };
  const pins = wanted.includeDependencies && { dependencyRevisionsJson: await dependenciesOf(service, run) };
  const readAttempts = (limit: number) => attemptsPage(service, run, limit, Number(wanted.attemptsCursor ?? 0));
  const readInputs = (limit: number) => acceptedInputsPage(service, run, limit, wanted.acceptedInputsCursor);
  const readChildren = async (limit: number) => {
    const children = await childrenView(service, run, limit, wanted.cursor);
    return { ...children, runs: children.runs.map((child) => ({ ...child, ...pins })) };
  };
  return {
    pins,
    ...(includeSteps && (await stepsPage(context, run, Number(wanted.stepsCursor ?? 0), size.lists))),
    ...(includeSteps && (await fittingPage(context, size, readAttempts, (page) => page.attempts))),
    ...(includeWaits && (await waitsInOrder(context, run, size, wanted.waitsCursor))),
    ...(includeChildren && { children: await fittingPage(context, size, readChildren, (page) => page.runs) }),
    ...(includeAcceptedInputs && (await fittingPage(context, size, readInputs, (page) => page.acceptedInputs))),
    ...(includeDefinition && { definition: await frozenDefinition(service, run) }),
  };
}

/** The first page has the open waits and the latest others. Each page is in the order in which its waits opened. */
async function waitsInOrder(context: ActionContext, run: RunRow, size: PageSize, cursor: string | undefined) {
  const read = (limit: number) => waitsPage(context.service, run, context.caller, limit, cursor);
  const { waits, page } = await fittingPage(context, size, read, (page) => page.waits);
  waits.sort((a, b) => a.createdAt - b.createdAt || a.path.localeCompare(b.path, 'en', { numeric: true }));
  return { waits, waitsPage: page };
}

/** As many steps as fit, each with its retry eligibility, and that of a step to retry on any page. The cursor counts the steps before the page. */
async function stepsPage(context: ActionContext, run: RunRow, from: number, lists: number) {
  const { steps, retryEligibilityByStepKey } = await stepsOf(context.service, run);
  const rest = steps
    .map((step, index) => ({ step, eligibility: retryEligibilityByStepKey[step.stepKey], cursor: index + 1 }))
    .slice(from);
  const read = (limit: number) => pageOf(rest, limit, ({ cursor }) => cursor);
  const { rows, page } = await fittingPage(context, { limit: rest.length, lists }, read, ({ rows }) => rows);
  const shown = new Set(rows.map(({ step }) => step.stepKey));
  const eligibilities = Object.entries(retryEligibilityByStepKey).filter(
    ([key, { eligible }]) => eligible || shown.has(key),
  );
  return {
    steps: rows.map(({ step }) => step),
    retryEligibilityByStepKey: Object.fromEntries(eligibilities),
    stepsPage: page,
  };
}
