// Shows the server's OpenAPI description.
import { byId, fetched, html } from "./elements.js";

const withCode = (text) => text.split("`").map((part, number) => (number % 2 ? html("code", {}, part) : part));

function table(title, rows) {
  const row = ([name, text]) => html("tr", {}, html("th", {}, html("code", {}, name)), html("td", {}, ...withCode(text)));
  return rows.length ? [html("h3", {}, title), html("table", {}, ...rows.map(row))] : [];
}

const fields = (schema) => Object.entries(schema?.properties ?? {}).map(([name, field]) => [name, field.description]);
const json = (part) => part?.content?.["application/json"]?.schema;

function operation(path, method, { summary, parameters = [], requestBody, responses }) {
  const statuses = Object.entries(responses).map(([status, { description }]) => [status, description]);
  return html(
    "section",
    { class: "card" },
    html("h2", {}, html("span", { class: "badge" }, method.toUpperCase()), " ", method === "get" ? html("a", { href: `.${path}` }, path) : path),
    html("p", {}, `${summary}. ${requestBody?.description ?? ""}`),
    ...table("Query", parameters.map(({ name, description }) => [name, description])),
    ...table("JSON fields", fields(json(requestBody))),
    ...table("Each prediction", fields(json(responses[200])?.properties?.predictions?.items)),
    ...table("Status", requestBody ? statuses : []),
  );
}

const [api, { model, sample, array_names: names }] = await Promise.all([fetched("openapi.json"), fetched("health")]);
const address = new URL("predict", location).href;
byId("model").textContent = model;
byId("takes").textContent = sample.csi
  ? `A sample is ${sample.complex ? "complex channels" : "magnitudes"} of shape (${sample.csi.join(", ")}): arrays, antennas, subcarriers.`
  : `A sample is the signal strengths of up to ${sample.rssi[0]} access points, in dBm.`;
byId("example").textContent = sample.rssi && names
  ? `curl ${address} --json '{"device": "phone", "rssi": {"ACCESS POINT": -60}}'`
  : `curl '${address}?device=robot' --data-binary @sample.npy`;
for (const [path, methods] of Object.entries(api.paths)) {
  for (const [method, details] of Object.entries(methods)) document.querySelector("main").append(operation(path, method, details));
}
