import { type Browser, type BrowserContextOptions, chromium, type Page } from 'playwright-core';
import { afterAll, beforeAll, expect, onTestFinished } from 'vitest';
import which from 'which';

const quiet = ['--disable-gpu', '--disable-quic', '--disable-background-networking', '--disable-component-update'];

async function chromiumPath(): Promise<string> {
  const names = ['chromium', 'chromium-browser', 'google-chrome'];
  const found = await Promise.all(names.map((name) => which(name, { nothrow: true })));
  const path = process.env.HOLDFAST_TEST_BROWSER ?? found.find(Boolean);
  if (!path) throw new Error('These tests need Chromium: put `chromium` on PATH, or set HOLDFAST_TEST_BROWSER.');
  return path;
}

/** One Chromium for a file. Each page has cookies of its own, and fails its test on a script error or a CSP violation. */
export function useBrowser(): (options?: BrowserContextOptions) => Promise<Page> {
  let browser: Browser;
  beforeAll(async () => {
    browser = await chromium.launch({ executablePath: await chromiumPath(), args: quiet });
  });
  afterAll(() => browser?.close());

  return async (options) => {
    const context = await browser.newContext(options);
    context.setDefaultTimeout(45_000);
    const page = await context.newPage();
    const faults: string[] = [];
    page.on('pageerror', (error) => faults.push(error.message));
    page.on('console', (message) => {
      if (/Content.Security.Policy/i.test(message.text())) faults.push(message.text());
    });
    onTestFinished(async () => {
      await context.close();
      expect(faults).toEqual([]);
    });
    return page;
  };
}
