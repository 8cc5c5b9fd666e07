// Says whether the data on the page is current, and dims it while it is not.

import { patch } from "./dom.js";
import { age } from "./words.js";

const $ = (id) => document.getElementById(id);

// readAt is by the wall clock, which runs on while a laptop sleeps.
let readAt = null;
let stale = false;

export function say(word, tone, warning = "") {
  stale = tone === "bad";
  $("live").className = tone;
  patch($("live"), word);
  patch($("warning"), warning);
  $("banner").hidden = !warning;
  document.body.classList.toggle("stale", stale);
  showAge();
}

// sayRead is for an answer from a replica that is in sync.
export function sayRead(replicas) {
  readAt = Date.now();
  const faults = replicas.filter((r) => !r.ready).map((r) => (r.error
    ? `Replica ${r.address} does not answer (${r.error}), so its proxies and their requests are missing here.`
    : `Replica ${r.address} is not in sync with the source of objects.`));
  if (faults.length) say("Partial", "warn", faults.join(" "));
  else say("Live", "good");
}

export const isStale = () => stale;

// The age is outside the alert, or a screen reader would repeat that each second.
function showAge() {
  patch($("age"), stale && readAt !== null && `The data below is ${age((Date.now() - readAt) / 1000)} old.`);
}

setInterval(showAge, 1000);
