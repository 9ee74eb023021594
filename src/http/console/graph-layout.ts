import * as dagre from '@dagrejs/dagre';
import { LRUCache } from 'lru-cache';
import { authoredId, innerSteps, loopOf, type Plan, type Step } from '../../interpreter/plan.js';

/* Lengths are in pixels. A container is laid out from the inside, and is then one box among its siblings. */

export const node = { width: 224, height: 52 };
const gap = { x: 20, y: 28 };
const padding = 14;
const loopLane = 30;
/** Dagre's time grows faster than the graph, and it runs on the thread that answers calls. */
const maxDagreCost = 400;
const maxPerRow = 4;

type Point = { x: number; y: number };
type Size = { width: number; height: number };
type Box = Point & Size;

/** A step, or with no `step` an arm of a branch or the `finally` list. */
export type Figure = Box & { step?: Step; title: string; inside?: Drawing };
export type Drawing = Size & { figures: Figure[]; arrows: { path: string; loops?: boolean }[] };

type Edge = { from: number; to: number };

const drawings = new LRUCache<string, Drawing>({ max: 50 });

export function drawingOf(revisionId: string, plan: Plan): Drawing {
  const drawing = drawings.get(revisionId) ?? planDrawing(plan);
  drawings.set(revisionId, drawing);
  return drawing;
}

function planDrawing(plan: Plan): Drawing {
  const body = blockDrawing(plan.body);
  if (!plan.finally) return body;
  const parts = [{ ...body, x: 0, y: 0, title: '', inside: body }, framed('Finally', blockDrawing(plan.finally))];
  return inRows(parts, [{ from: 0, to: 1 }]);
}

function framed(title: string, inside: Drawing | undefined, step?: Step): Figure {
  if (!inside?.figures.length) return { x: 0, y: 0, ...node, title, step };
  const width = Math.max(node.width, inside.width + 2 * padding);
  return { x: 0, y: 0, width, height: headerOf({ title, step }) + inside.height + padding, title, step, inside };
}

/** The room above a container's contents. */
export function headerOf({ title, step }: Pick<Figure, 'title' | 'step'>): number {
  if (step) return node.height + padding;
  return title ? 30 : 0;
}

function figureOf(step: Step): Figure {
  const { action } = step;
  if (step.hidden) {
    // A compiler's wrapper stands for the step that the author wrote.
    const within = (outer: Step): Step[] => innerSteps(outer).flatMap((inner) => [inner, ...within(inner)]);
    const authored = within(step).find(({ id }) => id === authoredId(step.id));
    return authored ? figureOf(authored) : framed(step.name, undefined, step);
  }
  if (action.kind === 'block') return framed(step.name, blockDrawing(step), step);
  if (action.kind === 'each' || action.kind === 'repeat') return framed(step.name, blockDrawing(action.body), step);
  if (action.kind !== 'branch') return framed(step.name, undefined, step);
  const arms = action.arms.map(({ when, body }, index) =>
    framed(when.length > 0 ? `Case ${index + 1}` : 'Otherwise', blockDrawing(body)),
  );
  return framed(step.name, inRows(arms, []), step);
}

function blockDrawing({ action }: Step): Drawing {
  if (action.kind !== 'block') return inRows([], []);
  const { steps } = action;
  const indexOf = new Map(steps.map(({ id }, index) => [id, index]));
  const needs = steps.flatMap((step, to) => (step.needs ?? []).map((id) => ({ from: indexOf.get(id) ?? to, to })));
  const isList = needs.length === 0 && action.maxConcurrent === 1;
  const edges = isList ? steps.slice(1).map((_, from) => ({ from, to: from + 1 })) : needs;
  const figures = steps.map(figureOf);
  const ranks = ranksOf(figures.length, edges);
  const cost = edges.reduce((sum, { from, to }) => sum + (ranks[to] ?? 0) - (ranks[from] ?? 0), figures.length);
  const drawing =
    isList || edges.length === 0 || cost > maxDagreCost ? inRows(figures, edges) : byDagre(figures, edges);

  const loops = steps.flatMap((step, index) => {
    const loop = loopOf(step);
    if (!loop) return [];
    const [source, target] = [figures[index], figures[indexOf.get(loop.target) ?? index]];
    return source && target ? { path: loopPath(source, target, drawing.width + loopLane - 4), loops: true } : [];
  });
  const width = drawing.width + (loops.length > 0 ? loopLane : 0);
  return { ...drawing, width, arrows: [...drawing.arrows, ...loops] };
}

