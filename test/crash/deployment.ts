import { Cluster } from '../support/cluster.js';
import { childPids } from '../support/processes.js';
import { type ServiceOptions, startService, type TestService } from '../support/service.js';
import { until } from '../support/until.js';

/** Something to kill or freeze. Its pids are always those of processes that this suite started. */
export interface Target {
  name: string;
  pids(): number[];
  revive(): Promise<unknown>;
}

export interface Deployment {
  gateways: TestService[];
  members: TestService[];
  targets: Target[];
  stop(): Promise<void>;
}

function serviceTarget(name: string, service: TestService): Target {
  return { name, pids: () => [service.record.pid], revive: () => service.start() };
}

/** The service starts these again by itself. */
function childTarget(name: string, service: TestService, commandLine: string): Target {
  const pids = () => childPids(service.record.pid, commandLine);
  return { name, pids, revive: () => until(() => pids().length > 0) };
}

export const deployments = {
  async sqlite(options: ServiceOptions): Promise<Deployment> {
    const service = await startService({ ...options, env: { ...options.env, HOLDFAST_DATABASE_URL: undefined } });
    const whole = serviceTarget('service', service);
    const temporal = childTarget('temporal', service, 'start-dev');
    const targets = [whole, whole, childTarget('supervisor', service, 'supervisor-process'), temporal];
    return { gateways: [service], members: [service], targets, stop: () => service.stop() };
  },

  async postgres(options: ServiceOptions): Promise<Deployment> {
    const cluster = new Cluster();
    await cluster.start(options).catch(async (error) => {
      await cluster.stop();
      throw error;
    });
    const { gateways, workers, temporal, postgres } = cluster;
    const targets = [
      ...gateways.map((gateway) => serviceTarget('gateway', gateway)),
      ...workers.map((worker) => serviceTarget('worker', worker)),
      childTarget('supervisor', workers[0], 'supervisor-process'),
      { name: 'temporal', pids: temporal.pids, revive: temporal.revive },
      { name: 'postgres', pids: postgres.pids, revive: postgres.revive },
    ];
    return { gateways, members: [...gateways, ...workers], targets, stop: () => cluster.stop() };
  },
};

export function signal(pids: number[], name: NodeJS.Signals): void {
  for (const pid of pids) {
    try {
      process.kill(pid, name);
    } catch (error) {
      if (error.code !== 'ESRCH') throw error;
    }
  }
}
