import type { EffectResult } from '../interpreter/effect.js';
import type { StepError } from '../interpreter/failure.js';
import type { Json, JsonObject } from '../interpreter/json.js';
import type { Plan } from '../interpreter/plan.js';
import type { AttemptStatus, Delivery, Message, RunSummary, WaitMessage } from '../interpreter/protocol.js';
import type { RunError, RunOptions, RunState, RunStatus } from '../interpreter/state.js';
import type { AgentTables } from './agents/tables.js';
import type { JsonText } from './json-text.js';
import type { NotificationRow } from './notifications.js';
import type { ScheduleRow } from './schedules.js';
import type { SessionTables } from './sessions/tables.js';

/* Times are epoch milliseconds. Flags are 0 or 1. */

export interface Tables extends AgentTables, SessionTables {
  installation: { name: string; value: string };
  revisions: RevisionRow;
  definitions: DefinitionRow;
  userTools: { contentHash: string; id: string; revision: string; tool: JsonText<JsonObject>; createdAt: number };
  requests: { caller: string; id: string; argsHash: string; result: JsonText<Json> | null; createdAt: number };
  audit: { id: string; at: number; actor: string; action: string; target: string; reason: string | null };
  runs: RunRow;
  runValues: RunValuesRow;
  attempts: AttemptRow;
  events: EventRow;
  waits: WaitRow;
  deliveries: DeliveryRow;
  messages: { runId: string; seq: number; body: JsonText<Message> };
  /** The runs that Temporal has yet to hear from: one to start, or one with messages. */
  outbox: { runId: string; rootId: string; dueAt: number };
  effects: EffectRow;
  workers: { id: string; place: string; leaseUntil: number };
  blobs: { runId: string; hash: string; data: Uint8Array };
  /** Deleted runs whose histories Temporal may still hold. */
  purges: { runId: string; dueAt: number };
  tokens: { name: string; hash: string; access: string; createdAt: number };
  /** The console's sign-in links and sessions. `tokenHash` is null for the home's own tokens. */
  consolePasses: {
    hash: string;
    kind: 'link' | 'session';
    name: string;
    access: string;
    tokenHash: string | null;
    expiresAt: number;
  };
  /** What `gc.retain` keeps for later runs. */
  retained: { key: string; value: JsonText<Json>; updatedAt: number };
  schedules: ScheduleRow;
  notifications: NotificationRow;
}

/** A compiled definition. It never changes, so runs freeze a definition by holding its id. */
interface RevisionRow {
  id: string;
  contentHash: string;
  format: string;
  definition: JsonText<JsonObject>;
  plan: JsonText<Plan>;
  /** When it last entered the catalog. Null for that of a test or a file. */
  savedAt: number | null;
}

export interface DefinitionRow {
  workflowKey: string;
  version: string;
  revisionId: string;
  contentHash: string;
  format: string;
  name: string;
  description: string | null;
  /** The names of the children that it calls, as `key` or `key@version`. */
  calls: JsonText<string[]>;
  packKey: string | null;
  capabilityKey: string | null;
  sourceRelpath: string | null;
  managedBy: 'local' | 'pack';
  lifecycleStatus: 'active' | 'retired';
  createdAt: number;
  updatedAt: number;
}

/** The tool whose rules a run obeys. */
type Family = 'pm' | 'gc' | 'crewhelm';

