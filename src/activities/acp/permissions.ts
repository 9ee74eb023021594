import type {
  PermissionOptionKind,
  RequestPermissionRequest,
  RequestPermissionResponse,
} from '@agentclientprotocol/sdk';
import type { Json } from '../../interpreter/json.js';
import type { ToolVerdict } from '../../store/agents/tables.js';
import type { Operator } from './operator.js';
import type { TurnRecord } from './turn-record.js';

const cancelled: RequestPermissionResponse = { outcome: { outcome: 'cancelled' } };

interface PermissionRules {
  /** The kinds of tool call that need no operator. */
  allow: string[];
  /** The agent's names for the tools that Holdfast serves, which have a gate of their own. */
  servedTools: string[];
  operator: Operator;
  record: TurnRecord;
}

export async function answerPermission(
  { toolCall, options }: RequestPermissionRequest,
  { allow, servedTools, operator, record }: PermissionRules,
  signal: AbortSignal,
): Promise<RequestPermissionResponse> {
  if (signal.aborted) return cancelled;
  const call = record.noteCall(toolCall);
  const offered = (kind: PermissionOptionKind) => options.find((option) => option.kind === kind);
  const isServed = call.kind === 'other' && servedTools.includes(call.name ?? call.title);
  // A standing permission may be saved in the agent's own settings and outlive the grant, so only a person gives one.
  const once = offered('allow_once');
  let verdict: ToolVerdict = 'allowed';
  if (!once || !(isServed || allow.includes(call.kind) || allow.includes('*'))) {
    const action = `${call.kind === 'other' ? 'use a tool' : call.kind}${once ? '' : ', now and from now on'}: ${call.title}`;
    const details = { input: call.input, content: (toolCall.content ?? []) as Json };
    const decision = await operator.ask(action, details, signal);
    if (!decision) return cancelled;
    verdict = decision.isApproved ? 'approved' : 'rejected';
  }
  record.noteVerdict(call, verdict);
  const option =
    verdict === 'rejected' ? (offered('reject_once') ?? offered('reject_always')) : (once ?? offered('allow_always'));
  return option ? { outcome: { outcome: 'selected', optionId: option.optionId } } : cancelled;
}
