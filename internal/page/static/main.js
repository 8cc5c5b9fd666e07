// Polls the admin API, and holds the little state that the page has.

import { missingView, overview, rolloutView } from "./detail.js";
import { h, patch } from "./dom.js";
import { filterButtons, filters, rows, search } from "./list.js";
import { history, recent, step } from "./traffic.js";
import { count, idOf, lags } from "./words.js";

const $ = (id) => document.getElementById(id);
const tokenKey = "rollout-xds-token";

let report = null;
let counts = new Map(); // each Rollout's recent requests and errors
let charted = {}; // the selected Rollout's id and series
let filter = "All";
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
  const headers = token ? { Authorization: `Bearer ${String.fromCharCode(...new TextEncoder().encode(token))}` } : {};
  const response = await fetch(`v1/${path}?${new URLSearchParams(query)}`, { headers, signal: AbortSignal.timeout(15_000) });
  if (response.status === 401) throw new Unauthorized();
  if (!response.ok) throw new Error((await response.json().catch(() => null))?.error ?? `HTTP status ${response.status}`);
  return response.json();
}

async function load() {
  const id = selected();
  const [latest, traffic, chart] = await Promise.all([
    get("rollouts"),
    get("traffic", { window: `${recent}s` }),
    /^[^/]+\/./.test(id) && get("traffic", { rollout: id, window: `${history}s`, step: `${step}s` }),
  ]);
  report = latest;
  charted = { id, series: chart.revisions };
  counts = new Map();
  for (const series of traffic.revisions) {
    const { requests = 0, errors = 0 } = counts.get(idOf(series)) ?? {};
    counts.set(idOf(series), { requests: requests + series.counts[0].requests, errors: errors + series.counts[0].errors });
  }
}

function draw() {
  if (!report) return;
  const id = selected();
  const found = search(report.rollouts, $("search").value);
  const shown = found.filter(filters[filter]);
  patch($("filters"), filterButtons(found, filter));
  patch($("list"), shown.length ? rows(shown, counts, recent, id)
    : h("p.dim", null, report.rollouts.length ? "No Rollout matches." : "No Rollout is served yet."));

  const rollout = report.rollouts.find((r) => idOf(r) === id);
  if (rollout) patch($("detail"), rolloutView(rollout, charted.id === id ? charted.series : undefined));
  else patch($("detail"), id === "" || id === "overview" ? overview(report) : missingView(id));
  $("app").classList.toggle("open", id !== "");
  document.title = rollout ? `${id} · rollout-xds` : "rollout-xds";

  const lagging = report.proxies.filter(lags).length;
  const tone = report.problems.some((p) => p.severity === "error") ? ".bad" : report.problems.length ? ".warn" : "";
  patch($("summary"),
    h("span", null, count(report.rollouts.length, "Rollout")),
    h("span", null, count(report.proxies.length, "proxy", "proxies"), lagging > 0 && h("span.warn", null, `, ${lagging} behind`)),
    h(`span${tone}`, null, count(report.problems.length, "Problem")));
}

function say(word, tone, warning = "") {
  $("live").className = tone;
  patch($("live"), word);
  patch($("banner"), warning);
  $("banner").hidden = !warning;
}

async function refresh() {
  try {
    await load();
  } catch (error) {
    if (error instanceof Unauthorized) return askForToken();
    $("app").classList.add("stale");
    return say("Offline", "bad", `Cannot read the admin API (${error.message}). Trying again.`);
  }
  const first = $("app").hidden;
  $("app").hidden = false;
  $("app").classList.remove("stale");
  const faults = report.replicas.filter((r) => !r.ready).map((r) =>
    r.error ? `Replica ${r.address} does not answer (${r.error}), so its proxies and their requests are missing here.`
      : `Replica ${r.address} is not in sync with the source of objects.`);
  say(faults.length ? "Partial" : "Live", faults.length ? "warn" : "good", faults.join(" "));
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
