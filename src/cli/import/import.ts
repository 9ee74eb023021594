import { parse } from 'node:path';
import { stringify } from 'yaml';
import { compileDefinition } from '../../definitions/compile.js';
import type { Diagnostic } from '../../definitions/diagnostics.js';
import { messageOf } from '../../interpreter/failure.js';
import type { JsonObject } from '../../interpreter/json.js';
import { childTargetName } from '../../interpreter/plan.js';
import { callsOf } from '../../service/catalog/lookup.js';
import { Refusal } from '../../service/refusal.js';
import { admin } from '../service-calls.js';
import { diagnosticLine, diagnosticsIn, faultyFile, readSource } from '../source-file.js';
import { counted, indented, note, print, printJson } from '../terminal.js';
import { agentReader } from './agent-files.js';
import { discover, type Found } from './discovery.js';
import { readTool } from './tool-files.js';

/** A file that has been read, and is ready to send. */
interface Item {
  file: string;
  kind: 'tool' | 'agent' | 'definition';
  name: string;
  args: object;
  /** The names of the definitions that it calls, as `key` or `key@version`. */
  calls?: string[];
  warnings?: string[];
}

type Installed = { name: string; change: string; diagnostics?: Diagnostic[]; pins?: JsonObject[] };
type Outcome = { file: string } & (
  | ({ ok: true; kind: Item['kind']; warnings?: string[] } & Installed)
  | { ok: false; error: string; diagnostics: Diagnostic[] }
);

function readItem({ file, kind, pack }: Found, readAgent: ReturnType<typeof agentReader>): Item | undefined {
  if (kind === 'tool') {
    const { name, ...args } = readTool(file);
    return { file, kind, name, args };
  }
  if (kind === 'agent') {
    const agent = readAgent(file);
    if (!agent) return undefined;
    const { warnings, ...args } = agent;
    return { file, kind, name: agent.handle, args, warnings };
  }
  if (kind !== 'definition') return undefined;
  const source = { text: readSource(file), defaultName: parse(file).name };
  const compiled = compileDefinition(source);
  if (!compiled.valid) throw faultyFile(file, compiled.diagnostics);
  const { plan } = compiled;
  return {
    file,
    kind,
    name: childTargetName(plan),
    args: { ...source, pack },
    calls: callsOf(plan).map(childTargetName),
  };
}

/** Tools and Agents, and then each definition after those that it calls, so that it is checked against them. */
function inOrderOfNeed(items: Item[]): Item[] {
  const definitions = items.filter(({ kind }) => kind === 'definition');
  const ordered = items.filter(({ kind }) => kind !== 'definition');
  const entered = new Set<Item>();
  const enter = (item: Item): void => {
    if (entered.has(item)) return;
    entered.add(item);
    const isCalled = ({ name }: Item) => item.calls?.some((call) => name === call || name.startsWith(`${call}@`));
    for (const child of definitions.filter(isCalled)) enter(child);
    ordered.push(item);
  };
  for (const item of definitions) enter(item);
  return ordered;
}

function report(outcome: Outcome): void {
  const { file, diagnostics = [] } = outcome;
  if (outcome.ok) print(`${outcome.change.padEnd(12)}${outcome.kind.padEnd(11)}${outcome.name}`);
  else if (diagnostics.length === 0) note(`${file}: error: ${outcome.error}`);
  for (const diagnostic of diagnostics) note(diagnosticLine(file, diagnostic));
  if (!outcome.ok) return;
  for (const warning of outcome.warnings ?? []) note(`${file}: warning: ${warning}`);
  for (const tool of outcome.pins ?? []) {
    print(indented(`# Paste into a step of kind "tool":\n${stringify({ tool }, { lineWidth: 0 })}`));
  }
}

export async function importPaths(paths: string[], { overwrite, json }: { overwrite?: boolean; json?: boolean }) {
  const outcomes: Outcome[] = [];
  const record = (outcome: Outcome) => {
    outcomes.push(outcome);
    if (!json) report(outcome);
  };
  const fail = (file: string, error: unknown) =>
    record({ file, ok: false, error: messageOf(error), diagnostics: diagnosticsIn(error) });

  const { found, unreadable } = discover(paths);
  for (const { file, error } of unreadable) fail(file, error);
  const filesOf = (wanted: Found['kind']) => found.flatMap(({ file, kind }) => (kind === wanted ? file : []));
  const readAgent = agentReader(filesOf('agent'), filesOf('capability'));
  const items = new Map<string, Item>();
  const passedOver: string[] = [];
  for (const each of found) {
    try {
      const item = readItem(each, readAgent);
      const twin = item && items.get(`${item.kind} ${item.name}`);
      if (twin) throw new Error(`${twin.name} is also in ${twin.file}, which is the one that is imported.`);
      if (item) items.set(`${item.kind} ${item.name}`, item);
      else if (each.kind !== 'capability') passedOver.push(each.file);
    } catch (error) {
      fail(each.file, error);
    }
  }
  for (const { file, kind, args, warnings } of inOrderOfNeed([...items.values()])) {
    try {
      record({ file, ok: true, kind, warnings, ...(await admin<Installed>(`import_${kind}`, { ...args, overwrite })) });
    } catch (error) {
      // Anything else means that the service is out of reach, for the other files too.
      if (!(error instanceof Refusal)) throw error;
      fail(file, error);
    }
  }

  if (outcomes.length === 0)
    throw new Refusal('not_found', `There is no definition, tool or Agent in ${paths.join(', ')}.`);
  const failures = outcomes.filter(({ ok }) => !ok).length;
  if (failures > 0) process.exitCode = 1;
  if (json) return printJson({ files: outcomes, passedOver });
  for (const file of passedOver) note(`${file}: passed over: it is not a definition, a tool or a bot.`);
  if (failures > 0) note(`${counted(failures, 'file')} of ${outcomes.length} could not be imported.`);
}
