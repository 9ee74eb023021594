import type { Step } from '../../../interpreter/plan.js';
import { shownStatus } from '../../../interpreter/state.js';
import type { RunOverview } from '../../../service/console/run-overview.js';
import { elapsed } from '../../../service/durations.js';
import { type Drawing, drawingOf, type Figure, headerOf, node } from '../graph-layout.js';

const margin = 16;
/** SVG text neither wraps nor clips itself. These widths are in Latin letters. */
const room = { title: 23, caption: 31 };

/** Strokes within a circle of radius 9, so that no status is told by colour alone. */
const marks: Record<string, string> = {
  completed: 'M-4 0l3 3 5-6',
  failed: 'M-3-3l6 6m0-6l-6 6',
  blocked: 'M0-4v4m0 4v.1',
  waiting: 'M-2-3v6m4-6v6',
  running: 'M0-4.5a4.5 4.5 0 1 1-4.5 4.5',
  cancelled: 'M-4 0h8',
  skipped: 'M-1-3l3 3-3 3',
};

export function kindOf({ action }: Step): string {
  if (action.kind === 'effect') return action.effect.replace(/[A-Z]/g, (capital) => ` ${capital.toLowerCase()}`);
  if (action.kind === 'wait') return action.gate ? 'gate' : 'callback';
  if (action.kind === 'stop') return action.as;
  const names: Record<string, string> = { block: 'parallel', each: 'for each', value: 'set', child: 'child run' };
  return names[action.kind] ?? action.kind;
}

function fitted(text: string, letters: number): string {
  let fit = '';
  let left = letters;
  for (const character of text) {
    left -= character > '\u2e7f' ? 1.9 : /[A-Zmw@]/.test(character) ? 1.35 : /[ ijlt.,·]/.test(character) ? 0.6 : 1;
    if (left < 0) return `${fit}…`;
    fit += character;
  }
  return fit;
}

export function StepGraph({ overview }: { overview: RunOverview }) {
  const drawing = drawingOf(overview.revisionId, overview.plan);
  const [width, height] = [drawing.width + 2 * margin, drawing.height + 2 * margin];
  return (
    <div class={`graph ${width <= 560 ? 'fits-phone' : ''} ${width <= 800 ? 'fits-desktop' : ''}`} id="graph">
      <svg width={width} height={height} viewBox={`${-margin} ${-margin} ${width} ${height}`} aria-label="Steps">
        <marker id="arrow" viewBox="0 0 8 8" refX="7" refY="4" markerWidth="5" markerHeight="5" orient="auto">
          <path d="M0 0l8 4-8 4z" />
        </marker>
        <Contents drawing={drawing} overview={overview} />
      </svg>
    </div>
  );
}

function Contents({ drawing, overview }: { drawing: Drawing; overview: RunOverview }) {
  return (
    <>
      {drawing.arrows.map(({ path, loops }) => (
        <path class={loops ? 'arrow loop' : 'arrow'} d={path} />
      ))}
      {drawing.figures.map((figure) => (
        <FigureShape figure={figure} overview={overview} />
      ))}
    </>
  );
}

function FigureShape({ figure, overview }: { figure: Figure; overview: RunOverview }) {
  const { x, y, width, height, step, title, inside } = figure;
  return (
    <g transform={`translate(${x} ${y})`}>
      {inside && title && <rect class={step ? 'container' : 'arm'} width={width} height={height} rx="10" />}
      {step ? (
        <StepNode step={step} width={width} overview={overview} />
      ) : (
        <text class="caption" x="14" y="20">
          {title}
        </text>
      )}
      {inside && (
        <g transform={`translate(${(width - inside.width) / 2} ${headerOf(figure)})`}>
          <Contents drawing={inside} overview={overview} />
        </g>
      )}
    </g>
  );
}

function stateOf(step: Step, { progress, loops }: RunOverview): { status: string; caption: string } {
  const kind = kindOf(step);
  const own = progress.get(step.id);
  if (!own && progress.has(`${step.id}$bypassed`)) return { status: 'skipped', caption: `${kind} · switched off` };
  if (!own) return { status: 'pending', caption: kind };
  const status = shownStatus(own.status);
  const loop = loops.find(({ sourceStepKey }) => sourceStepKey === step.id);
  if (loop) return { status, caption: `loop · pass ${loop.currentPass} of ${loop.maxPasses}` };
  const counts = Object.entries(own.counts);
  if (counts.reduce((sum, [, count]) => sum + count, 0) > 1) {
    const tally = counts.map(([of, count]) => `${count.toLocaleString('en')} ${of === 'completed' ? 'done' : of}`);
    return { status, caption: tally.join(' · ') };
  }
  const round = own.attempt > 1 && `attempt ${own.attempt}`;
  const state = status === 'completed' ? !round && own.durationMs > 0 && elapsed(0, own.durationMs) : status;
  return { status, caption: [kind, state, round].filter(Boolean).join(' · ') };
}

function StepNode({ step, width, overview }: { step: Step; width: number; overview: RunOverview }) {
  const { status, caption } = stateOf(step, overview);
  const extra = (width - node.width) / 8;
  return (
    <a
      class={`step ${status}`}
      href={`runs/${overview.run.runUlid}?step=${encodeURIComponent(step.id)}`}
      aria-label={`${step.name}: ${status}`}
      aria-current={step.id === overview.picked?.step.id ? 'true' : undefined}
      data-in-place
    >
      <rect width={width} height={node.height} rx="10" />
      <circle cx="23" cy="26" r="9" />
      <path class="mark" transform="translate(23 26)" d={marks[status] ?? ''} />
      <text x="42" y="23">
        {fitted(step.name, room.title + extra)}
      </text>
      <text class="caption" x="42" y="39">
        {fitted(caption, room.caption + extra)}
      </text>
    </a>
  );
}
