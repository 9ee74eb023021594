import { setTimeout as sleep } from 'node:timers/promises';
import { distance } from 'fastest-levenshtein';
import { messageOf, StepFailure, toStepError } from '../../interpreter/failure.js';
import { inheritedEnvironment, workingDirectory } from '../processes/launch.js';
import type { Supervisor } from '../processes/supervisor.js';
import { Redactor, secretNamesIn } from '../redaction.js';
import type { ConnectionConfig, Settings } from '../settings.js';
import type { Endpoint, McpSession } from './mcp-session.js';
import { SessionPool } from './session-pool.js';
import type { ToolCall, ToolDescription, ToolResult } from './tool-call.js';

/** Once one connection has a tool, how long the others get to show that its bare name is ambiguous. */
const AMBIGUITY_PATIENCE_MS = 5000;
/** How often a connection that is down is tried on behalf of other connections' tools. */
const PROBE_INTERVAL_MS = 10_000;
const OFFERED_TOOLS = 20;
const ADDING_HINT = 'MCP servers are added under `connections` in config.yaml.';

type FillSecrets = (text: string) => string;

export interface FoundTool extends ToolDescription {
  connection: string;
}

/** The configured MCP servers. Methods throw `StepFailure`s, whose messages hold no secret of the connection. */
export class Connections {
  readonly #pool: SessionPool;
  /** Outlives a session, so that an ambiguous name does not change its meaning when a server goes down. */
  readonly #lastListed = new Map<string, ToolDescription[]>();
  /** The connections that are down or slow, with the time of the last try. */
  readonly #down = new Map<string, number>();
  #isClosed = false;

  constructor(
    private readonly settings: Settings,
    supervisor: Supervisor,
  ) {
    this.#pool = new SessionPool(supervisor);
  }

  listTools(connection: string, fillSecrets: FillSecrets): Promise<ToolDescription[]> {
    return this.#list(connection, fillSecrets, false);
  }

