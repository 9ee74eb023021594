import { z } from 'zod';
import { isJsonObject, type JsonObject } from '../../interpreter/json.js';
import { requireAccess } from '../../service/access.js';
import { Refusal } from '../../service/refusal.js';
import type { Service } from '../../service/service.js';
import { type Action, replyTo } from '../actions.js';
import { object, parseArguments, suggestion, text, withoutDefaults } from '../arguments.js';
import type { CallContext, Tool } from '../tool.js';

export interface OperationTable extends Pick<Tool, 'name' | 'description' | 'readOnly' | 'pageHint'> {
  operations: Record<string, Action>;
}

const requests = ['operations', 'schema', 'execute'] as const;
const envelope = {
  request: z.enum(requests).optional(),
  name: text().optional(),
  input: object.optional(),
  operation: object.optional(),
};

/** A tool whose operations are discovered on demand, so that the list of tools stays small. */
export function operationTool(service: Service, { operations, ...facts }: OperationTable): Tool {
  const names = Object.keys(operations);

  function find(name: unknown): Action {
    const found = typeof name === 'string' && Object.hasOwn(operations, name) ? operations[name] : undefined;
    if (found) return found;
    const problem =
      typeof name === 'string'
        ? `has no operation "${name}".${suggestion(name, names)}`
        : 'needs `name`, or `operation.kind`.';
    throw new Refusal('invalid_request', `${facts.name} ${problem} Its operations: ${names.join(', ')}.`);
  }

  function execute(name: unknown, input: JsonObject, context: CallContext): Promise<object> {
    const { access, args: shape, run } = find(name);
    const what = `${facts.name} "${name}"`;
    requireAccess(context.caller, access, what);
    const { requestKey, ...args } = parseArguments(shape, input, what);
    const id = requestKey === undefined ? undefined : `${name} ${requestKey}`;
    const request = { caller: context.caller, id, content: [name, withoutDefaults(args, input)] };
    return run(args, { ...context, service, request });
  }

  async function dispatch(raw: unknown, context: CallContext): Promise<object> {
    const given = isJsonObject(raw) ? raw : {};
    if (given.kind || given.action) {
      const message = `Put the call inside \`operation\`: {"operation": {"kind": ${JSON.stringify(given.kind ?? given.action)}, ...}}.`;
      throw new Refusal('invalid_request', message);
    }
    const { request, name, input, operation } = parseArguments(envelope, given, facts.name);
    if (operation) {
      if (input || name || (request && request !== 'execute'))
        throw new Refusal('invalid_request', 'Give either `operation`, or `request` with `name` and `input`.');
      const { kind, ...fields } = operation;
      return execute(kind, fields, context);
    }
    if (request === 'schema') {
      const schema = z.toJSONSchema(z.strictObject(find(name).args), { io: 'input', unrepresentable: 'any' });
      return { tool: facts.name, operation: name, schema };
    }
    if (request === 'execute' || (!request && (name || input))) return execute(name, input ?? {}, context);
    const listed = Object.entries(operations).map(([name, { summary }]) => ({ name, description: summary }));
    return { tool: facts.name, operations: listed };
  }

  const properties = {
    request: { type: 'string', enum: requests, description: 'schema gives the fields of input.' },
    name: { type: 'string', enum: names },
    input: { type: 'object' },
    operation: { type: 'object', description: 'Or: {kind: name, ...input}.' },
  };
  return {
    ...facts,
    inputSchema: { type: 'object', properties },
    call: (raw, context) => replyTo(service, () => dispatch(raw, context).catch(inCrewhelmTerms)),
  };
}

function inCrewhelmTerms(thrown: unknown): never {
  const isForbidden = thrown instanceof Refusal && thrown.code === 'forbidden';
  throw isForbidden ? new Refusal('insufficient_scope', thrown.message) : thrown;
}
