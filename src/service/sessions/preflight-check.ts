import { activeAgent, barePersona } from '../../activities/agents/persona.js';
import { worktreeWish } from '../../activities/sessions/arguments.js';
import { worktreeBase } from '../../activities/sessions/worktrees.js';
import { asText, isJsonObject, type JsonObject } from '../../interpreter/json.js';
import { readyPersona } from '../agents/admission.js';
import { findingOf } from '../agents/preflight-checks.js';
import type { Finding } from '../preflight.js';
import type { Service } from '../service.js';

/** The Agent, the model and the worktree of a launch, as far as they are known before the run. */
export async function checkLaunch(
  service: Service,
  { request }: JsonObject,
  given: string[],
  cwd: string | undefined,
): Promise<Finding | undefined> {
  if (!isJsonObject(request) || request.action === 'input') return undefined;
  const isGiven = (field: string) => field in request || given.includes(`request.${field}`);
  const agent = asText(request.agentId ?? request.agentHandle);
  const modelKey = asText(request.launcherConfigKey) || undefined;
  const isAgentKnown = agent || !(isGiven('agentId') || isGiven('agentHandle'));
  const isModelKnown = modelKey || (isAgentKnown && !isGiven('launcherConfigKey'));
  const wish = worktreeWish.safeParse(request.worktree).data;
  const needsWorktree = (wish?.requireLinked || wish?.baseRef) && !isGiven('sourceSessionUlid');

  const checks = [
    () => modelKey && barePersona(service.settings, modelKey),
    async () => {
      const found = agent && (await activeAgent(service.store.db, agent));
      if (!isModelKnown) return undefined;
      return found ? readyPersona(service, found, modelKey) : barePersona(service.settings, modelKey);
    },
    () => cwd && needsWorktree && worktreeBase(cwd, wish),
  ];
  const findings = (await Promise.all(checks.map(findingOf))).filter((finding) => finding !== undefined);
  const messages = new Set(findings.map(({ message }) => message));
  return findings[0] ? { code: findings[0].code, message: [...messages].join('\n') } : ignoredFields(request);
}

/** An agent's process ends with its turn anyway, so the two timers of `config` go unremarked. */
function ignoredFields({ provider, capabilityKeys, config }: JsonObject): Finding | undefined {
  const timers = ['keepAliveMs', 'sessionIdleCloseMs'];
  const overrides = Object.keys(isJsonObject(config) ? config : {}).filter((key) => !timers.includes(key));
  const names = [
    provider && 'provider',
    capabilityKeys && 'capabilityKeys',
    ...overrides.map((key) => `config.${key}`),
  ];
  const ignored = names.filter(Boolean).join(', ');
  const message = `These have no effect: ${ignored}. Set the model under \`models\` in config.yaml, and the rest on the Agent.`;
  return ignored ? { code: 'ignored_field', message, tolerable: true } : undefined;
}
