/** The checked contents of `config.yaml`. Text fields may hold `${{ secrets.NAME }}`, resolved where they are used. */
export interface Config {
  /** Absolute, and including the default folders. */
  workflowFolders: string[];
  inheritEnv: string[];
  retentionMs?: number;
  notify?: { url: string; on: ('failed' | 'blocked' | 'approval' | 'completed')[] };
  models: Record<string, ModelConfig>;
  connections: Record<string, ConnectionConfig>;
}

export type ModelConfig =
  | { provider: 'anthropic' | 'openai' | 'openai-compatible'; model: string; baseUrl?: string; apiKey?: string }
  | { provider: 'acp'; command: string; args: string[]; env: Record<string, string> };

export type ConnectionConfig =
  | { command: string; args: string[]; env: Record<string, string>; cwd?: string }
  | { url: string; headers: Record<string, string> };

/** Each call reflects the files as they are now, so an edit takes effect without a restart. */
export interface Settings {
  readonly home: string;
  /** The base of callback and console links, with no slash at its end. */
  readonly publicUrl: string;
  /** The last configuration that was valid. */
  config(): Config;
  secret(name: string): string | undefined;
  /** What is wrong with the files as they are now. */
  problems(): string[];
}
