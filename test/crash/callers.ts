import { setTimeout as sleep } from 'node:timers/promises';
import type { Client } from '@temporalio/client';
import { twoStages } from '../agents/crew.js';
import type { Json } from '../support/mcp-client.js';
import type { TestService } from '../support/service.js';
import type { Dice } from './dice.js';
import type { Entry, Ledger } from './ledger.js';

const callTimeoutMs = 8000;

/** The people and services around the runs. Each sends again, to any gateway, until it has a definite answer. */
export class Callers {
  /** Set to make every caller give up. */
  isOver = false;
  readonly sending = new Set<Promise<unknown>>();
  private turn = 0;

  constructor(
    private readonly gateways: TestService[],
    private readonly temporal: Client,
    private readonly ledger: Ledger,
  ) {}

  call(tool: string, args: object): Promise<Json> {
    return this.insist(async (gateway) => {
      const reply = await (tool === 'admin'
        ? gateway.api(tool, args)
        : gateway.call(tool, args, { timeout: callTimeoutMs }));
      return ['unavailable', 'internal_error'].includes(reply.error?.code) ? undefined : reply;
    });
  }

  pm(action: string, args: object): Promise<Json> {
    return this.call('pm_workflow', { action, ...args });
  }

  /** Starts a run, from two places at once, and sees it to its end. */
  async see(workload: string, requestId: string, dice: Dice, agent: Json): Promise<void> {
    const operation = { kind: 'start_workflow', agent, objective: requestId, stages: twoStages, requestKey: requestId };
    const start = async () =>
      workload === 'staged'
        ? (await this.call('crewhelm_change_work', { operation })).workflow.runUlid
        : (await this.pm('start', { workflowKey: workload, clientRequestId: requestId })).run.runUlid;
    const [runId, again] = await Promise.all([start(), start()]);
    if (again !== runId) this.ledger.violations.push(`started twice: ${requestId} is ${runId} and ${again}`);
    const entry: Entry = { workload, runId, retries: 0 };
    this.ledger.entries.push(entry);
    await Promise.all([
      dice.below(7) === 0 && this.cancel(entry, dice.for('cancel')),
      workload === 'signalled' && this.signal(entry, dice.for('signal')),
      this.attend(entry),
    ]);
  }

  /** Two senders race to complete a wait, and one of them sends twice. */
  callBack(key: string, url: string, dice: Dice): void {
    const sent = ['a', 'a', 'b'].map(async (sender) => {
      await dice.for(sender).pause(1000);
      const status = await this.insist(async (gateway) => {
        const options = {
          method: 'POST',
          body: JSON.stringify({ sender }),
          signal: AbortSignal.timeout(callTimeoutMs),
        };
        const response = await fetch(gateway.url + new URL(url).pathname, options);
        await response.arrayBuffer();
        return response.status < 500 ? response.status : undefined;
      });
      if (status < 300) this.ledger.noteInput(key, sender);
      else if (status !== 409 && status !== 410) this.ledger.violations.push(`refused: ${key} answered ${status}`);
    });
    this.sending.add(Promise.allSettled(sent));
  }

  private async attend(entry: Entry): Promise<void> {
    const { runId: runUlid } = entry;
    for (let round = 0; ; round++) {
      const { run } = await this.pm('get_run', { runUlid, waitSeconds: 5 });
      entry.status = run.status;
      if (run.status === 'completed' || run.status === 'cancelled') return;
      if (run.errorJson) {
        if (!this.isExpected(run.errorJson, entry))
          return void this.ledger.violations.push(`failed: ${runUlid} ${JSON.stringify(run.errorJson)}`);
        await Promise.all(['a', 'b'].map((sender) => this.retry(entry, `${runUlid} ${round} ${sender}`)));
      } else if (run.waitingOn.some(({ kind }) => kind === 'gate')) {
        await Promise.all(['a', 'b'].map((sender) => this.approve(runUlid, sender)));
      }
      await sleep(1000);
    }
  }

  private isExpected({ category, details }: Json, { workload, cancel }: Entry): boolean {
    const cause = category === 'child_workflow_blocked' ? details.category : category;
    const failsAtFirst = workload === 'blocking' || workload === 'graph';
    const lostChild = cause === 'child_workflow_cancelled' && cancel !== undefined;
    return (
      (cause === 'interrupted' && workload !== 'staged') || (cause === 'command_failed' && failsAtFirst) || lostChild
    );
  }

  private async retry(entry: Entry, clientRequestId: string): Promise<void> {
    const reply = await this.call('admin', { action: 'retry', runUlid: entry.runId, force: true, clientRequestId });
    if (reply.ok) entry.retries++;
    // Only the other retry, or a cancel, may have come first.
    else if (!['run_active', 'run_closed'].includes(reply.reasonCode)) throw new Error(reply.error.message);
  }

  private async approve(runUlid: string, comment: string): Promise<void> {
    const decision = { runUlid, stepKey: 'gate', outcome: 'approved', comment, clientRequestId: runUlid + comment };
    const reply = await this.call('admin', { action: 'decide', ...decision });
    if (reply.ok) this.ledger.noteInput(`${runUlid}:gate`, comment);
  }

  private async cancel(entry: Entry, dice: Dice): Promise<void> {
    await dice.pause(2500);
    entry.cancel = 'sent';
    const { cancelled } = await this.pm('cancel', { runUlid: entry.runId, clientRequestId: `cancel ${entry.runId}` });
    if (cancelled) entry.cancel = 'acknowledged';
  }

  private async signal(entry: Entry, dice: Dice): Promise<void> {
    await dice.pause(1000);
    const handle = this.temporal.workflow.getHandle(entry.runId);
    await this.insist(async () => {
      if (entry.status === 'completed' || entry.status === 'cancelled') return true;
      await this.temporal.withDeadline(Date.now() + callTimeoutMs, () =>
        handle.signal('input', { stepKey: 'signal', payload: { sender: 'a' } }),
      );
      return true;
    });
    this.ledger.noteInput(`${entry.runId}:signal`, 'a');
  }

  private async insist<T>(send: (gateway: TestService) => Promise<T | undefined>): Promise<T> {
    while (!this.isOver) {
      const answer = await send(this.gateways[this.turn++ % this.gateways.length]).catch(() => undefined);
      if (answer !== undefined) return answer;
      await sleep(250);
    }
    throw new Error('The callers have given up.');
  }
}
