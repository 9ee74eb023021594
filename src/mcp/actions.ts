import type { z } from 'zod';
import { messageOf } from '../interpreter/failure.js';
import { isJsonObject, type JsonObject } from '../interpreter/json.js';
import { type Access, requireAccess } from '../service/access.js';
import { Refusal } from '../service/refusal.js';
import type { Request } from '../service/requests.js';
import { fromJsonText } from '../service/runs/json-text.js';
import type { Service } from '../service/service.js';
import { advertised, parseArguments, suggestion, withoutDefaults } from './arguments.js';
import type { CallContext, Reply, Tool } from './tool.js';

export interface ActionContext extends CallContext {
  service: Service;
  /** This call as a request, for use cases that change something. */
  request: Request;
}

/** One row of a tool's table, which drives its schema, access check, dispatch and help. */
export interface Action<Shape extends z.ZodRawShape = z.ZodRawShape> {
  summary: string;
  guidance?: string;
  access: Access;
  args: Shape;
  /** Arguments of other actions that it would be unsafe to pass over, each with what to tell the caller. */
  refuses?: Record<string, string>;
  examples?: JsonObject[];
  /** Gives the fields of the reply. It is `ok` unless they say otherwise. */
  run(args: z.output<z.ZodObject<Shape>>, context: ActionContext): Promise<object>;
}

export function action<Shape extends z.ZodRawShape>(definition: Action<Shape>): Action {
  return definition as unknown as Action;
}

export interface ActionTable extends Pick<Tool, 'name' | 'description' | 'pageHint'> {
  actions: Record<string, Action>;
  /** The argument that makes a call idempotent, and those that only shape its reply. */
  requestId?: { name: string; ignores: string[] };
  /** Whether an argument that belongs to another action of the tool is passed over rather than refused. */
  sharesArguments?: boolean;
  /** For a tool with no `help` action: a sentence that says where to look. */
  helpElsewhere?: string;
}

export function actionTool(service: Service, table: ActionTable): Tool {
  const { name, description, pageHint, actions } = table;
  const allArguments = Object.assign(
    {},
    ...Object.values(actions)
      .map(({ args }) => args)
      .reverse(),
  ) as z.ZodRawShape;
  const properties = Object.entries(allArguments)
    .sort(([a], [b]) => a.localeCompare(b))
    .map(([key, schema]) => [key, advertised(schema)]);
  const inputSchema = {
    type: 'object' as const,
    properties: { action: { type: 'string', enum: Object.keys(actions) }, ...Object.fromEntries(properties) },
    required: ['action'],
  };

  function actionNamed(actionName: unknown): Action {
    const names = Object.keys(actions);
    const refusal = (problem: string) =>
      new Refusal('invalid_request', `${name} ${problem} Its actions: ${names.join(', ')}.`);
    if (typeof actionName !== 'string') throw refusal('needs `action`.');
    const chosen = Object.hasOwn(actions, actionName) && actions[actionName];
    if (chosen) return chosen;
    const hint =
      actionName === 'help' && table.helpElsewhere ? ` ${table.helpElsewhere}` : suggestion(actionName, names);
    throw refusal(`has no action "${actionName}".${hint}`);
  }

  async function dispatch(raw: unknown, context: CallContext): Promise<object> {
    const { action: actionName, ...given } = isJsonObject(raw) ? raw : {};
    const chosen = actionNamed(actionName);
    const what = `${name} "${actionName}"`;
    requireAccess(context.caller, chosen.access, what);
    for (const [key, advice] of Object.entries(chosen.refuses ?? {})) {
      if (fromJsonText(given[key] ?? false) === false) continue;
      throw new Refusal('invalid_request', `${what} does not take "${key}", so nothing was done. ${advice}`);
    }
    const isMeant = ([key]: [string, unknown]) =>
      !table.sharesArguments || key in chosen.args || !Object.hasOwn(allArguments, key);
    const args = parseArguments(chosen.args, Object.fromEntries(Object.entries(given).filter(isMeant)), what);
    const id = table.requestId && (args[table.requestId.name] as string | undefined);
    const meaning = Object.entries(withoutDefaults(args, given)).filter(
      ([key]) => !table.requestId?.ignores.includes(key),
    );
    const request = { caller: context.caller, id, content: [name, actionName, Object.fromEntries(meaning)] };
    return chosen.run(args, { ...context, service, request });
  }

  return {
    name,
    description,
    inputSchema,
    pageHint,
    call: (raw, context) => replyTo(service, () => dispatch(raw, context)),
  };
}

/** Turns whatever the work gives or throws into a reply. */
export async function replyTo(service: Service, work: () => Promise<object>): Promise<Reply> {
  try {
    return { ok: true, ...(await work()) };
  } catch (error) {
    if (error instanceof Refusal)
      return { ok: false, error: { code: error.code, message: error.message }, ...error.extra };
    service.log.error({ err: error }, 'A tool call failed.');
    const message = `The service could not carry out the call: ${messageOf(error)}. Try again; with the same request id, nothing is done twice.`;
    return { ok: false, error: { code: 'unavailable', message } };
  }
}
