/** A shorter piece of a secret would match ordinary text. */
const SHORTEST_PIECE_CHARS = 8;

/** What encoders leave as it is, besides letters, digits and `-_.`. */
const UNESCAPED_IN_URLS = ['', '~', '*', '~/', "~!*'()", '~!*()', "~!*'();/?:@&=+$,#"];

function urlForms(secret: string): string[] {
  const percent = (character: string) => Buffer.from(character).toString('hex').toUpperCase().replace(/../g, '%$&');
  const byRule = UNESCAPED_IN_URLS.map((kept) =>
    secret.replace(/[^\w.-]/gu, (character) => (kept.includes(character) ? character : percent(character))),
  );
  const url = Object.assign(new URL('http://host'), { pathname: `/${secret}`, search: `?${secret}`, password: secret });
  // A path is normalised, which can leave next to nothing of the secret.
  const byUrlPart = [url.pathname.slice(1), url.search.slice(1), url.password].filter(
    (form) => form.length >= secret.length,
  );
  return [...byRule, ...byUrlPart]
    .flatMap((form) => [form, form.replaceAll('%20', '+')])
    .flatMap((form) => [form, form.replace(/%[0-9A-F]{2}/g, (code) => code.toLowerCase())]);
}

function jsonForms(secret: string): string[] {
  const quoted = (text: string) => JSON.stringify(text).slice(1, -1);
  const unicode = (character: string) => `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`;
  return [quoted(secret)]
    .flatMap((form) => [form, form.replaceAll('/', '\\/')])
    .flatMap((form) => [form, form.replace(/[\u007f-\uffff]/g, unicode), form.replace(/[<>&]/g, unicode)])
    .flatMap((form) => [form, quoted(form)]);
}

/** Inside longer text, as in Basic credentials, a secret starts at any of three offsets in a base64 block. */
function base64Forms(secret: string): string[] {
  const bytes = Buffer.from(secret);
  const embedded = [0, 1, 2].map((offset) =>
    Buffer.concat([Buffer.alloc(offset), bytes])
      .toString('base64')
      .slice(Math.ceil((offset * 4) / 3), Math.floor(((offset + bytes.length) * 4) / 3)),
  );
  const whole = bytes.toString('base64');
  const wrapped = [/.{64}(?=.)/g, /.{76}(?=.)/g].map((line) => embedded[0]?.replace(line, '$&\n') ?? '');
  return [whole, ...[...embedded, ...wrapped].filter((form) => form.length >= SHORTEST_PIECE_CHARS)].flatMap((form) => [
    form,
    form.replaceAll('+', '-').replaceAll('/', '_'),
  ]);
}

/** A webhook's URL is a secret as a whole, but a server echoes only its path. */
function urlPieces(secret: string): string[] {
  if (!URL.canParse(secret)) return [];
  const { host, pathname, search, password } = new URL(secret);
  if (host === '') return [];
  const places = [pathname, search.slice(1)].filter((piece) => piece.length >= 2 * SHORTEST_PIECE_CHARS);
  return password.length >= SHORTEST_PIECE_CHARS ? [...places, password] : places;
}

/** The spellings in which a secret is likely to come back. Its lines count too, since logs are redacted by line. */
export function formsOf(secret: string): string[] {
  const lines = secret
    .split(/[\r\n]/)
    .map((line) => line.trim())
    .filter((line) => line.length >= SHORTEST_PIECE_CHARS);
  const encoded = [...new Set([secret, secret.trim()])].flatMap((text) => [
    text,
    ...jsonForms(text),
    ...urlForms(text),
    ...base64Forms(text),
  ]);
  return [...encoded, ...lines, ...urlPieces(secret)].filter((form) => form !== '');
}
