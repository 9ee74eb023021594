import type { MiddlewareHandler } from 'hono';
import { Counter, collectDefaultMetrics, Gauge, Histogram, Registry } from 'prom-client';
import type { Effect } from '../activities/effect.js';
import type { Tool } from '../mcp/tool.js';
import { liveStatuses, matchingRuns } from '../store/run-search.js';
import type { Store } from '../store/store.js';

const buckets = [0.01, 0.05, 0.25, 1, 5, 30, 120, 600, 3600];

/** Counters tell what this process has done. Gauges are read from the store, so every process gives the same. */
export class Metrics {
  private readonly registry = new Registry();
  private hasDefaults = false;
  private readonly effects = this.histogram('effect', 'Effects, by kind and result.', ['kind', 'result']);
  private readonly calls = this.histogram('tool_call', 'Tool calls, by result or error code.', ['tool', 'result']);
  private readonly callbacks = this.counter('callbacks', 'Requests to callback URLs, by HTTP status.', ['status']);

  constructor(store: Store) {
    this.countRuns(store);
    this.gaugeStore(store);
  }

  readonly page = (): Promise<string> => {
    // These sample the event loop all the time, so they start only once somebody scrapes.
    if (!this.hasDefaults) collectDefaultMetrics({ register: this.registry });
    this.hasDefaults = true;
    return this.registry.metrics();
  };

  readonly measureCallbacks: MiddlewareHandler = async (c, next) => {
    await next();
    this.callbacks.inc({ status: c.res.status });
  };

  readonly measureTool = (tool: Tool): Tool => ({
    ...tool,
    call: async (args, context) => {
      const end = this.calls.startTimer({ tool: tool.name });
      const reply = await tool.call(args, context);
      end({ result: reply.ok ? 'ok' : ((reply.error as { code?: string } | undefined)?.code ?? 'failed') });
      return reply;
    },
  });

  measureEffects(effects: Record<string, Effect>): Record<string, Effect> {
    const measured = (kind: string, effect: Effect): Effect => ({
      ...effect,
      run: async (args, context) => {
        const end = this.effects.startTimer({ kind });
        let result = 'failed';
        try {
          const outcome = await effect.run(args, context);
          result = outcome.status;
          return outcome;
        } finally {
          end({ result: result === 'failed' && context.signal.aborted ? 'stopped' : result });
        }
      },
    });
    return Object.fromEntries(Object.entries(effects).map(([kind, effect]) => [kind, measured(kind, effect)]));
  }

  private countRuns(store: Store): void {
    const started = this.counter('runs_started', 'Runs started, children included.', []);
    const stopped = this.counter('runs_stopped', 'Times that a run ended or was blocked, by status.', ['status']);
    const statuses = ['completed', 'failed', 'cancelled', 'blocked'];
    // A series that first appears at 1 shows no increase, and an alert would miss the first failure.
    for (const status of statuses) stopped.inc({ status }, 0);
    store.notices.on('event', ({ type }) => {
      if (type === 'workflow_started') started.inc();
      for (const status of statuses) if (type === `workflow_${status}`) stopped.inc({ status });
    });
  }

  private gaugeStore({ db }: Store): void {
    const registers = [this.registry];
    const count = db.fn.countAll<number>().as('count');
    new Gauge({
      name: 'holdfast_runs',
      help: 'Runs that have not ended, by status.',
      labelNames: ['status'],
      registers,
      async collect() {
        const live = matchingRuns(db, { statuses: liveStatuses }).groupBy('status');
        const rows = await live.select(['status', count]).execute();
        for (const status of liveStatuses) this.set({ status }, rows.find((row) => row.status === status)?.count ?? 0);
      },
    });
    const gauge = (name: string, help: string, rows: () => { execute(): Promise<{ count: number }[]> }) =>
      new Gauge({
        name: `holdfast_${name}`,
        help,
        registers,
        async collect() {
          this.set((await rows().execute())[0]?.count ?? 0);
        },
      });
    gauge('outbox_backlog', 'Runs with a start or a message that no worker has read yet.', () =>
      db.selectFrom('outbox').select(count),
    );
    gauge('open_gates', 'Gates and tool approvals that wait for a person.', () =>
      db.selectFrom('waits').select(count).where('status', '=', 'waiting').where('kind', '=', 'gate'),
    );
    gauge('notifications_retrying', 'Notifications that have been tried and not delivered.', () =>
      db.selectFrom('notifications').select(count).where('attempts', '>', 0),
    );
    gauge('workers', 'Workers that hold a lease.', () =>
      db.selectFrom('workers').select(count).where('leaseUntil', '>', Date.now()),
    );
  }

  private counter(name: string, help: string, labelNames: string[]) {
    return new Counter({ name: `holdfast_${name}_total`, help, labelNames, registers: [this.registry] });
  }

  private histogram(name: string, help: string, labelNames: string[]) {
    const registers = [this.registry];
    return new Histogram({ name: `holdfast_${name}_duration_seconds`, help, labelNames, buckets, registers });
  }
}
