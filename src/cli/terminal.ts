/* Names, errors and output come from anywhere. Whatever is printed passes through here, and so stays text. */

// biome-ignore lint/suspicious/noControlCharactersInRegex: it matches the escape sequences that colour text
const colourCodes = /\u001b\[[\d;]{0,40}m/g;
/** Control characters other than line feed and tab, and those that reorder a line. */
const unsafe = /(?![\n\t])[\p{Cc}\u2028\u2029\u202a-\u202e\u2066-\u2069]/gu;

const escaped = (character: string) => `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`;

export function plain(text: string): string {
  return text.replace(colourCodes, '').replace(/\r\n?/g, '\n').replace(unsafe, escaped);
}

export function oneLine(text: string, maxChars = 200): string {
  const characters = [...plain(text).replace(/\s+/g, ' ').trim()];
  return characters.length > maxChars ? `${characters.slice(0, maxChars - 1).join('')}…` : characters.join('');
}

export function indented(text: string, spaces = 2): string {
  return plain(text.trimEnd()).replace(/^(?=.)/gm, ' '.repeat(spaces));
}

export function print(text: string): void {
  console.log(plain(text));
}

/** For people, beside the data on standard output. */
export function note(text: string): void {
  console.error(plain(text));
}

/** The escapes are JSON's own, so a reader gets the same value. */
export function printJson(value: unknown): void {
  console.log(JSON.stringify(value, null, 2).replace(unsafe, escaped));
}

export function counted(count: number, noun: string): string {
  return `${count} ${noun}${count === 1 ? '' : 's'}`;
}

/** As one word of a command that the reader may paste into a shell. */
export function shellWord(text: string): string {
  return /^[\w@./:-]+$/.test(text) ? text : `'${text.replaceAll("'", "'\\''")}'`;
}
