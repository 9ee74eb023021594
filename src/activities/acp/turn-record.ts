import type { SessionUpdate, ToolCallUpdate } from '@agentclientprotocol/sdk';
import { StepFailure } from '../../interpreter/failure.js';
import { abridged, asText, clip, type Json } from '../../interpreter/json.js';
import { limits, overLimit } from '../../interpreter/limits.js';
import type { Entry, ToolVerdict } from '../../store/agents/tables.js';
import type { SealedText } from '../agents/sealed-text.js';
import type { AgentTurn } from '../agents/turn.js';
import { LineLog } from '../processes/line-log.js';

/** The agent keeps its tools' results itself. The transcript has only their beginnings. */
const excerptChars = 4000;

export type Call = { id: string; title: string; kind: string; name?: string; input: Json };
type CallRecord = Call & { verdict: ToolVerdict; status?: string; output: string };

/** What a coding agent said and did in one turn: live in the step's log, and at the end in the transcript. */
export class TurnRecord {
  private readonly parts: (CallRecord | { text: string; messageId?: string | null })[] = [];
  private readonly calls = new Map<string, CallRecord>();
  private readonly log: LineLog;
  private bytes = 0;

  constructor(private readonly turn: AgentTurn) {
    this.log = new LineLog(turn.context.log);
  }

  /** What it says on the way, between tool calls, is not its answer. */
  get finalMessage(): string {
    const last = this.parts.findLast((part) => 'text' in part && part.text.trim() !== '');
    return last && 'text' in last ? this.turn.sealed.stored(last.text) : '';
  }

  get isEmpty(): boolean {
    return this.calls.size === 0 && this.finalMessage === '';
  }

  /** Throws once the agent has said too much. */
  take(update: SessionUpdate): void {
    if (update.sessionUpdate === 'tool_call' || update.sessionUpdate === 'tool_call_update') this.noteCall(update);
    if (update.sessionUpdate !== 'agent_message_chunk' || update.content.type !== 'text') return;
    const { content, messageId } = update;
    this.bytes += Buffer.byteLength(content.text);
    if (this.bytes > limits.resultBytes)
      throw new StepFailure('output_too_large', overLimit("The coding agent's text", this.bytes, limits.resultBytes));
    const last = this.parts.at(-1);
    if (last && 'text' in last && (!messageId || messageId === last.messageId)) last.text += content.text;
    else this.parts.push({ text: content.text, messageId });
    this.log.add('stdout', content.text);
  }

  /** An update gives only what has changed. This gives all that is known of the call. */
  noteCall({ toolCallId: id, title, kind, name, status, rawInput, rawOutput, content }: ToolCallUpdate): Call {
    const call: CallRecord = this.calls.get(id) ?? {
      id,
      title: id,
      kind: 'other',
      input: {},
      verdict: 'allowed',
      output: '',
    };
    call.title = title ?? call.title;
    call.kind = kind ?? call.kind;
    call.name = name ?? call.name;
    call.status = status ?? call.status;
    call.input = (rawInput as Json) ?? call.input;
    call.output = clip(asText((rawOutput ?? content) as Json), excerptChars) || call.output;
    if (!this.calls.has(id)) {
      this.calls.set(id, call);
      this.parts.push(call);
      this.log.end();
      this.log.add('stdout', `[${call.kind}] ${call.title}\n`);
    }
    return call;
  }

  noteVerdict({ id }: Call, verdict: ToolVerdict): void {
    Object.assign(this.calls.get(id) ?? {}, { verdict });
  }

  /** Adds it all to the turn's transcript. */
  close(): void {
    const { sealed, entries, progress } = this.turn;
    this.log.end();
    progress.usage.turns++;
    progress.usage.toolCalls += this.calls.size;
    for (const part of this.parts) {
      if ('text' in part) entries.push({ role: 'assistant', text: sealed.stored(part.text), calls: [] });
      else entries.push(...entriesOf(part, sealed));
    }
  }
}

function entriesOf({ id, kind, title, input, verdict, status, output }: CallRecord, sealed: SealedText): Entry[] {
  const excerpt = {
    title: clip(sealed.stored(title), excerptChars),
    input: abridged(sealed.stored(input), excerptChars),
  };
  const call = { id, name: kind, input: excerpt };
  const text = sealed.stored(output);
  const isUnfinished = status !== 'completed' && status !== 'failed' && verdict !== 'rejected';
  return [
    { role: 'assistant', text: '', calls: [call] },
    { role: 'tool', call, verdict: isUnfinished ? 'unknown' : verdict, text, isError: status !== 'completed' },
  ];
}
