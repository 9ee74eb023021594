import { homePath } from '../host/home.js';
import { liveRecord, type ServiceRecord } from '../host/service-record.js';
import { serverInfo } from '../mcp/handshake.js';
import { ConnectionLost, callTool, remoteUrl, Unreachable } from './service-client.js';
import { print, printJson } from './terminal.js';

type Status = ServiceRecord & { problems: string[] };

/** Undefined when no service runs. */
export async function readStatus(): Promise<Status | undefined> {
  const remote = remoteUrl();
  const fromRecord = () => {
    const record = remote ? undefined : liveRecord(homePath());
    return record && { ...record, problems: [] };
  };
  // A service that is starting or stopping may not answer, but keeps its record up to date.
  const recorded = fromRecord();
  if (!remote && recorded?.state !== 'running') return recorded;
  try {
    const { ok: _ok, ...status } = await callTool<Status & { ok: true }>(
      'service_status',
      {},
      { autoStart: false, quiet: true },
    );
    return { ...status, url: remote ?? status.url };
  } catch (error) {
    if (error instanceof Unreachable || error instanceof ConnectionLost) return fromRecord();
    throw error;
  }
}

export async function versionProblems(version: string): Promise<string[]> {
  if (version === serverInfo.version) return [];
  const { lt } = await import('semver');
  if (!lt(version, serverInfo.version)) return [];
  return [`The service (${version}) is older than this CLI (${serverInfo.version}). Restart it: \`holdfast stop\`.`];
}

function describe({ state, version, pid, role, url, temporal, waitingFor, problems }: Status): string {
  const rows = [
    ['URL', url],
    ['Temporal', temporal && `${temporal.address}, namespace ${temporal.namespace}`],
    ['Temporal Web', temporal?.webUrl],
    ...waitingFor.map((what) => ['Waiting for', what]),
    ...problems.map((problem) => ['Problem', problem]),
  ];
  return [
    `Holdfast ${version} is ${state}${role === 'all' ? '' : ` as a ${role}`} (pid ${pid}).`,
    ...rows.flatMap(([label = '', text]) =>
      text ? `${label.padEnd(14)}${text.replaceAll('\n', `\n${' '.repeat(14)}`)}` : [],
    ),
  ].join('\n');
}

export async function status({ json }: { json?: boolean }): Promise<void> {
  const found = await readStatus();
  found?.problems.push(...(await versionProblems(found.version)));
  if (json) printJson({ running: found !== undefined, ...found });
  else if (found) print(describe(found));
  else if (remoteUrl()) print(`No service answers at ${remoteUrl()}.`);
  else print(`Holdfast is not running in ${homePath()}. Any command that needs it starts it.`);
}
