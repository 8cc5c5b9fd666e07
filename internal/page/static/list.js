// The left-hand pane: the Rollouts that fit the search and the filter.

import { needsAttention, stuck, troublesOf } from "./attention.js";
import { audiences, measure, recent, total } from "./counts.js";
import { h } from "./dom.js";
import { verdictLine } from "./guard.js";
import { progressOf } from "./steps.js";
import { bar } from "./traffic.js";
import { clip, idOf, number, onlyForwarded, percent, phaseOf, rate, updating, versionOf } from "./words.js";

// A filter takes a Rollout and its counts.
const filters = {
  All: () => true,
  Updating: updating,
  Attention: needsAttention,
};

export const filtered = (rollouts, counts, name) => rollouts.filter((r) => filters[name](r, counts.get(idOf(r))));

export function filterButtons(rollouts, counts, current) {
  return Object.keys(filters).map((name) =>
    h("button", { "data-key": name, "aria-pressed": String(name === current) },
      `${name} (${number(filtered(rollouts, counts, name).length)})`));
}

// rows draws the list. It is one stop for the Tab key, and the arrow keys move within it.
export function rows(rollouts, counts, selected) {
  const stop = rollouts.find((r) => idOf(r) === selected) ?? rollouts[0];
  return rollouts.map((r) => {
    const id = idOf(r);
    const [phase, tone] = phaseOf(r);
    const attributes = {
      "data-key": id,
      href: `#${encodeURI(id)}`,
      tabindex: r === stop ? 0 : -1,
      "aria-current": id === selected && "page",
    };
    return h("a.row", attributes,
      h("span", null, h("b", null, r.name), " ", h("span.dim", null, r.namespace)),
      h(`span.dot.${tone}`, null, phase),
      standing(r),
      figures(measure(r, counts.get(id)?.recent)),
      bar(r, r.split),
      r.verdict && !onlyForwarded(r) && verdictLine(r),
      troubleLines(r, counts.get(id)));
  });
}

function standing(r) {
  const versions = (...roles) => (r.revisions ?? []).filter((v) => roles.includes(v.role)).map(versionOf);
  const update = [...versions("stable", "active"), ...versions("canary", "preview")].map((v) => clip(v, 15));
  const worst = r.problems?.find((p) => p.severity === "error") ?? r.problems?.[0];
  return h("span.dim", null,
    worst && h(worst.severity === "error" ? "span.bad" : "span.warn", null, `${worst.code} · `),
    worst?.severity !== "error" && stuck(r) && h("span.warn", null, "held · "),
    [update.join(" → "), progressOf(r)].filter(Boolean).join(" · "));
}

// figures counts as failed only what users surely met.
function figures(revisions) {
  const { tries } = total(revisions.filter((v) => !v.audience.apart));
  const { failed } = total(revisions.filter((v) => v.audience === audiences.users));
  return h("span.dim", null,
    failed > 0 && h("span.bad", null, `${percent(failed / tries)} fail · `),
    tries > 0 && rate(tries / recent));
}

function troubleLines(r, counts) {
  return troublesOf(r, counts).map(({ text, tone }) => h(`p.${tone}`, null, text));
}
