// The right-hand pane: one Rollout, or the overview.

import { troublesOf } from "./attention.js";
import { card, h, pill, some } from "./dom.js";
import { guardCard, guardNote } from "./guard.js";
import { stepsCard } from "./steps.js";
import { trafficCard } from "./traffic.js";
import { conditionsOf, count, heldBy, idOf, lags, onlyForwarded, phaseOf, proxyStateOf } from "./words.js";

const back = () => h("a.back", { href: "#", "data-key": "back" }, "← Rollouts");
const dim = (text) => h("p.dim", null, text);
const andMore = (n) => dim(`and ${n} more`);
const joined = (list, word) => list.flatMap((item, i) => (i ? [word(), item] : [item]));

export function rolloutView(rollout, counts, series) {
  const served = rollout.served ?? [];
  const place = ({ hosts, gateway }) => {
    const rest = hosts?.length > 3 ? ` and ${hosts.length - 3} more` : "";
    return `${(hosts ?? []).slice(0, 3).join(", ")}${rest} on gateway ${gateway}`;
  };
  const places = served.length ? served.map(place) : ["served nowhere"];
  // The guard and the routes of steps act on requests alone.
  const http = !onlyForwarded(rollout);
  return h("article", { "data-key": idOf(rollout) },
    back(),
    h("div", { "data-key": "title" },
      h("div.title", null,
        h("h1", null, h("span.dim", null, `${rollout.namespace} / `), rollout.name),
        pill(phaseOf(rollout))),
      dim([rollout.strategy === "blueGreen" ? "Blue-green" : "Canary", ...places].join(" · ")),
      // A pause's message only repeats the phase.
      rollout.message && rollout.phase !== "Paused" && dim(`Argo: ${rollout.message}`),
      rollout.policies && dim(`Policies: ${rollout.policies.join(", ")} (each on one rule or more)`),
      rollout.backends?.map((policy) => dim(`Backend: ${policy}`)),
      rollout.notes?.map(dim),
      troublesOf(rollout, counts).map(({ text, tone }) => h(`p.trouble.${tone}`, null, text))),
    http && rollout.verdict && guardCard(rollout),
    rollout.problems?.length > 0 &&
      card("problems", "Problems", null, some(rollout.problems, 50, (p) => problem(p), andMore)),
    heldBy(rollout).length > 0 && hold(rollout),
    rollout.steps?.length > 0 && stepsCard(rollout),
    trafficCard(rollout, series),
    h("div.pair", { "data-key": "pair" }, http && routes(rollout), proxies(rollout)),
    http && !rollout.verdict && guardNote(rollout));
}

function hold(rollout) {
  return card("hold", "Waiting", rollout.hold.what,
    heldBy(rollout).map((reason) => h("p.warn", null, h("b", null, "Held: "), reason.text)));
}

function routes({ managedRoutes = [] }) {
  const condition = ({ subject, verb, value }) =>
    [h("code", null, subject), ` ${verb} `, value !== null && h("code", null, value === "" ? '""' : value)];
  const match = (m, i) => {
    const conditions = conditionsOf(m).map(condition);
    return h("p", null, i > 0 && h("span.dim", null, "or "),
      conditions.length ? joined(conditions, () => h("span.dim", null, " and ")) : "every request");
  };
  return card("routes", "Header and mirror routes", null,
    managedRoutes.length === 0 && dim("None at this step."),
    managedRoutes.map((route) => h("div.item", { "data-key": route.name },
      h("div.heading", null,
        h("span", null, h("b", null, route.name),
          route.kind === "mirror" ? ` copies ${route.percent ?? 0}% to the canary` : " sends to the canary"),
        pill(route.live ? ["Live", "good"] : ["Waiting for a ready pod", "warn"])),
      route.matches?.map(match))));
}

function proxies({ proxies: connected, behind = [], behindCount = 0, behindConnected = 0, minProxies }) {
  const current = connected - behindConnected;
  return card("proxies", "Proxies", null,
    h(current < Math.max(connected, minProxies) ? "p.dot.warn" : "p.dot.good", null,
      connected
        ? `${current} of ${count(connected, "proxy has", "proxies have")} this state`
        : "No proxy is connected"),
    some(behind, 20, proxy, andMore, behindCount));
}

function proxy(p) {
  const more = p.behind - (p.pending?.length ?? 0);
  return h("div.item", { "data-key": `${p.gateway} ${p.id}` },
    h("div.heading", null,
      h("span", null, h("b", null, p.id), " ",
        h("span.dim", null, [p.gateway, p.address, p.protocol].filter(Boolean).join(" · "))),
      pill(proxyStateOf(p))),
    p.unserved && h("p", null, p.unserved),
    p.rejected?.map((r) => h("p", null, h("code", null, r.resource), ` ${r.reason}`)),
    !p.rejected?.length && p.pending?.length > 0 &&
      dim(`Waiting for ${p.pending.join(", ")}${more > 0 ? ` and ${more} more` : ""}`));
}

// problem links to its object if that is one of known.
function problem(p, known) {
  const name = p.object && `${p.object.kind} ${p.object.namespace ? idOf(p.object) : p.object.name}`;
  const linked = p.object?.kind === "Rollout" && known?.has(idOf(p.object));
  return h("div.item", null,
    h("p", null, pill([p.severity, p.severity === "error" ? "bad" : "warn"]), " ", h("b", null, p.code), " ",
      name && (linked ? h("a", { href: `#${encodeURI(idOf(p.object))}` }, name) : name), " ",
      p.field && h("code", null, p.field), " ",
      p.file && h("span.dim", null, p.line ? `${p.file}:${p.line}` : p.file)),
    h("p", null, p.cause),
    p.fix && dim(`Fix: ${p.fix}`));
}

export function overview(report) {
  const known = new Set(report.rollouts.map(idOf));
  const worstFirst = (list, isBad) => [...list.filter(isBad), ...list.filter((item) => !isBad(item))];
  const replica = (r) => h("div.item", null,
    h("div.heading", null, h("b", null, r.address),
      pill(r.error ? ["No answer", "bad"] : r.ready ? ["Ready", "good"] : ["Not in sync", "bad"])),
    r.error && dim(r.error));
  return h("article", { "data-key": "overview" },
    back(),
    h("h1", null, "Overview"),
    card("problems", "Problems", count(report.problems.length, "Problem"),
      report.problems.length === 0 && dim("None."),
      some(worstFirst(report.problems, (p) => p.severity === "error"), 100, (p) => problem(p, known), andMore)),
    card("proxies", "Proxies", count(report.proxies.length, "proxy", "proxies"),
      report.proxies.length === 0 && dim("None is connected. rollout-xds bootstrap prints an Envoy's config."),
      some(worstFirst(report.proxies, lags), 100, proxy, andMore)),
    card("replicas", "Replicas", null, report.replicas.map(replica)));
}

export function missingView(id, text) {
  return h("article", { "data-key": "missing" }, back(), h("h1", null, id), dim(text));
}
