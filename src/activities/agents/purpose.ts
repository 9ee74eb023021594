import type { EffectResult } from '../../interpreter/effect.js';
import type { StepError } from '../../interpreter/failure.js';
import type { Json, JsonObject } from '../../interpreter/json.js';
import type { AgentTurn } from './turn.js';

/** What one kind of step adds to the runtime. It reads `assignment.details`, and keeps its own in `progress.notes`. */
export interface Purpose {
  tools?(turn: AgentTurn): RuntimeTool[];
  /** Whether the run's last message is not its answer, so that the schema does not apply to it. */
  isInterim?(turn: AgentTurn): boolean;
  /** Whether the run has done its work, so that an empty last message is no failure. */
  needsNoAnswer?(turn: AgentTurn): boolean;
  /**
   * Turns the final answer, which is text or the checked JSON, into the step's result or its next turn. May throw a
   * `StepFailure`. The model's last reply is not stored until this returns, so slow work belongs in a next turn.
   */
  finish(answer: Json, turn: AgentTurn): EffectResult | Promise<EffectResult>;
  /** Whether this outcome also ends the run that holds the step. The agent run is then shown as ended only with it. */
  endsRun?(turn: AgentTurn): boolean;
  /** What the engine, and so Temporal's history, is told in place of a failure. */
  conceal?(error: StepError): StepError;
}

/** A tool that Holdfast itself provides. It needs no grant or approval, draws no budget, and must be safe to repeat. */
export interface RuntimeTool {
  name: string;
  description: string;
  inputSchema: JsonObject;
  /** Once it has succeeded, the model may only answer: calling another tool fails the run. */
  isFinal?: true;
  /** The input fits the schema. An `error` goes back to the model. */
  call(input: JsonObject): ToolOutcome | Promise<ToolOutcome>;
}

type ToolOutcome = { value: Json } | { error: string };
