// A run's steps, each in the column after those that it needs.

import { badge, element } from "./dom.js";

/** @typedef {import("./api.js").Step} Step */

const [WIDTH, HEIGHT, ACROSS, DOWN] = [190, 62, 240, 76];
const SVG = "http://www.w3.org/2000/svg";

/** @param {Step} step */
export const titleOf = (step) => (step.item ? `${groupOf(step)}: ${step.item}` : step.id);
/** @param {Step} step */
const groupOf = (step) => step.id.replace(/\.\d+$/, "");

/**
 * @param {Step[]} steps
 * @param {(step: Step) => void} choose
 */
export function graph(steps, choose) {
  const groups = Map.groupBy(steps, groupOf);
  /** @type {Map<string, number>} */
  const columns = new Map();
  /** @type {(group: string) => number} */
  const columnOf = (group) => {
    const needs = groups.get(group)?.[0]?.needs ?? [];
    if (!columns.has(group)) columns.set(group, Math.max(-1, ...needs.map(columnOf)) + 1);
    return columns.get(group) ?? 0;
  };
  /** @type {number[]} */
  const heights = [];
  const places = new Map(
    steps.map((step) => {
      const column = columnOf(groupOf(step));
      const row = heights[column] ?? 0;
      heights[column] = row + 1;
      return [step, { x: column * ACROSS, y: row * DOWN }];
    }),
  );

  const edges = document.createElementNS(SVG, "svg");
  const canvas = element("div", { className: "canvas" }, edges);
  Object.assign(canvas.style, {
    width: `${heights.length * ACROSS - ACROSS + WIDTH}px`,
    height: `${Math.max(...heights) * DOWN}px`,
  });
  for (const [step, to] of places) {
    for (const from of (step.needs ?? [])
      .flatMap((need) => groups.get(need) ?? [])
      .flatMap((need) => places.get(need) ?? [])) {
      const [x, y, middle] = [from.x + WIDTH, from.y + HEIGHT / 2, to.x - (ACROSS - WIDTH) / 2];
      const edge = edges.appendChild(document.createElementNS(SVG, "path"));
      edge.setAttribute("d", `M${x} ${y} C${middle} ${y} ${middle} ${to.y + HEIGHT / 2} ${to.x} ${to.y + HEIGHT / 2}`);
    }
    const detail = [step.launcher, step.seconds !== undefined && `${step.seconds.toFixed(1)} s`]
      .filter(Boolean)
      .join(" · ");
    const node = element(
      "button",
      { id: `step-${step.id}`, className: `step ${step.status}`, onclick: () => choose(step) },
      element("strong", {}, titleOf(step)),
      element("span", {}, badge(step.status), element("small", {}, detail)),
    );
    Object.assign(node.style, { left: `${to.x}px`, top: `${to.y}px`, width: `${WIDTH}px`, height: `${HEIGHT}px` });
    canvas.append(node);
  }
  return element("div", { className: "graph" }, canvas);
}
