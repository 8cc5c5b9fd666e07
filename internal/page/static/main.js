// Polls the admin API, and holds the little state that the page has.

import { history, minute, outcomeOf, recent, step } from "./counts.js";
import { missingView, overview, rolloutView } from "./detail.js";
import { h, patch } from "./dom.js";
import { isStale, say, sayRead } from "./freshness.js";
import { filterButtons, filtered, rows } from "./list.js";
import { search } from "./search.js";
import { count, idOf, lags } from "./words.js";

const $ = (id) => document.getElementById(id);
const tokenKey = "rollout-xds-token";

let report = null;
let counts = new Map(); // by Rollout, then by span of time, then by group
let charted = {}; // the selected Rollout's id and series
let filter = "All";
let lastCost = 0; // how long the last answer took, in milliseconds
let pollNow = () => {};

function selected() {
  try {
    return decodeURIComponent(location.hash.slice(1));
  } catch {
    return location.hash.slice(1);
  }
}

class Unauthorized extends Error {}

async function get(path, query) {
  const token = sessionStorage.getItem(tokenKey);
  // A header holds bytes, so a token outside ASCII goes as its UTF-8.
  const bytes = token && String.fromCharCode(...new TextEncoder().encode(token));
  const headers = bytes ? { Authorization: `Bearer ${bytes}` } : {};
  const signal = AbortSignal.timeout(15_000);
  const response = await fetch(`v1/${path}?${new URLSearchParams(query)}`, { headers, signal });
  if (response.status === 401) throw new Unauthorized();
  if (!response.ok) {
    const body = await response.json().catch(() => null);
    throw new Error(body?.error ?? `HTTP status ${response.status}`);
  }
  return response.json();
}

const inSync = ({ replicas }) => replicas.some((r) => r.ready);

async function load() {
  const id = selected();
  const [latest, recently, lastMinute, chart] = await Promise.all([
    get("rollouts"),
    get("traffic", { window: `${recent}s` }),
    get("traffic", { window: `${minute}s` }),
    /^[^/]+\/./.test(id) && get("traffic", { rollout: id, window: `${history}s`, step: `${step}s` }),
  ]);
  // A server that has just started knows no Rollout yet. Its Problems may say why.
  if (!inSync(latest) && report?.rollouts.length) {
    report = { ...latest, rollouts: report.rollouts };
    return;
  }
  report = latest;
  charted = { id, series: chart.revisions };
  counts = new Map(report.rollouts.map((r) => [idOf(r), { recent: new Map(), minute: new Map() }]));
  for (const [span, traffic] of Object.entries({ recent: recently, minute: lastMinute })) {
    for (const series of traffic.revisions) {
      counts.get(idOf(series))?.[span].set(series.group, outcomeOf(series.counts[0]));
    }
  }
}

// absent keeps a server that is not in sync from seeming to deny that a Rollout exists.
const absent = (text) => (inSync(report) ? text : "Not known until the server is in sync.");

function detail(id, rollout) {
  if (rollout) return rolloutView(rollout, counts.get(id), charted.id === id ? charted.series : undefined);
  if (id === "" || id === "overview") return overview(report);
  return missingView(id, absent("No Rollout of this name is served."));
}

function draw() {
  if (!report) return;
  const id = selected();
  const found = search(report.rollouts, $("search").value);
  const shown = filtered(found, counts, filter);
  patch($("filters"), filterButtons(found, counts, filter));
  patch($("list"), shown.length ? rows(shown, counts, id)
    : h("p.dim", null, report.rollouts.length ? "No Rollout matches." : absent("No Rollout is served yet.")));

  const rollout = report.rollouts.find((r) => idOf(r) === id);
  patch($("detail"), detail(id, rollout));
  $("app").classList.toggle("open", id !== "");
  document.title = rollout ? `${id} · rollout-xds` : "rollout-xds";

  const lagging = report.proxies.filter(lags).length;
  const tone = report.problems.some((p) => p.severity === "error") ? ".bad" : report.problems.length ? ".warn" : "";
  patch($("summary"),
    (inSync(report) || report.rollouts.length > 0) && h("span", null, count(report.rollouts.length, "Rollout")),
    h("span", null, count(report.proxies.length, "proxy", "proxies"),
      lagging > 0 && h("span.warn", null, `, ${lagging} behind`)),
    h(`span${tone}`, null, count(report.problems.length, "Problem")));
}

// loadOrWarn speaks up long before the request times out. It allows for a server that is always slow, as one is that
// waits for a silent peer.
async function loadOrWarn() {
  const began = performance.now();
  const warn = () => isStale() || say("No answer", "bad", "The admin API does not answer. Still waiting.");
  const timer = setTimeout(warn, Math.min(Math.max(2000, 2 * lastCost), 5000));
  try {
    await load();
  } finally {
    clearTimeout(timer);
    lastCost = performance.now() - began;
  }
}

async function refresh() {
  try {
    await loadOrWarn();
  } catch (error) {
    if (error instanceof Unauthorized) return askForToken();
    return say("Offline", "bad", `Cannot read the admin API (${error.message}). Trying again.`);
  }
  const first = $("app").hidden;
  $("app").hidden = false;
  if (inSync(report)) sayRead(report.replicas);
  else say("Not in sync", "bad", "The server is starting, or is cut off from the source of objects.");
  draw();
  if (first) $("list").querySelector("[aria-current]")?.scrollIntoView({ block: "center" });
}

// askForToken ends when one has been entered.
function askForToken() {
  $("refused").hidden = sessionStorage.getItem(tokenKey) === null;
  sessionStorage.removeItem(tokenKey);
  say("Locked", "dim");
  $("app").hidden = true;
  $("login").hidden = false;
  $("token").focus();
  return new Promise((resolve) => {
    $("login").onsubmit = (event) => {
      event.preventDefault();
      sessionStorage.setItem(tokenKey, $("token").value.trim());
      $("login").reset();
      $("login").hidden = true;
      resolve(refresh());
    };
  });
}

async function poll() {
  for (;;) {
    const woken = new Promise((resolve) => { pollNow = resolve; });
    const began = performance.now();
    if (!document.hidden) await refresh().catch(reportError);
    // The more an answer costs, the less often it is asked for.
    const pause = Math.min(Math.max(1000, 8 * (performance.now() - began)), 5000);
    await Promise.race([woken, new Promise((resolve) => setTimeout(resolve, pause))]);
  }
}

addEventListener("hashchange", () => {
  draw();
  $("detail").scrollTop = 0;
  // On a narrow screen the list has just given way to the detail.
  if (!$("list").offsetParent) $("detail").focus();
  pollNow();
});
document.addEventListener("visibilitychange", () => pollNow());
$("search").addEventListener("input", draw);
$("filters").addEventListener("click", (event) => {
  filter = event.target.dataset.key ?? filter;
  draw();
});
addEventListener("keydown", (event) => {
  const { key, target } = event;
  const inSearch = target === $("search");
  const row = target.closest?.(".row");
  const first = $("list").querySelector(".row");
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  if (key === "/" && !target.matches?.("input")) {
    $("search").focus();
    $("search").select();
  } else if (key === "ArrowDown" && (inSearch || row)) (row ? row.nextElementSibling : first)?.focus();
  else if (key === "ArrowUp" && row) (row.previousElementSibling ?? $("search")).focus();
  else if (key === "Enter" && inSearch) first?.click();
  else return;
  event.preventDefault();
});

poll();
