import { EventEmitter, once } from 'node:events';
import { abridged, asText, clip, type Json } from '../../interpreter/json.js';
import { decodeIfAny } from '../../store/json-text.js';
import { sendMessage } from '../../store/outbox.js';
import type { WaitRow } from '../../store/tables.js';
import { cancelWaitsOfAttempt, findRound, insertWait } from '../../store/waits.js';
import { lockLiveRun } from '../agents/runtime.js';
import type { AgentTurn } from '../agents/turn.js';
import type { TurnClock } from './turn-clock.js';

/** A notification from another process can be lost with its connection. */
const lookAgainMs = 2000;
const shownInputBytes = 256 * 1024;

export type Decision = { isApproved: boolean; comment: string };

/**
 * Puts a coding agent's requests to an operator, one at a time, as gates. The agent's process has to stay alive
 * meanwhile, so the effect opens each gate itself and goes on running.
 */
export class Operator {
  private asked = 0;
  private queue: Promise<unknown> = Promise.resolve();

  constructor(
    private readonly turn: AgentTurn,
    private readonly clock: TurnClock,
  ) {}

  /** `action` completes "asks to". Gives nothing where the agent withdraws the request, or the turn ends, first. */
  ask(action: string, input: Json, withdrawn: AbortSignal): Promise<Decision | undefined> {
    const signal = AbortSignal.any([this.clock.signal, withdrawn]);
    const decision = this.queue
      .then(() => (signal.aborted ? undefined : this.clock.stoppedFor(() => this.decide(action, input, signal))))
      .catch((thrown) => void this.clock.end(thrown));
    this.queue = decision;
    return decision;
  }

  /** Resolves once nothing is being asked. */
  async idle(): Promise<void> {
    await this.queue;
  }

  private async decide(action: string, input: Json, signal: AbortSignal): Promise<Decision | undefined> {
    const { store } = this.turn.dependencies;
    const { runId, rootId, round, attemptRef } = await this.open(action, input);
    const changes = new EventEmitter();
    const unwatch = store.watch(rootId, () => changes.emit('change'));
    const timer = setInterval(() => changes.emit('change'), lookAgainMs);
    try {
      while (!signal.aborted) {
        const changed = once(changes, 'change', { signal }).catch(() => {});
        // A store that is briefly away is no reason to lose the agent's work.
        const wait = await findRound(store.db, runId, round).catch(() => undefined);
        // A gate is closed without a decision only when the turn is being stopped.
        if (wait?.status === 'resolved' && !signal.aborted) {
          const delivery = decodeIfAny(wait.settlement)?.delivery;
          return { isApproved: delivery?.outcome === 'approved', comment: asText(delivery?.comment) };
        }
        await changed;
      }
      await store.write((tx) => cancelWaitsOfAttempt(tx, runId, attemptRef));
      return undefined;
    } finally {
      unwatch();
      clearInterval(timer);
    }
  }

  private open(action: string, input: Json): Promise<WaitRow> {
    const { dependencies, context, assignment, sealed, run: agentRun } = this.turn;
    const { runId, ref, stepKey, path, attemptRef } = context;
    const shown = <T extends Json>(value: T) => sealed.redacted(sealed.stored(value));
    const who = assignment.persona.agent?.handle ?? assignment.persona.modelKey;
    const toolCall = { tool: clip(shown(action), 4000), input: abridged(shown(input), shownInputBytes) };
    const prompt = `The coding agent "${who}" asks to ${toolCall.tool}\n\n${JSON.stringify(toolCall.input, null, 2)}`;
    const gate = { prompt, toolCall, agentRunId: agentRun.id };
    const waitId = `${ref}/ask/${++this.asked}`;
    const opening = { waitId, round: waitId, stepKey, path, attemptRef, outcomes: ['approved', 'rejected'], gate };
    return dependencies.store.write(async (tx) => {
      const run = await lockLiveRun(tx, runId);
      await sendMessage(tx, run, { type: 'asking', ref, waitId });
      return insertWait(tx, run, opening, 'waiting');
    });
  }
}