/** Steps come in dependency order, and edges in the order of the steps that they lead to. */
function ranksOf(count: number, edges: Edge[]): number[] {
  const ranks = new Array<number>(count).fill(0);
  for (const { from, to } of edges) ranks[to] = Math.max(ranks[to] ?? 0, (ranks[from] ?? 0) + 1);
  return ranks;
}

function byDagre(figures: Figure[], edges: Edge[]): Drawing {
  const graph = new dagre.Graph();
  graph.setGraph({ nodesep: gap.x, ranksep: gap.y + 8, edgesep: 12 });
  for (const [index, { width, height }] of figures.entries()) graph.setNode(`${index}`, { width, height });
  for (const { from, to } of edges) graph.setEdge(`${from}`, `${to}`, {});
  dagre.layout(graph);
  for (const [index, figure] of figures.entries()) {
    const centre: Point = graph.node(`${index}`);
    Object.assign(figure, { x: centre.x - figure.width / 2, y: centre.y - figure.height / 2 });
  }
  const arrows = edges.map((edge) => {
    const points: Point[] = graph.edge(`${edge.from}`, `${edge.to}`).points;
    return arrow(figures, edge, points.length > 3 ? points.slice(1, -1) : []);
  });
  const { width, height }: Size = graph.graph();
  return { width, height, figures, arrows };
}

/** In linear time: a row for each rank, and for each figure only an arrow from the rank before it. */
function inRows(figures: Figure[], edges: Edge[]): Drawing {
  const ranks = ranksOf(figures.length, edges);
  const byRank: Figure[][] = [];
  for (const [index, figure] of figures.entries()) {
    const rank = ranks[index] ?? 0;
    byRank[rank] ??= [];
    byRank[rank].push(figure);
  }
  const rows = byRank.flatMap((rank) =>
    Array.from({ length: Math.ceil(rank.length / maxPerRow) }, (_, row) =>
      rank.slice(row * maxPerRow, (row + 1) * maxPerRow),
    ),
  );
  const widthOf = (row: Figure[]) => row.reduce((sum, { width }) => sum + width + gap.x, -gap.x);
  const width = Math.max(0, ...rows.map(widthOf));
  let y = 0;
  for (const row of rows) {
    let x = (width - widthOf(row)) / 2;
    for (const figure of row) {
      Object.assign(figure, { x, y });
      x += figure.width + gap.x;
    }
    y += Math.max(...row.map(({ height }) => height)) + gap.y;
  }
  const nearest = edges.filter(({ from, to }) => ranks[to] === (ranks[from] ?? 0) + 1);
  const arrows = [...new Map(nearest.map((edge) => [edge.to, edge])).values()].map((edge) => arrow(figures, edge, []));
  return { width, height: Math.max(0, y - gap.y), figures, arrows };
}

function arrow(figures: Figure[], { from, to }: Edge, through: Point[]) {
  const [source, target] = [figures[from], figures[to]];
  if (!source || !target) return { path: '' };
  let last = { x: source.x + source.width / 2, y: source.y + source.height };
  let path = `M${last.x} ${last.y}`;
  for (const next of [...through, { x: target.x + target.width / 2, y: target.y - 7 }]) {
    const middle = (last.y + next.y) / 2;
    path += `C${last.x} ${middle} ${next.x} ${middle} ${next.x} ${next.y}`;
    last = next;
  }
  return { path: `${path}v6` };
}

function loopPath(source: Box, target: Box, lane: number): string {
  const [start, end] = [source.y + node.height / 2 + 10, target.y + node.height / 2 - 10];
  return `M${source.x + source.width} ${start}H${lane - 8}q8 0 8 -8V${end + 8}q0 -8 -8 -8H${target.x + target.width + 1}`;
}
