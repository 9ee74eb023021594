export interface Launch {
  /** A name without a slash is looked up in the PATH of `env`. */
  file: string;
  args: string[];
  cwd: string;
  /** The whole environment. */
  env: Record<string, string>;
}

export interface Command extends Launch {
  stdin?: string;
  /** Readable on file descriptor 3. */
  sideInput?: string;
  /** How much of the start of standard output is kept. */
  stdoutLimitBytes: number;
  /** How much of the end of standard error is kept. */
  stderrLimitBytes: number;
  /** Ends the command as soon as standard output passes its limit. */
  stopsAtLimit: boolean;
}

export interface Captured {
  text: string;
  /** All that was written, kept or not. */
  bytes: number;
  truncated: boolean;
}

export interface ProcessResult {
  exitCode: number | null;
  signal: string | null;
  stdout: Captured;
  stderr: Captured;
  durationMs: number;
  /** Set when the command did not end by itself, whatever its exit code. */
  stoppedBy?: 'abort' | 'limit' | 'lease';
}

export type StreamName = 'stdout' | 'stderr';

export type Order =
  | { type: 'run'; id: number; command: Command; streams: boolean; leaseUntil?: number }
  | { type: 'abort'; id: number }
  | { type: 'lease'; leaseUntil: number }
  | { type: 'adopt'; group: number; isLeased: boolean; leaseUntil?: number }
  | { type: 'release'; group: number };

export type Report =
  | { type: 'output'; id: number; stream: StreamName; text: string }
  /** No more live output follows, though the command goes on writing. */
  | { type: 'muted'; id: number }
  | { type: 'ended'; id: number; result: ProcessResult }
  | { type: 'unstarted'; id: number; code: string };
