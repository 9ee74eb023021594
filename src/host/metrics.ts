import { collectDefaultMetrics, Gauge, Registry } from 'prom-client';
import type { Service } from '../service/service.js';
import { liveStatuses, matchingRuns } from '../store/run-search.js';

/** Gives the function that renders the Prometheus page. Gauges are read from the store when it is asked for. */
export function createMetrics({ store }: Service): () => Promise<string> {
  const registry = new Registry();
  const runs = new Gauge({
    name: 'holdfast_runs',
    help: 'Runs that have not ended, by status.',
    labelNames: ['status'],
    registers: [registry],
  });
  let hasDefaults = false;
  return async () => {
    // These sample the event loop all the time, so they start only once somebody scrapes.
    if (!hasDefaults) collectDefaultMetrics({ register: registry });
    hasDefaults = true;
    const live = matchingRuns(store.db, { statuses: liveStatuses }).groupBy('status');
    const counts = await live.select(({ fn }) => ['status', fn.countAll<number>().as('count')]).execute();
    for (const status of liveStatuses) runs.set({ status }, counts.find((row) => row.status === status)?.count ?? 0);
    return registry.metrics();
  };
}
