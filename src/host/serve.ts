import { rmSync } from 'node:fs';
import { pino } from 'pino';
import { defaultDrainMs } from './control-tools.js';
import { Daemon } from './daemon.js';
import { type Role, readEnvironment } from './environment.js';
import { createHome } from './home.js';
import { lockHome } from './home-lock.js';
import { listen } from './listener.js';
import { liveRecord, serviceFile } from './service-record.js';

/** Resolves when the service is ready. It then runs until it is told to stop, and ends the process itself. */
export async function serve(role: Role): Promise<void> {
  const environment = readEnvironment(role);
  const home = createHome();
  if (!lockHome(home)) {
    const other = liveRecord(home);
    const which = other ? ` (pid ${other.pid}, ${other.url})` : '';
    throw new Error(`A service already runs in ${home}${which}. Use it, or end it with \`holdfast stop\`.`);
  }
  rmSync(serviceFile.path(home), { force: true });

  const log = pino(
    {
      level: environment.logLevel,
      timestamp: pino.stdTimeFunctions.isoTime,
      formatters: { level: (level) => ({ level }) },
    },
    pino.destination({ sync: true }),
  );
  process.on('uncaughtException', (error) => {
    log.fatal({ err: error }, 'The service crashed. Runs resume at the next start.');
    process.exit(1);
  });

  const daemon = new Daemon(home, role, environment, await listen(home, environment, log), log);
  for (const signal of ['SIGTERM', 'SIGHUP']) process.on(signal, () => daemon.stop(defaultDrainMs));
  let interruptedAt: number | undefined;
  process.on('SIGINT', () => {
    interruptedAt ??= Date.now();
    // A second Ctrl-C skips the drain. Under `npm start` one press arrives twice at once.
    void daemon.stop(Date.now() - interruptedAt > 500 ? 0 : defaultDrainMs);
  });
  await daemon.start();
}
