// The left-hand pane: the Rollouts that fit the search and the filter.

import { progressOf } from "./detail.js";
import { h } from "./dom.js";
import { bar } from "./traffic.js";
import { idOf, percent, phaseOf, rate, stuck, updating, versionOf } from "./words.js";

const troubled = (r) => phaseOf(r)[1] === "bad" || r.problems?.length > 0 || stuck(r);

export const filters = {
  All: () => true,
  Updating: updating,
  Attention: troubled,
};

// search keeps the Rollouts that hold every word of the query.
export function search(rollouts, query) {
  const words = query.toLowerCase().split(/\s+/).filter(Boolean);
  return words.length === 0 ? rollouts : rollouts.filter((r) => {
    const text = [idOf(r), phaseOf(r)[0], r.served?.map((p) => p.hosts), r.revisions?.map((v) => [v.version, v.hash]), r.problems?.map((p) => p.code)]
      .flat(3).join(" ").toLowerCase();
    return words.every((word) => text.includes(word));
  });
}

export function filterButtons(rollouts, current) {
  return Object.entries(filters).map(([name, keep]) =>
    h("button", { "data-key": name, "aria-pressed": String(name === current) }, `${name} (${rollouts.filter(keep).length.toLocaleString("en")})`));
}

// rows draws the list. It is one stop for the Tab key, and the arrow keys move within it.
export function rows(rollouts, counts, seconds, selected) {
  const stop = rollouts.find((r) => idOf(r) === selected) ?? rollouts[0];
  return rollouts.map((r) => {
    const id = idOf(r);
    const [phase, tone] = phaseOf(r);
    const versions = (...roles) => (r.revisions ?? []).filter((v) => roles.includes(v.role)).map(versionOf);
    const { requests, errors } = counts.get(id) ?? {};
    const worst = r.problems?.find((p) => p.severity === "error") ?? r.problems?.[0];
    return h("a.row", { "data-key": id, href: `#${encodeURI(id)}`, tabindex: r === stop ? 0 : -1, "aria-current": id === selected && "page" },
      h("span", null, h("b", null, r.name), " ", h("span.dim", null, r.namespace)),
      h(`span.dot.${tone}`, null, phase),
      h("span.dim", null,
        worst && h(worst.severity === "error" ? "span.bad" : "span.warn", null, `${worst.code} · `),
        worst?.severity !== "error" && stuck(r) && h("span.warn", null, "held · "),
        [[...versions("stable", "active"), ...versions("canary", "preview")].join(" → "), progressOf(r)].filter(Boolean).join(" · ")),
      h("span.dim", null, errors > 0 && h("span.bad", null, `${percent(errors / requests)} fail · `), requests > 0 && rate(requests / seconds)),
      bar(r.split));
  });
}
