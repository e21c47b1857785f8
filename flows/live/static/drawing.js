// Draws a floor and the devices on it. All that is drawn is in pixels, so lines and text keep their size at any zoom.
import { svg } from "./elements.js";

const MARGIN = { left: 40, right: 8, top: 8, bottom: 24 };
const PADDING = 0.07;
const GRID_PIXELS = 80;
const TRAIL_SHADES = 6;
const LONGEST_NAME = 24;
export const COLOURS = 8;

const shortened = (name) => ([...name].length > LONGEST_NAME ? `${[...name].slice(0, LONGEST_NAME - 1).join("")}…` : name);

// From metres to pixels. The axes turn so that a plan stays upright, even if its y runs downward.
export function projection({ width, height }, site, plan, { zoom, shift }) {
  const [left, bottom, right, top] = plan?.edges ?? site.extent.flat();
  const corners = [...site.extent, [left, bottom], [right, top]];
  const [low, high] = [Math.min, Math.max].map((pick) => [0, 1].map((axis) => pick(...corners.map((c) => c[axis]))));
  const size = [width - MARGIN.left - MARGIN.right, height - MARGIN.top - MARGIN.bottom];
  const span = [0, 1].map((axis) => Math.max(high[axis] - low[axis], 0.01));
  const scale = zoom * (1 - 2 * PADDING) * Math.min(size[0] / span[0], size[1] / span[1]);
  const gain = [right < left ? -scale : scale, top < bottom ? scale : -scale];
  const start = [MARGIN.left, MARGIN.top];
  const middle = [0, 1].map((axis) => start[axis] + size[axis] / 2 + shift[axis] * zoom);
  const centre = [0, 1].map((axis) => (low[axis] + high[axis]) / 2);
  const pixel = (metres, axis) => middle[axis] + gain[axis] * (metres - centre[axis]);
  const metres = (at, axis) => centre[axis] + (at - middle[axis]) / gain[axis];
  return { scale, start, size, pixel, metres, point: ([x, y]) => [pixel(x, 0), pixel(y, 1)] };
}

function box(view, [left, bottom, right, top]) {
  const [[x0, y0], [x1, y1]] = [view.point([left, bottom]), view.point([right, top])];
  return { x: Math.min(x0, x1), y: Math.min(y0, y1), width: Math.abs(x1 - x0), height: Math.abs(y1 - y0) };
}

const frame = ({ start, size }) => ({ x: start[0], y: start[1], width: size[0], height: size[1] });

// A group that is cut off at the axes.
function framed(view, ...children) {
  return svg("svg", { ...frame(view), viewBox: [...view.start, ...view.size].join(" ") }, ...children);
}

function grid(view) {
  const wanted = GRID_PIXELS / view.scale, power = 10 ** Math.floor(Math.log10(wanted));
  const step = power * [1, 2, 5, 10].find((factor) => factor * power >= 0.7 * wanted);
  const decimals = Math.max(0, -Math.floor(Math.log10(step) + 1e-9));
  const { x, y, width, height } = frame(view), parts = [];
  for (const axis of [0, 1]) {
    const ends = [view.start[axis], view.start[axis] + view.size[axis]].map((at) => view.metres(at, axis));
    for (let count = Math.ceil(Math.min(...ends) / step); count * step <= Math.max(...ends); count++) {
      const at = view.pixel(count * step, axis), label = (count * step).toFixed(decimals);
      // Map coordinates have more digits than the margin holds, unless they stand on end.
      const turned = label.length > 5 ? { transform: `rotate(-90 ${x - 8} ${at})`, "text-anchor": "middle" } : {};
      parts.push(
        svg("path", { class: "grid", d: axis ? `M${x},${at}h${width}` : `M${at},${y}v${height}` }),
        axis
          ? svg("text", { class: "tick", x: x - 8, y: at + 4, "text-anchor": "end", ...turned }, label)
          : svg("text", { class: "tick", x: at, y: y + height + 16, "text-anchor": "middle" }, label),
      );
    }
  }
  return parts;
}

export function floorDrawing(view, site, plan, zone, zones) {
  const layers = site.layers.filter((layer) => !site.stacked || zone === null || layer.zone === zone);
  const count = layers.reduce((sum, layer) => sum + layer.places.length, 0);
  const width = Math.min(Math.max(0.16 * Math.sqrt((view.size[0] * view.size[1]) / count), 3), 7);
  const places = layers.map((layer) => {
    const tint = layer.zone === null || site.stacked ? "" : `tinted colour${zones.indexOf(layer.zone) % COLOURS}`;
    const d = layer.places.map((place) => `M${view.point(place).map((at) => at.toFixed(1))}h0`).join("");
    const faint = zone !== null && layer.zone !== zone ? "faint" : "";
    return svg("path", { class: `places ${tint} ${faint}`, d, "stroke-width": width });
  });
  const names = layers.filter((layer) => layer.zone !== null && !site.stacked).map((layer) => {
    const middle = [0, 1].map((axis) => layer.places.reduce((sum, place) => sum + place[axis], 0) / layer.places.length);
    const [x, y] = view.point(middle);
    return svg("text", { class: "zone-name", x, y: y - 9, "text-anchor": "middle" }, shortened(layer.zone));
  });
  const image = plan && svg("image", { href: plan.address, preserveAspectRatio: "none", ...box(view, plan.edges) });
  const paper = plan && svg("rect", { class: "paper", ...box(view, plan.edges) });
  const extent = !layers.length && svg("rect", { class: "extent", ...box(view, site.extent.flat()) });
  return [svg("rect", { class: "ground", rx: 6, ...frame(view) }), ...grid(view), framed(view, paper, image, extent, ...places, ...names)];
}

// Since the device came to this environment and, if zones are floors, to this floor.
function trailHere({ trail, latest }, site) {
  const isElsewhere = ([, , environment, zone]) =>
    environment !== (latest.environment ?? "") || (site.stacked && zone !== latest.zone);
  return [...trail.slice(trail.findLastIndex(isElsewhere) + 1), [latest.x, latest.y]];
}

function deviceDrawing(view, site, device) {
  const { latest } = device, [cx, cy] = view.point([latest.x, latest.y]);
  const points = trailHere(device, site).map((point) => view.point(point).map((at) => at.toFixed(1)));
  const length = Math.ceil(points.length / TRAIL_SHADES);
  const trail = Array.from({ length: TRAIL_SHADES }, (_, age) => {
    const end = Math.max(points.length - age * length, 0);
    const part = points.slice(Math.max(end - length - 1, 0), end);
    return svg("polyline", { class: "trail", points: part.join(" "), opacity: 0.9 * (1 - age / TRAIL_SHADES) });
  });
  const isRight = cx > view.start[0] + 0.7 * view.size[0];
  const name = { class: "name", x: cx + (isRight ? -12 : 12), y: cy - 11, "text-anchor": isRight ? "end" : "start" };
  return svg(
    "g",
    { class: `device colour${device.colour} ${device.isSilent ? "silent" : ""} ${latest.reliable ? "" : "unreliable"}` },
    svg("circle", { class: "radius", cx, cy, r: Math.min((latest.radius ?? 0) * view.scale, 1e5) }),
    ...trail,
    svg("circle", { class: "dot", cx, cy, r: 7 }),
    latest.label && svg("path", { class: "cross", d: `M${view.point(latest.label)}m-5,0h10m-5,-5v10` }),
    !device.isSilent && svg("text", name, shortened(device.title)),
  );
}

export const devicesDrawing = (view, site, devices) =>
  framed(view, ...devices.map((device) => deviceDrawing(view, site, device)));
