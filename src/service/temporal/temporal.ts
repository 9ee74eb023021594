import {
  type Client,
  WorkflowExecutionAlreadyStartedError,
  type WorkflowExecutionDescription,
} from '@temporalio/client';
import { optionalTsToMs } from '@temporalio/common';
import type { Logger } from 'pino';
import type { RunRow } from '../../store/tables.js';
import { searchAttributes, startOptionsOf, wakeSignal, workflowTypeOf } from '../../workflows/names.js';
import { Clocks } from './clocks.js';
import { unlessMissing, within } from './requests.js';

const callDeadlineMs = 5000;
const keywordType = 2;

interface TemporalOptions {
  taskQueue: string;
  webUrl?: string;
  /** Whether a worker shares the client's connection, and so can be handed a new run's first task directly. */
  eager: boolean;
}

/** Everything that Holdfast asks of the Temporal server. */
export class Temporal {
  readonly clocks: Clocks;
  private hasSearchAttributes = false;
  private isEager: boolean;
  private readonly starting = new Set<Promise<unknown>>();

  constructor(
    private readonly client: Client,
    private readonly options: TemporalOptions,
  ) {
    this.isEager = options.eager;
    this.clocks = new Clocks(client, options.taskQueue);
  }

  private get namespace(): string {
    return this.client.options.namespace;
  }

  linkTo({ id, executionId }: Pick<RunRow, 'id' | 'executionId'>): string | null {
    const { webUrl } = this.options;
    const run = executionId ? `${id}/${executionId}/timeline` : id;
    return webUrl ? `${webUrl}/namespaces/${encodeURIComponent(this.namespace)}/workflows/${run}` : null;
  }

  /** Where adding them is forbidden, runs carry them only if somebody else has added them. */
  async registerSearchAttributes(log: Logger): Promise<void> {
    const { namespace, client } = this;
    const names = Object.values(searchAttributes).map(({ name }) => name);
    const usable = () =>
      this.call(() => client.workflow.count(names.map((name) => `${name} = ''`).join(' AND '))).then(
        () => true,
        () => false,
      );
    this.hasSearchAttributes = await usable();
    if (this.hasSearchAttributes) return;
    try {
      const added = Object.fromEntries(names.map((name) => [name, keywordType]));
      await this.call(() =>
        client.connection.operatorService.addSearchAttributes({ namespace, searchAttributes: added }),
      );
    } catch (error) {
      log.warn({ err: error }, 'Cannot add search attributes. Runs will go without them.');
    }
    this.hasSearchAttributes = await usable();
  }

  /** False when the Workflow ID is taken, by this start or by an execution that is about to close. */
  async start(run: RunRow): Promise<boolean> {
    const { taskQueue } = this.options;
    const options = { ...startOptionsOf(run, this.hasSearchAttributes), taskQueue, requestEagerStart: this.isEager };
    const started = this.call(() => this.client.workflow.start(workflowTypeOf(run), options));
    this.starting.add(started);
    try {
      await started;
      return true;
    } catch (error) {
      if (error instanceof WorkflowExecutionAlreadyStartedError) return false;
      throw error;
    } finally {
      this.starting.delete(started);
    }
  }

  /** An eager start holds a lock of the SDK while it asks this thread for a slot. Stopping the worker meanwhile would deadlock. */
  async endEagerStarts(): Promise<void> {
    this.isEager = false;
    await Promise.allSettled(this.starting);
  }

  /** False when no execution is open. A cancel is asked for too, so that Temporal records the end as one. */
  async wake(run: RunRow): Promise<boolean> {
    const handle = this.client.workflow.getHandle(run.id);
    const woken = await this.find(async () => {
      if (run.cancelRequested) await handle.cancel();
      await handle.signal(wakeSignal);
      return true;
    });
    return woken ?? false;
  }

  /** The latest execution, unless one is named. */
  describe(runId: string, executionId?: string): Promise<WorkflowExecutionDescription | undefined> {
    return this.find(() => this.client.workflow.getHandle(runId, executionId).describe());
  }

  async terminate(runId: string, reason: string): Promise<void> {
    await this.find(() => this.client.workflow.getHandle(runId).terminate(reason));
  }

  async terminatedSince(since: Date): Promise<string[]> {
    const closed = `ExecutionStatus = 'Terminated' AND CloseTime > '${since.toISOString()}'`;
    const executions = await this.list(`TaskQueue = '${this.options.taskQueue}' AND ${closed}`);
    return executions.map(({ workflowId }) => workflowId);
  }

  /** Asks for every history of the run to be deleted. True once none is left. */
  async purge(runId: string): Promise<boolean> {
    const latest = await this.describe(runId);
    const executions = [...(latest ? [latest] : []), ...(await this.list(`WorkflowId = '${runId}'`))];
    for (const executionId of new Set(executions.map((execution) => execution.runId))) {
      const request = { namespace: this.namespace, workflowExecution: { workflowId: runId, runId: executionId } };
      await this.find(() => this.client.workflowService.deleteWorkflowExecution(request));
    }
    return executions.length === 0;
  }

  async ping(): Promise<void> {
    await this.describeNamespace();
  }

  /** How long Temporal keeps the history of a closed execution. */
  async retentionMs(): Promise<number | undefined> {
    return optionalTsToMs((await this.describeNamespace()).config?.workflowExecutionRetentionTtl);
  }

  private describeNamespace() {
    return this.call(() => this.client.workflowService.describeNamespace({ namespace: this.namespace }), 2000);
  }

  private list(query: string) {
    const executions = this.client.workflow.list({ query });
    return this.call(() => Array.fromAsync(executions, ({ workflowId, runId }) => ({ workflowId, runId })), 30_000);
  }

  private find<T>(request: () => Promise<T>): Promise<T | undefined> {
    return unlessMissing(this.call(request));
  }

  private call<T>(request: () => Promise<T>, deadlineMs = callDeadlineMs): Promise<T> {
    return within(this.client, deadlineMs, request);
  }
}
