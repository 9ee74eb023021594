import type { ScheduleSpec } from '@temporalio/client';
import type { Timing } from '../../store/schedules.js';
import { durationWithUnitMs } from '../durations.js';
import { Refusal } from '../refusal.js';

const shorthand = /^@(hourly|daily|weekly|monthly|yearly)$/;

export const invalidTiming = (message: string) => new Refusal('invalid_request', `Nothing was scheduled. ${message}`);

export function timingOf({ cron, every, timezone }: Partial<Record<'cron' | 'every' | 'timezone', string>>): Timing {
  if (cron !== undefined && every === undefined) return { cron: checkedCron(cron), timezone: checkedZone(timezone) };
  if (every === undefined || cron !== undefined) throw invalidTiming('Give exactly one of cron and every.');
  if (timezone !== undefined) throw invalidTiming('A time zone applies only to cron. Leave it out, or use cron.');
  const everyMs = durationWithUnitMs(every);
  if (everyMs && everyMs % 1000 === 0) return { every };
  throw invalidTiming(`every must be whole seconds or more, with a unit, such as 90s, 15m or 1d. It is "${every}".`);
}

/** Temporal also takes six fields, and reads the last as a year where other schedulers read the first as seconds. */
function checkedCron(text: string): string {
  const fields = text.trim().split(/\s+/);
  const cron = fields.join(' ');
  if (shorthand.test(cron) || (fields.length === 5 && !/[=#@]/.test(cron))) return cron;
  throw invalidTiming(
    `cron takes five fields (minute, hour, day, month, weekday), such as "0 9 * * 1-5". It is "${text}".`,
  );
}

function checkedZone(timeZone = 'UTC'): string {
  try {
    new Intl.DateTimeFormat('en', { timeZone });
    return timeZone;
  } catch {
    throw invalidTiming(`"${timeZone}" is not a time zone. Give a name such as Europe/Paris or UTC.`);
  }
}

/** An interval counts from `createdAt`. */
export function specOf(timing: Timing, createdAt: number): ScheduleSpec {
  if ('cron' in timing) return { cronExpressions: eitherDay(timing.cron), timezone: timing.timezone };
  const every = durationWithUnitMs(timing.every) ?? 0;
  return { intervals: [{ every, offset: (createdAt - (createdAt % 1000)) % every }] };
}

/** Given both a day and a weekday, cron fires on either. Temporal would wait for both, so it gets two expressions. */
function eitherDay(cron: string): string[] {
  const [minute, hour, day = '*', month, weekday = '*'] = cron.split(' ');
  if (day.startsWith('*') || weekday.startsWith('*')) return [cron];
  return [`${minute} ${hour} ${day} ${month} *`, `${minute} ${hour} * ${month} ${weekday}`];
}
