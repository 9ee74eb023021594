import { Hono } from 'hono';
import { etag } from 'hono/etag';
import { secureHeaders } from 'hono/secure-headers';
import { Refusal } from '../../service/refusal.js';
import type { Service } from '../../service/service.js';
import { limitBodyTo } from '../guards.js';
import { statusOf } from '../statuses.js';
import { assets, joinedText } from './assets.js';
import { changeRoutes } from './changes.js';
import { readRoutes } from './reads.js';
import { problem } from './replies.js';
import { requireSession, signInRoutes, signOutRoutes } from './sessions.js';
import type { ConsoleEnv } from './visit.js';

const maxFormBytes = 2 * 1024 * 1024;
const self = ["'self'"];

const headers = secureHeaders({
  contentSecurityPolicy: {
    defaultSrc: ["'none'"],
    scriptSrc: self,
    styleSrc: self,
    imgSrc: self,
    connectSrc: self,
    formAction: self,
    baseUri: self,
    frameAncestors: ["'none'"],
  },
  // Under `no-referrer` a browser sends its forms with the origin "null".
  referrerPolicy: 'same-origin',
  xFrameOptions: 'DENY',
  // That is for whoever ends TLS to decide.
  strictTransportSecurity: false,
});

export function consoleRoutes(service: Service) {
  const base = new URL(`${service.settings.publicUrl}/console/`).pathname;
  const app = new Hono<ConsoleEnv>();
  app.use(headers, (c, next) => {
    const { pathname, search } = new URL(c.req.url);
    c.set('visit', { base, here: pathname.replace(/^\/console\/?/, '') + search });
    c.header('Cache-Control', 'no-store');
    return next();
  });
  app.get('*', etag());
  app.post('*', limitBodyTo(maxFormBytes));
  for (const [name, { type, files }] of Object.entries(assets)) {
    app.get(`/assets/${name}`, async (c) => {
      const text = await joinedText(files);
      return c.body(text, 200, { 'Content-Type': `${type}; charset=utf-8`, 'Cache-Control': 'no-cache' });
    });
  }
  app.route('/', signInRoutes(service));
  app.use(requireSession(service));
  app.route('/', signOutRoutes(service));
  app.route('/', readRoutes(service));
  app.route('/', changeRoutes(service));
  app.all('*', (c) => problem(c, 'The console has no such page.', 404));
  app.onError((error, c) => {
    if (error instanceof Refusal) return problem(c, error.message, statusOf(error));
    service.log.error({ err: error }, 'A console request failed.');
    return problem(c, 'The service failed to answer. Its log has the cause.', 500);
  });
  return app;
}
