import { raw } from 'hono/html';
import type { Child } from 'hono/jsx';
import type { ContentfulStatusCode } from 'hono/utils/http-status';
import { Frame } from './pages/frame.js';
import { type ConsoleContext, VisitContext } from './visit.js';

export function page(c: ConsoleContext, content: Child, status: ContentfulStatusCode = 200) {
  return c.html(
    <VisitContext.Provider value={c.var.visit}>
      {raw('<!doctype html>')}
      {content}
    </VisitContext.Provider>,
    status,
  );
}

/** The page's script sends forms itself and asks for JSON, so that a refusal leaves what was typed in place. */
const wantsJson = (c: ConsoleContext) => c.req.header('accept') === 'application/json';

export function goTo(c: ConsoleContext, where: string, notice?: string) {
  const location = c.var.visit.base + where;
  return wantsJson(c) ? c.json({ location, notice }) : c.redirect(location, 303);
}

export function problem(c: ConsoleContext, message: string, status: ContentfulStatusCode) {
  if (wantsJson(c)) return c.json({ problem: message }, status);
  const title = status === 404 ? 'Not found' : 'That did not work';
  return page(
    c,
    <Frame title={title}>
      <section class="card narrow">
        <h1>{title}</h1>
        <p role="alert">{message}</p>
        <a href="runs">See the runs</a>
      </section>
    </Frame>,
    status,
  );
}
