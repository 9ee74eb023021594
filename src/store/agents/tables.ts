import type { EffectResult } from '../../interpreter/effect.js';
import type { Sealed } from '../../interpreter/expression.js';
import type { StepError } from '../../interpreter/failure.js';
import type { Json, JsonObject } from '../../interpreter/json.js';
import type { JsonText } from '../json-text.js';

/* A Workflow that waits for a week reads these values with newer code. Add only optional fields to them. */

export interface AgentTables {
  agents: AgentRow;
  agentRevisions: { agentId: string; revision: number; createdAt: number; definition: JsonText<AgentDefinition> };
  briefs: BriefRow;
  briefRevisions: BriefRevisionRow;
  /** A Brief cannot be deleted while a run that was given it is kept. */
  briefUses: { runId: string; briefId: string };
  stagedWorkflows: StagedRow;
  agentRuns: AgentRunRow;
  transcripts: { agentRunId: string; seq: number; runId: string; at: number; entry: JsonText<Entry> };
}

export interface AgentRow {
  id: string;
  /** Rises with the time of creation, which `id` does not. */
  position: string;
  handle: string;
  name: string;
  model: string;
  revision: number;
  status: 'active' | 'disabled';
  createdAt: number;
}

export type Budget = {
  maxDurationSeconds: number;
  /** Output tokens. */
  maxModelTokens: number;
  maxToolCalls: number;
  /** Model calls. */
  maxTurns: number;
  maxInputTokens?: number;
};

export type Limits = Budget & {
  integrations?: { maxCallsPerRun?: number; maxCallsPerToolPerRun?: number; duplicateToolCallLimit?: number };
};

/** Without `tools`, every tool of the connection. `allow` names those that need no approval, or is `*`. */
export type Grant = { name: string; tools?: string[]; allow?: string[] };

export type AgentDefinition = {
  name: string;
  handle: string;
  instructions: string;
  /** A key of `models` in the configuration. */
  model: string;
  skills: string[];
  /** The kinds of permission that a coding agent gets without asking. */
  allow: string[];
  connections: Grant[];
  executionLimits: Limits;
  capabilities: Json[];
};

/** An Agent's revision together with what it names, as that stood at one moment. */
export type Persona = Pick<AgentDefinition, 'instructions' | 'allow' | 'connections'> & {
  agent?: { id: string; revision: number; handle: string };
  skills: { name: string; text: string }[];
  modelKey: string;
  /** The model's configuration. It holds references to secrets, and never a key. */
  model: JsonObject;
  limits: Limits;
};

export interface BriefRow {
  id: string;
  position: string;
  name: string;
  currentRevision: number;
  createdAt: number;
  updatedAt: number;
}

interface BriefRevisionRow {
  briefId: string;
  revision: number;
  mediaType: string;
  digest: string;
  sizeBytes: number;
  createdAt: number;
  content: string;
}

export type BriefRef = Pick<BriefRevisionRow, 'revision' | 'mediaType' | 'digest' | 'sizeBytes'> & {
  id: string;
  name: string;
};

export type OutputContract =
  | { kind: 'markdown' }
  | { kind: 'json'; schema: { name: string; version: string; digest: string; jsonSchema: JsonObject } };

export type Stage = { name: string; prompt: string; delayBeforeSeconds: number; deferral?: { maxWaitSeconds: number } };

/** All that the start of a staged Workflow freezes. None of it enters Temporal. */
export type StagedPlan = {
  objective: string;
  stages: Stage[];
  briefs: BriefRef[];
  budget: Budget;
  outputContract: OutputContract;
  conversationId: string;
  persona: Persona;
};

export interface StagedRow {
  id: string;
  runId: string;
  agentId: string;
  plan: JsonText<StagedPlan>;
}

/** One bounded piece of an agent's work. The runs that share a conversation id take turns, in order of `seq`. */
export interface AgentRunRow {
  id: string;
  position: string;
  runId: string;
  /** The effect that made it, and that effect's step attempt. Null where it was made together with its run. */
  openedBy: string | null;
  attemptRef: string | null;
  conversationId: string;
  seq: number;
  purpose: string;
  agentId: string | null;
  agentRevision: number | null;
  /** As of its last turn. Only `agentRunsOf` knows whether it has ended, and how. */
  status: 'queued' | 'running' | 'completed' | 'failed';
  createdAt: number;
  startedAt: number | null;
  endedAt: number | null;
  /** Counts its writes, so that a worker that has lost its lease cannot overwrite its successor. */
  version: number;
  progress: JsonText<Progress>;
  /** What the effect `ref` gave. With no result, that effect began something that must not be done twice. */
  receipt: JsonText<{ ref: string; result?: EffectResult }> | null;
  answer: JsonText<Json> | null;
  tools: JsonText<OfferedTool[]>;
  assignment: JsonText<Assignment>;
}

export type Assignment = {
  persona: Persona;
  prompt: string;
  /** Further parts of the system prompt. */
  context?: string[];
  /** Makes the answer JSON that fits it. */
  schema?: JsonObject;
  /** Where a coding agent works. */
  cwd?: string;
  /** What the placeholders in its text stand for. A `hidden` value goes to tools, and never to the model. */
  sealed?: { placeholder: string; node: Sealed; hidden?: true }[];
  /** For the purpose to read. */
  details?: JsonObject;
};

export type Usage = {
  turns: number;
  toolCalls: number;
  inputTokens: number;
  outputTokens: number;
  /** Time at work. Waiting for an operator, or for the conversation, is not counted. */
  durationMs: number;
  /** Tool calls that were sent and cut short, and so may or may not have taken effect. */
  unknownToolCalls?: number;
  /** The provider did not report some of the tokens. */
  estimated?: boolean;
};

export type Progress = {
  usage: Usage;
  /** Failed model calls since the last good one. */
  retries: number;
  /** What the model's server takes, where it has refused to be asked for more. */
  maxReplyTokens?: number;
  repairAttempted?: boolean;
  /** The call that waits for an operator. */
  awaiting?: { tool: string; input: Json };
  /** For the purpose and its tools to write. */
  notes: JsonObject;
  error?: StepError;
};

export type OfferedTool = {
  /** What the model calls it. */
  name: string;
  connection: string;
  tool: string;
  description: string;
  inputSchema: JsonObject;
  needsApproval: boolean;
  repeatSafe: boolean;
};

export type ToolRequest = { id: string; name: string; input: Json; providerOptions?: Record<string, JsonObject> };

/** What a model thought before a reply. `providerOptions` holds its signature, where it has one. */
export type Reasoning = { text: string; providerOptions?: Record<string, JsonObject> };

/** `unknown`: the call was sent and cut short, so it may or may not have taken effect. */
export type ToolVerdict = 'allowed' | 'approved' | 'rejected' | 'blocked' | 'unknown';

export type Entry =
  | { role: 'user'; text: string }
  | { role: 'assistant'; text: string; calls: ToolRequest[]; reasoning?: Reasoning[] }
  | { role: 'tool'; call: ToolRequest; verdict: ToolVerdict; text: string; isError: boolean };
