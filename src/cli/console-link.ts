import { callTool } from './service-client.js';

type Link = { url: string; access: string; expiresInSeconds: number };

export async function printConsoleLink(runUlid: string | undefined, { json }: { json?: boolean }): Promise<void> {
  const { url, access, expiresInSeconds } = await callTool<Link>('admin', { action: 'console_link', runUlid });
  console.log(json ? JSON.stringify({ url, access, expiresInSeconds }, null, 2) : url);
  if (!json) console.error(`This link signs in once, with ${access} access, within ${expiresInSeconds / 60} minutes.`);
}
