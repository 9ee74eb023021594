import { afterAll, beforeAll } from 'vitest';
import { type Postgres, startPostgres } from './postgres.js';
import { type ServiceOptions, TestService } from './service.js';
import { startTemporal } from './temporal.js';

interface ClusterOptions extends Omit<ServiceOptions, 'role'> {
  /** Two of each by default. */
  gateways?: number;
  workers?: number;
}

/**
 * The topology of docker-compose.yml as plain processes: gateways and workers, each in a home of its own, over one
 * Temporal and one PostgreSQL. A member is killed with `kill9()` and brought back with `start()`.
 */
export class Cluster {
  readonly gateways: TestService[] = [];
  readonly workers: TestService[] = [];
  postgres!: Postgres;
  temporal!: Awaited<ReturnType<typeof startTemporal>>;

  async start({ gateways = 2, workers = 2, ...options }: ClusterOptions = {}): Promise<this> {
    this.postgres = await startPostgres();
    this.temporal = await startTemporal();
    const env = { HOLDFAST_DATABASE_URL: this.postgres.url, TEMPORAL_ADDRESS: this.temporal.address, ...options.env };
    const add = async (members: TestService[], role: ServiceOptions['role']) => {
      const member = new TestService();
      members.push(member);
      await (await member.prepare({ ...options, env, role })).start();
    };
    // All at once, as Compose does, so that they meet at the migrations.
    await Promise.all([
      ...Array.from({ length: gateways }, () => add(this.gateways, 'gateway')),
      ...Array.from({ length: workers }, () => add(this.workers, 'worker')),
    ]);
    return this;
  }

  async stop(): Promise<void> {
    await Promise.all([...this.gateways, ...this.workers].map((member) => member.stop()));
    await Promise.all([this.temporal?.stop(), this.postgres?.stop()]);
  }
}

/** One cluster for a file or a `describe`. Give a function where the options need an earlier `beforeAll`. */
export function useCluster(options: ClusterOptions | (() => ClusterOptions) = {}): Cluster {
  const cluster = new Cluster();
  beforeAll(() => cluster.start(typeof options === 'function' ? options() : options).then(() => {}));
  afterAll(() => cluster.stop());
  return cluster;
}
