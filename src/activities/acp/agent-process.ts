import { Readable, Writable } from 'node:stream';
import { setTimeout as delay, setImmediate } from 'node:timers/promises';
import * as acp from '@agentclientprotocol/sdk';
import { messageOf, StepFailure } from '../../interpreter/failure.js';
import { clip } from '../../interpreter/json.js';
import { unlessStopped } from '../effects/stopping.js';
import { describeEnding } from '../processes/ending.js';
import type { DuplexChild } from '../processes/supervisor.js';

/* The only file that loads the Agent Client Protocol's SDK. Import it when the first turn is taken. */

/** Time for an agent to save its session: after a cancel, and after its input has closed. */
const graceMs = 2000;
const stderrTailChars = 4000;

export interface AgentListener {
  onUpdate(update: acp.SessionUpdate): void;
  onPermission(request: acp.RequestPermissionRequest, withdrawn: AbortSignal): Promise<acp.RequestPermissionResponse>;
}

/** A coding agent's process, for one turn. */
export class AgentProcess {
  private readonly connection: acp.ClientConnection;
  private stderr = '';
  /** Set with the prompt. Until then, updates only replay the session's past. */
  private promptedSession?: string;

  constructor(
    private readonly child: DuplexChild,
    private readonly signal: AbortSignal,
    listener: AgentListener,
  ) {
    child.stderr.setEncoding('utf8').on('data', (text) => {
      this.stderr = (this.stderr + text).slice(-stderrTailChars);
    });
    const input = Readable.toWeb(child.stdout) as ReadableStream<Uint8Array>;
    this.connection = acp
      .client({ name: 'holdfast' })
      .onNotification('session/update', ({ params }) => {
        if (params.sessionId === this.promptedSession) listener.onUpdate(params.update);
      })
      .onRequest('session/request_permission', ({ params, signal }) => listener.onPermission(params, signal))
      .connect(acp.ndJsonStream(Writable.toWeb(child.stdin) as WritableStream<Uint8Array>, input));
    void child.ended.then(() => setImmediate()).then(() => this.connection.close());
  }

  /** Continues the agent's own session where it can, and else begins one. */
  async openSession(
    setting: acp.NewSessionRequest,
    earlierId?: string,
  ): Promise<{ sessionId: string; isContinued: boolean }> {
    const { agent } = this.connection;
    const hello = agent.request('initialize', { protocolVersion: acp.PROTOCOL_VERSION, clientCapabilities: {} });
    const { protocolVersion, agentCapabilities: can } = await this.answerTo(hello);
    if (protocolVersion !== acp.PROTOCOL_VERSION) {
      const message = `The coding agent speaks version ${protocolVersion} of the Agent Client Protocol, and Holdfast version ${acp.PROTOCOL_VERSION}.`;
      throw new StepFailure('coding_agent_failed', message, { retry: 'manual' });
    }
    if (earlierId && (can?.loadSession || can?.sessionCapabilities?.resume)) {
      const earlier = { ...setting, sessionId: earlierId };
      const loading = can.loadSession
        ? agent.request('session/load', earlier)
        : agent.request('session/resume', earlier);
      const isLost = (thrown: unknown) => (thrown instanceof acp.RequestError ? true : Promise.reject(thrown));
      if (!(await this.answerTo(loading.then(() => false, isLost)))) return { sessionId: earlierId, isContinued: true };
    }
    const { sessionId } = await this.answerTo(agent.request('session/new', setting));
    return { sessionId, isContinued: false };
  }

  async prompt(sessionId: string, text: string): Promise<acp.StopReason> {
    const { agent } = this.connection;
    this.signal.throwIfAborted();
    this.promptedSession = sessionId;
    const turn = agent.request('session/prompt', { sessionId, prompt: [{ type: 'text', text }] });
    try {
      return (await this.answerTo(turn)).stopReason;
    } finally {
      if (this.signal.aborted) await briefly(agent.notify('session/cancel', { sessionId }).then(() => turn));
    }
  }

  /** Resolves once nothing is left of the process and of what it started. */
  async stop(): Promise<void> {
    this.child.stdin.end();
    if (!this.signal.aborted) await briefly(this.child.ended);
    await this.child.stop();
  }

  private async answerTo<T>(request: Promise<T>): Promise<T> {
    try {
      const answer = await unlessStopped(request, this.signal);
      // The updates that came ahead of the answer may still be on their way to the listener.
      await setImmediate();
      return answer;
    } catch (thrown) {
      throw this.signal.aborted ? thrown : await this.failureOf(thrown);
    }
  }

  private async failureOf(thrown: unknown): Promise<StepFailure> {
    const what = await this.whatHappened(thrown);
    if (!this.promptedSession)
      return new StepFailure('coding_agent_failed', `The coding agent did not start: it ${what}`);
    const category = thrown instanceof acp.RequestError ? 'coding_agent_failed' : 'interrupted';
    return new StepFailure(
      category,
      `The turn may be partly done, so check it before you try again. The coding agent ${what}`,
    );
  }

  private async whatHappened(thrown: unknown): Promise<string> {
    if (thrown instanceof acp.RequestError)
      return `answered: ${clip(`${thrown.message} ${thrown.data ? JSON.stringify(thrown.data) : ''}`.trim(), 1000)}`;
    const ending = await briefly(this.child.ended);
    return ending ? describeEnding(ending, this.stderr) : `broke off: ${messageOf(thrown)}`;
  }
}

function briefly<T>(work: Promise<T>): Promise<T | undefined> {
  return Promise.race([work.catch(() => undefined), delay(graceMs, undefined, { ref: false })]);
}