  /** `id` is `tool` or `connection.tool`. Throws `tool_not_found`, `ambiguous_tool` or `connection_failed`. */
  async findTool(id: string, fillSecrets: FillSecrets): Promise<FoundTool> {
    const configured = Object.keys(this.settings.config().connections);
    this.#pool.keepOnly(configured);
    const named = configured.find((connection) => id.startsWith(`${connection}.`));
    const name = named === undefined ? id : id.slice(named.length + 1);
    const candidates = named === undefined ? configured : [named];
    const toolIn = (connection: string) => this.#lastListed.get(connection)?.find((tool) => tool.name === name);

    const problems = new Map<string, string>();
    const ask = (connections: string[], isFresh: boolean) =>
      this.#askUntilFound(connections, async (connection) => {
        problems.delete(connection);
        await this.#list(connection, fillSecrets, isFresh).catch((thrown) =>
          problems.set(connection, messageOf(thrown)),
        );
        return !problems.has(connection) && toolIn(connection) !== undefined;
      });
    const healthy = candidates.filter((connection) => !this.#down.has(connection));
    if (await ask(healthy, false)) this.#probe(candidates, fillSecrets);
    // Not every server announces a new tool, and one that was down may be back.
    else
      await ask(
        candidates.filter((connection) => !problems.has(connection)),
        true,
      );

    const matches = candidates.flatMap((connection) => {
      const tool = toolIn(connection);
      return tool ? [{ ...tool, connection }] : [];
    });
    if (matches.length > 1) {
      const choices = matches.map(({ connection }) => `"${connection}.${name}"`).join(' or ');
      throw new StepFailure('ambiguous_tool', `More than one connection has "${id}". Use ${choices}.`, {
        retry: 'manual',
      });
    }
    if (matches[0] && !problems.has(matches[0].connection)) return matches[0];
    if (problems.size > 0) {
      const lead = named === undefined ? [`The tool "${id}" is out of reach.`] : [];
      throw new StepFailure('connection_failed', [...lead, ...problems.values()].join(' '));
    }
    const offers = candidates.map((connection) => this.#offerOf(connection, name));
    if (named === undefined) offers.push(ADDING_HINT);
    throw new StepFailure('tool_not_found', `There is no tool "${id}". ${offers.join(' ')}`, { retry: 'manual' });
  }

  /** The connection's tools, those most like `wanted` first. */
  #offerOf(connection: string, wanted: string): string {
    const names = (this.#lastListed.get(connection) ?? []).map(({ name }) => name);
    names.sort((a, b) => distance(a, wanted) - distance(b, wanted));
    const more = names.length > OFFERED_TOOLS ? ` and ${names.length - OFFERED_TOOLS} more` : '';
    return `The connection "${connection}" has: ${names.slice(0, OFFERED_TOOLS).join(', ') || 'no tools'}${more}.`;
  }

  /** A result with `isError` is returned, not thrown. A server that dies meanwhile throws `interrupted`. */
  call(connection: string, call: ToolCall, fillSecrets: FillSecrets): Promise<ToolResult> {
    return this.#use(connection, fillSecrets, (session) => session.call(call));
  }

  close(): Promise<void> {
    this.#isClosed = true;
    return this.#pool.close();
  }

  async #list(connection: string, fillSecrets: FillSecrets, isFresh: boolean): Promise<ToolDescription[]> {
    try {
      const tools = await this.#use(connection, fillSecrets, (session) => {
        if (isFresh) session.forgetTools();
        return session.tools();
      });
      this.#lastListed.set(connection, tools);
      this.#down.delete(connection);
      return tools;
    } catch (thrown) {
      this.#down.set(connection, Date.now());
      throw thrown;
    }
  }

  /** Waits for every answer, but not long for the rest once one is yes. */
  async #askUntilFound(connections: string[], has: (connection: string) => Promise<boolean>): Promise<boolean> {
    const unanswered = new Set(connections);
    const answers = connections.map((connection) => has(connection).finally(() => unanswered.delete(connection)));
    const isFound = await Promise.any(answers.map(async (answer) => (await answer) || Promise.reject())).catch(
      () => false,
    );
    if (unanswered.size > 0) {
      await Promise.race([Promise.all(answers), sleep(AMBIGUITY_PATIENCE_MS, undefined, { ref: false })]);
      for (const connection of unanswered) this.#down.set(connection, Date.now());
    }
    return isFound;
  }

  #probe(connections: string[], fillSecrets: FillSecrets): void {
    for (const connection of connections) {
      const triedAt = this.#down.get(connection);
      if (triedAt === undefined || Date.now() - triedAt < PROBE_INTERVAL_MS) continue;
      this.#down.set(connection, Date.now());
      this.#list(connection, fillSecrets, false).catch(() => {});
    }
  }

  async #use<T>(connection: string, fillSecrets: FillSecrets, work: (session: McpSession) => Promise<T>): Promise<T> {
    if (this.#isClosed) throw new StepFailure('cancelled', 'The worker is shutting down.');
    const { connections } = this.settings.config();
    const config = Object.hasOwn(connections, connection) ? connections[connection] : undefined;
    if (!config) {
      throw new StepFailure('tool_not_found', `config.yaml has no connection "${connection}".`, { retry: 'manual' });
    }
    const secrets = secretNamesIn(JSON.stringify(config)).map((name) => this.settings.secret(name) ?? '');
    try {
      // Filled on every use, since that is what has the secrets redacted from this step's result.
      return await this.#pool.use(connection, this.#endpointOf(config, fillSecrets), work);
    } catch (thrown) {
      const redactor = new Redactor();
      for (const secret of secrets) redactor.add(secret);
      const { category, message, ...extra } = toStepError(thrown, 'connection_failed');
      throw new StepFailure(category, `Connection "${connection}": ${redactor.text(message)}`, extra);
    }
  }

  #endpointOf(config: ConnectionConfig, fillSecrets: FillSecrets): Endpoint {
    const fillAll = (texts: Record<string, string>) =>
      Object.fromEntries(Object.entries(texts).map(([name, text]) => [name, fillSecrets(text)]));
    if ('url' in config) return { url: fillSecrets(config.url), headers: fillAll(config.headers) };
    return {
      file: fillSecrets(config.command),
      args: config.args.map((text) => fillSecrets(text)),
      cwd: workingDirectory(this.settings.home, config.cwd && fillSecrets(config.cwd)),
      env: { ...inheritedEnvironment(this.settings.config().inheritEnv), ...fillAll(config.env) },
    };
  }
}