export interface RunRow {
  id: string;
  rootId: string;
  parentId: string | null;
  /** How the parent knows this run. */
  parentRef: string | null;
  parentStep: JsonText<ParentStep> | null;
  depth: number;
  family: Family;
  origin: 'start' | 'test' | 'child' | 'schedule';
  workflowKey: string;
  version: string;
  name: string;
  contentHash: string;
  revisionId: string;
  taskKey: string | null;
  projectKey: string | null;
  contextRef: string | null;
  /** Unique among runs that have not ended: the workflow and its context. */
  slot: string | null;
  actor: string;
  /** The name of the token that started it. */
  owner: string;
  cwd: string;
  rerunOf: string | null;
  status: RunStatus;
  statusSince: number;
  category: string | null;
  /** The output in it is abridged. */
  summary: JsonText<RunSummary>;
  shortInputs: JsonText<Json>;
  /** Rises each time a new Temporal execution is started from the stored state. */
  epoch: number;
  /** The Temporal run id that holds the epoch. No other may act for the run. */
  executionId: string | null;
  /** The length of that execution's history at its latest report, which outranks reports from before it. */
  reportedAtLength: number;
  cancelRequested: number;
  dismissed: number;
  retentionMs: number | null;
  createdAt: number;
  startedAt: number | null;
  updatedAt: number;
  endedAt: number | null;
  expiresAt: number | null;
}

export type ParentStep = {
  stepKey: string;
  path: string;
  attemptRef: string;
  detached?: boolean;
  item?: { index: number; value: Json };
};

/** Apart from `runs`, so that listing and updating runs never touches large values. */
export interface RunValuesRow {
  runId: string;
  inputs: JsonText<JsonObject>;
  options: JsonText<RunOptions>;
  /** The revision of every child that the run may call, by `key` or `key@version`. */
  pins: JsonText<Record<string, string>>;
  output: JsonText<Json> | null;
  /** Saved when the run fails or continues as new. */
  state: JsonText<RunState> | null;
}

export interface AttemptRow {
  runId: string;
  ref: string;
  seq: number;
  stepKey: string;
  path: string;
  name: string;
  kind: string;
  attempt: number;
  status: AttemptStatus;
  input: JsonText<Json> | null;
  output: JsonText<Json> | null;
  error: JsonText<RunError> | null;
  meta: JsonText<JsonObject> | null;
  evidence: JsonText<JsonObject> | null;
  startedAt: number;
  endedAt: number | null;
}

export interface EventRow {
  runId: string;
  seq: number;
  /** What happened, so that a repeated report adds nothing. */
  identity: string;
  type: string;
  at: number;
  stepKey: string | null;
  attemptRef: string | null;
  detail: JsonText<EventDetail> | null;
}

export type EventDetail = { round?: string; inputUlid?: string; childRunUlid?: string; payload?: JsonObject };

/** One opening of a wait. Every way of settling it is a compare-and-set on this row. */
export interface WaitRow {
  runId: string;
  round: string;
  rootId: string;
  waitId: string;
  /** Counts the openings of one wait id. */
  opening: number;
  stepKey: string;
  path: string;
  attemptRef: string;
  kind: 'callback' | 'gate';
  status: 'waiting' | 'resolved' | 'timed_out' | 'cancelled' | 'skipped';
  outcomes: JsonText<string[]>;
  authorizedHandles: JsonText<string[]> | null;
  gate: JsonText<JsonObject> | null;
  recurs: number;
  settlement: JsonText<WaitMessage> | null;
  openedAt: number;
  closedAt: number | null;
}

export interface DeliveryRow {
  id: string;
  runId: string;
  waitId: string;
  /** Null while it is kept for a wait that has not opened. */
  round: string | null;
  stepKey: string;
  kind: 'callback' | 'signal' | 'decision' | 'override';
  origin: string | null;
  hash: string;
  body: JsonText<Delivery>;
  receivedAt: number;
}

/** The journal: a claim, made before the effect starts, and then its result. */
interface EffectRow {
  runId: string;
  ref: string;
  /** Null when the effect was stopped before anyone claimed it. */
  call: JsonText<EffectCall> | null;
  attemptRef: string | null;
  workerId: string | null;
  executions: number;
  stop: JsonText<StepError> | null;
  result: JsonText<EffectResult> | null;
  log: JsonText<EffectLog> | null;
  startedAt: number;
  endedAt: number | null;
}

export type EffectCall = { effect: string; stepKey: string; path: string; attempt: number; input: Json };

/** The end of what the effect has written, and how many characters came before it. */
export type EffectLog = { offset: number; text: string };
