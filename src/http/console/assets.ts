import { readFile } from 'node:fs/promises';

const styleSheets = ['base.css', 'controls.css', 'blocks.css', 'tables.css', 'graph.css', 'phone.css'];

/** What each name under /console/assets serves. */
export const assets = {
  'console.css': { type: 'text/css', files: styleSheets },
  'console.js': { type: 'text/javascript', files: ['console.js'] },
  'icon.svg': { type: 'image/svg+xml', files: ['icon.svg'] },
};

export async function joinedText(files: string[]): Promise<string> {
  const texts = files.map((file) => readFile(new URL(`assets/${file}`, import.meta.url), 'utf8'));
  return (await Promise.all(texts)).join('');
}
