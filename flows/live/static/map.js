// Asks the server for the devices, and keeps the page in step with them.
import { COLOURS, devicesDrawing, floorDrawing, projection } from "./drawing.js";
import { byId, fetched, html, svg } from "./elements.js";

const POLL_MS = 80, RETRY_MS = 1000;
const SILENT_SECONDS = 10;
const MOST_ZOOM = 200;

let floor = null, devices = new Map(), change = 0, arrivals = 0, drawn = "";
// The view keeps to the `followed` device, until the user picks an environment or a zone.
let followed = null, isPinned = false, siteName = null, zone = null;
let camera = { zoom: 1, shift: [0, 0] };
const floorLayer = svg("g"), deviceLayer = svg("g");
byId("map").append(floorLayer, deviceLayer);

const length = (metres) => (metres < 1 ? `${(100 * metres).toFixed(metres < 0.1 ? 1 : 0)} cm` : `${metres.toFixed(1)} m`);
const ago = (seconds) => (seconds < 90 ? `${Math.round(seconds)} s ago` : `${Math.round(seconds / 60)} min ago`);

function setText(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

function take(state) {
  const known = devices;
  devices = new Map();
  for (const news of state.devices) {
    const device = known.get(news.name) ?? { colour: arrivals++ % COLOURS, trail: [] };
    Object.assign(device, news, { trail: [...device.trail, ...(news.trail ?? [])].slice(-state.trail_points) });
    const title = /^\d*$/.test(news.name) ? `Device ${news.name}`.trim() : news.name;
    Object.assign(device, { title, isSilent: news.silent_seconds > SILENT_SECONDS });
    if (device.latest) devices.set(news.name, device);
  }
  for (const [name, device] of known) if (!devices.has(name)) device.row?.remove();
  change = state.change;
  byId("notices").replaceChildren(...state.notices.map((notice) => html("li", {}, notice)));
}

function choices(nav, names, chosen, choose) {
  nav.hidden = names.length < 2;
  nav.replaceChildren(...names.map((name) => {
    const button = html("button", { "aria-pressed": name === chosen }, name ?? "All zones");
    button.onclick = () => {
      isPinned = true;
      choose(name);
      render();
    };
    return button;
  }));
}

function keepToDevice() {
  const all = [...devices.values()];
  const device = devices.get(followed) ?? all.find((each) => !each.isSilent && isInView(each)) ?? all.at(-1);
  if (isPinned || !device) return;
  siteName = device.latest.environment ?? "";
  zone = currentSite().stacked ? device.latest.zone : null;
}

const currentSite = () => floor.sites.find((site) => site.name === siteName) ?? floor.sites[0];

function isInView({ latest }) {
  const site = currentSite();
  return (latest.environment ?? "") === site.name && (!site.stacked || zone === null || latest.zone === zone);
}

function renderMap() {
  keepToDevice();
  const site = currentSite(), { width, height } = byId("map").getBoundingClientRect();
  const plans = floor.plans.map((plan, number) => ({ ...plan, address: `plans/${number}` }));
  const plan = [zone ?? undefined, site.name, null].map((name) => plans.find((each) => each.name === name)).find(Boolean);
  const view = projection({ width, height }, site, plan, camera);
  const key = JSON.stringify([floor.load_id, site.name, zone, width, height, camera]);
  if (key !== drawn) {
    drawn = key;
    floorLayer.replaceChildren(...floorDrawing(view, site, plan, zone, floor.zones));
    choices(byId("sites"), floor.sites.map((each) => each.name), site.name, (name) => ([siteName, zone] = [name, null]));
    const zones = site.layers.map((layer) => layer.zone);
    choices(byId("zones"), zones.length > 1 ? [null, ...zones] : [], zone, (name) => (zone = name));
  }
  const shown = [...devices.values()].filter((device) => "x" in device.latest && isInView(device));
  deviceLayer.replaceChildren(devicesDrawing(view, site, shown));
  byId("labelled").hidden = !shown.some((device) => device.latest.label);
}

// A model of zones alone has no floor to draw.
function renderTiles() {
  byId("tiles").replaceChildren(...floor.zones.map((name) => {
    const here = [...devices.values()].filter((device) => device.latest.zone === name && !device.isSilent);
    const chips = here.map((device) => html("p", { class: `colour${device.colour}` }, html("i", { class: "key dot" }), device.title));
    return html("div", { class: here.length ? "occupied" : "" }, html("h3", {}, name), ...chips);
  }));
}

function newRow({ name, title, colour }) {
  const heading = html("b", {}, html("i", { class: "key dot" }), title);
  const button = html("button", { class: `colour${colour}` }, heading, html("span"), html("span", { class: "muted" }));
  button.onclick = () => {
    [followed, isPinned] = [followed === name && !isPinned ? null : name, false];
    render();
  };
  return byId("devices").appendChild(html("li", {}, button));
}

// Rows are kept and changed in place, since a click on one that is replaced meanwhile would be lost.
function renderRow(device) {
  const { latest } = device, row = (device.row ??= newRow(device)), button = row.firstChild;
  const position = ["x", "y", "z"].filter((axis) => axis in latest).map((axis) => latest[axis].toFixed(2));
  const zoneText = latest.zone && `${latest.zone} (${Math.round(100 * latest.zone_probability)}%)`;
  const remarks = [latest.environment, zoneText, !latest.reliable && "unreliable", device.isSilent && ago(device.silent_seconds)];
  setText(button.children[1], position.length ? `${position.join(", ")} m  ± ${length(latest.radius)}` : "");
  setText(button.children[2], remarks.filter(Boolean).join(" · "));
  button.setAttribute("aria-pressed", followed === device.name && !isPinned);
  row.classList.toggle("silent", device.isSilent);
}

function render() {
  if (!floor) return;
  const hasFloor = floor.sites.length > 0;
  byId("stage").hidden = byId("legend").hidden = !hasFloor;
  byId("tiles").hidden = hasFloor;
  byId("none").hidden = devices.size > 0;
  (hasFloor ? renderMap : renderTiles)();
  devices.forEach(renderRow);
}

function setStatus(text, kind) {
  setText(byId("status"), text);
  byId("status").className = `status ${kind}`;
}

async function poll() {
  let state;
  try {
    state = await fetched(`devices?since=${change}`);
    // Another model, or a server that has started again and counts its changes anew.
    if (state.load_id !== floor?.load_id) {
      [floor, state] = await Promise.all([fetched("floor"), fetched("devices")]);
      for (const device of devices.values()) device.trail = [];
    }
  } catch {
    setStatus("No connection", "lost");
    return setTimeout(poll, RETRY_MS);
  }
  setTimeout(poll, POLL_MS);
  setText(byId("model"), floor.model);
  byId("simulated").hidden = !floor.simulated;
  take(state);
  const isLive = [...devices.values()].some((device) => !device.isSilent);
  setStatus(isLive ? "Live" : "Waiting", isLive ? "live" : "");
  render();
}

function move(zoom, shift = camera.shift) {
  zoom = Math.min(Math.max(zoom, 1), MOST_ZOOM);
  camera = { zoom, shift: zoom > 1 ? shift : [0, 0] };
  byId("map").classList.toggle("zoomed", zoom > 1);
  render();
}

byId("closer").onclick = () => move(camera.zoom * 1.5);
byId("further").onclick = () => move(camera.zoom / 1.5);
byId("whole").onclick = () => move(1);
byId("map").onpointerdown = (event) => byId("map").setPointerCapture(event.pointerId);
byId("map").onpointermove = ({ buttons, movementX, movementY }) => {
  const { zoom, shift } = camera;
  if (buttons && zoom > 1) move(zoom, [shift[0] + movementX / zoom, shift[1] + movementY / zoom]);
};
new ResizeObserver(render).observe(byId("stage"));
poll();
