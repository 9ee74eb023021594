import { setTimeout as delay } from 'node:timers/promises';
import type { EffectResult, NextTurn } from '../../interpreter/effect.js';
import { type StepError, StepFailure } from '../../interpreter/failure.js';
import type { Json } from '../../interpreter/json.js';
import type { AgentRunRow, Assignment, Entry, OfferedTool, Progress } from '../../store/agents/tables.js';
import { decode, encode } from '../../store/json-text.js';
import type { Store } from '../../store/store.js';
import type { Connections } from '../connections/connections.js';
import type { EffectContext } from '../effect.js';
import type { Supervisor } from '../processes/supervisor.js';
import type { Settings } from '../settings.js';
import type { Purpose, RuntimeTool } from './purpose.js';
import { SealedText } from './sealed-text.js';
import { readTypedAnswer, repairPrompt, schemaDemand } from './typed-output.js';

const maxSaveTries = 120;
const saveRetryMs = 500;

export interface AgentDependencies {
  store: Store;
  settings: Settings;
  connections: Connections;
  supervisor: Supervisor;
}

export function exhausted(what: string): StepFailure {
  return new StepFailure('budget_exhausted', `The run's budget of ${what} is used up.`, { retry: 'manual' });
}

/** One effect's share of an agent run. It changes the run in memory, and all of that is saved with its result. */
export class AgentTurn {
  readonly assignment: Assignment;
  readonly progress: Progress;
  readonly sealed: SealedText;
  tools: OfferedTool[];
  private savedEntries: number;
  private readonly beganAt = Date.now();

  constructor(
    readonly dependencies: AgentDependencies,
    readonly context: EffectContext,
    readonly purpose: Purpose,
    readonly run: AgentRunRow,
    /** This run's part of the conversation. Add to it with `push`. */
    readonly entries: Entry[],
  ) {
    this.assignment = decode(run.assignment);
    this.progress = decode(run.progress);
    this.tools = decode(run.tools);
    this.sealed = new SealedText(this.assignment.sealed ?? [], context);
    this.savedEntries = entries.length;
  }

  get system(): string {
    const { persona, context = [], schema } = this.assignment;
    const skills = persona.skills.map(({ name, text }) => `Skill "${name}":\n${text}`);
    return [persona.instructions, ...skills, ...context, schema && schemaDemand(schema)].filter(Boolean).join('\n\n');
  }

  get runtimeTools(): RuntimeTool[] {
    return this.purpose.tools?.(this) ?? [];
  }

  get remainingMs(): number {
    const usedMs = this.progress.usage.durationMs + Date.now() - this.beganAt;
    return this.assignment.persona.limits.maxDurationSeconds * 1000 - usedMs;
  }

  requireTime(): void {
    if (this.remainingMs <= 0) throw this.outOfTime();
  }

  outOfTime(): StepFailure {
    return exhausted(`${this.assignment.persona.limits.maxDurationSeconds} s`);
  }

  /** Gives `work` a signal that also aborts at the run's deadline. */
  async beforeDeadline<T>(work: (signal: AbortSignal) => Promise<T>): Promise<T> {
    this.requireTime();
    const deadline = new AbortController();
    const timer = setTimeout(() => deadline.abort(), this.remainingMs);
    try {
      return await work(AbortSignal.any([this.context.signal, deadline.signal]));
    } catch (thrown) {
      throw deadline.signal.aborted ? this.outOfTime() : thrown;
    } finally {
      clearTimeout(timer);
    }
  }

  next(summary: string, pause?: NextTurn['pause']): NextTurn {
    return { status: 'continues', effect: 'agent', args: { id: this.run.id }, summary, repeatSafe: true, pause };
  }

  /** Has the model, or the coding agent, take up the last entry. */
  askModel(): NextTurn {
    if (this.assignment.persona.model.provider !== 'acp') return this.next('model call');
    return { ...this.next('coding agent'), effect: 'codingAgent', repeatSafe: false };
  }

  /** Takes the final message: ends the run, or asks for the one repair. */
  async conclude(text: string): Promise<EffectResult> {
    const { schema } = this.assignment;
    const read = schema && !this.purpose.isInterim?.(this) ? readTypedAnswer(text, schema) : { value: text };
    if ('problem' in read) {
      if (this.progress.repairAttempted) {
        const message = `The answer does not fit the schema, even after one repair: ${read.problem}.`;
        throw new StepFailure('output_validation_failed', message);
      }
      this.progress.repairAttempted = true;
      this.entries.push({ role: 'user', text: repairPrompt(text, read.problem) });
      return this.askModel();
    }
    const answer = this.sealed.redacted(read.value);
    const result = await this.purpose.finish(answer, this);
    if (result.status === 'failed') return { ...result, ...this.fail(result.error) };
    this.run.answer = encode<Json>(answer);
    this.end('completed');
    return result;
  }

  fail(error: StepError): EffectResult {
    this.progress.error = { ...error, message: this.context.redact(error.message), details: undefined };
    this.end('failed');
    return { status: 'failed', error: this.purpose.conceal?.(error) ?? error };
  }

  private end(status: 'completed' | 'failed'): void {
    this.run.status = status;
    if (!this.purpose.endsRun?.(this)) this.run.endedAt = Date.now();
  }

  /** Call it before something that must not be done twice. False if an earlier execution of this effect got that far. */
  async claimOnce(): Promise<boolean> {
    if (this.run.receipt && decode(this.run.receipt).ref === this.context.ref) return false;
    await this.write({ receipt: encode({ ref: this.context.ref }), progress: encode(this.progress) }, []);
    return true;
  }

  /** Shows that the run has begun, while its first model call is still under way. */
  saveStart(): Promise<void> {
    const { status, startedAt } = this.run;
    return this.write({ status, startedAt, tools: encode(this.tools) }, this.entries);
  }

  async save(result: EffectResult): Promise<void> {
    const { status, startedAt, endedAt, answer } = this.run;
    this.progress.usage.durationMs += Date.now() - this.beganAt;
    const changes = {
      status,
      startedAt,
      endedAt,
      answer,
      progress: encode(this.progress),
      tools: encode(this.tools),
      receipt: encode({ ref: this.context.ref, result }),
    };
    await this.write(changes, this.entries.slice(this.savedEntries));
  }

  /** What is written has been paid for, so it is held on to while the store is briefly away. */
  private async write(changes: Partial<AgentRunRow>, entries: Entry[], tries = 1): Promise<void> {
    const { id, runId, version } = this.run;
    let isOurs: boolean;
    try {
      isOurs = await this.dependencies.store.write(async ({ db, now }) => {
        const update = db.updateTable('agentRuns').set({ ...changes, version: version + 1 });
        const { numUpdatedRows } = await update.where('id', '=', id).where('version', '=', version).executeTakeFirst();
        const place = (index: number) => ({
          agentRunId: id,
          seq: this.savedEntries + index,
          runId,
          at: changes.endedAt ?? now,
        });
        const rows = entries.map((entry, index) => ({ ...place(index), entry: encode(entry) }));
        if (numUpdatedRows && rows.length > 0) await db.insertInto('transcripts').values(rows).execute();
        return numUpdatedRows > 0;
      });
    } catch (thrown) {
      if (tries >= maxSaveTries || this.context.signal.aborted) throw thrown;
      await delay(saveRetryMs);
      return this.write(changes, entries, tries + 1);
    }
    if (!isOurs) throw new StepFailure('interrupted', 'Another worker has taken over this agent run.');
    this.run.version++;
    this.savedEntries += entries.length;
  }
}
