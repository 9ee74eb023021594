import type { RetryOffer } from '../service/retry-offer.js';
import type { openWaitViews } from '../service/runs/progress.js';
import type { runListing, runView } from '../service/runs/run-view.js';
import { type CallOptions, callTool } from './service-client.js';

export type ListedRun = ReturnType<typeof runListing>;
export type Run = Awaited<ReturnType<typeof runView>>;
export type Offered = { run: Run; retry?: RetryOffer };
export type Wait = Awaited<ReturnType<typeof openWaitViews>>[number];

const actionsOf =
  (tool: string) =>
  <Fields>(action: string, args: object = {}, options?: CallOptions) =>
    callTool<Fields>(tool, { action, ...args }, options);

export const admin = actionsOf('admin');
export const pm = actionsOf('pm_workflow');
