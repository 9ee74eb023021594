export const roles = ['all', 'gateway', 'worker'] as const;
export type Role = (typeof roles)[number];

export interface Environment {
  host: string;
  /** Zero asks for free ports. */
  port?: number;
  publicUrl?: string;
  allowedHosts: string[];
  databaseUrl?: string;
  logLevel: string;
  /** Whether Temporal is somebody else's server, as opposed to a child of the service. */
  externalTemporal: boolean;
  temporalWebUrl?: string;
}

const logLevels = ['debug', 'info', 'warn', 'error'];

/** An empty variable counts as unset, which is how Compose passes one that has no value. */
export const variable = (name: string): string | undefined => process.env[name]?.trim() || undefined;

/** An http(s) URL with no slash at its end. */
export function baseUrlVariable(name: string): string | undefined {
  const text = variable(name);
  if (text === undefined) return undefined;
  if (!/^https?:\/\/[^?#@]+$/i.test(text) || !URL.canParse(text)) {
    throw new Error(`${name} must be a URL such as https://holdfast.example, with no query, fragment or password.`);
  }
  return new URL(text).href.replace(/\/+$/, '');
}

function portVariable(): number | undefined {
  const text = variable('HOLDFAST_PORT');
  if (text === undefined) return undefined;
  if (/^\d+$/.test(text) && Number(text) <= 65535) return Number(text);
  throw new Error(`HOLDFAST_PORT must be a number from 0 to 65535, not "${text}".`);
}

export function readEnvironment(role: Role): Environment {
  const databaseUrl = variable('HOLDFAST_DATABASE_URL');
  if (databaseUrl && !/^postgres(ql)?:\/\//.test(databaseUrl)) {
    throw new Error('HOLDFAST_DATABASE_URL must start with postgres://. Leave it unset to use SQLite in the home.');
  }
  // A default profile in temporal.toml is not enough: it was written for other work, and may name production.
  const externalTemporal = ['TEMPORAL_ADDRESS', 'TEMPORAL_PROFILE', 'TEMPORAL_CONFIG_FILE'].some(variable);
  const missing = [
    ...(databaseUrl ? [] : ['HOLDFAST_DATABASE_URL']),
    ...(externalTemporal ? [] : ['TEMPORAL_ADDRESS']),
  ];
  if (role !== 'all' && missing.length > 0) {
    throw new Error(`A ${role} shares PostgreSQL and Temporal with other processes: set ${missing.join(' and ')}.`);
  }
  const logLevel = variable('HOLDFAST_LOG_LEVEL') ?? 'info';
  if (!logLevels.includes(logLevel)) {
    throw new Error(`HOLDFAST_LOG_LEVEL must be one of ${logLevels.join(', ')}, not "${logLevel}".`);
  }
  return {
    host: variable('HOLDFAST_HOST') ?? '127.0.0.1',
    port: portVariable(),
    publicUrl: baseUrlVariable('HOLDFAST_PUBLIC_URL'),
    allowedHosts: variable('HOLDFAST_ALLOWED_HOSTS')?.split(/[\s,]+/) ?? [],
    databaseUrl,
    logLevel,
    externalTemporal,
    temporalWebUrl: baseUrlVariable('HOLDFAST_TEMPORAL_WEB_URL'),
  };
}
