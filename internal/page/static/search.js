// Finds Rollouts by what someone on call has at hand: a name, a version, an image, a host or a URL.

import { hostsOf, idOf, phaseOf } from "./words.js";

// search keeps the Rollouts that fit every word of the query.
export function search(rollouts, query) {
  const words = query.toLowerCase().split(/\s+/).filter(Boolean).map((text) => ({ text, host: hostIn(text) }));
  if (words.length === 0) return rollouts;
  return rollouts.filter((r) => {
    const hosts = hostsOf(r);
    const revisions = r.revisions ?? [];
    const names = revisions.map((v) => [v.version, v.imageTag, v.group]);
    const all = [idOf(r), phaseOf(r)[0], hosts, names, r.problems?.map((p) => p.code)].flat(2).join(" ").toLowerCase();
    return words.every(({ text, host }) =>
      all.includes(text) ||
      (host && hosts.some((pattern) => covers(pattern, host, text))) ||
      revisions.some((v) => v.imageTag && text.endsWith(`:${v.imageTag.toLowerCase()}`)));
  });
}

// hostIn gives the host of a URL. With no scheme it must look like a domain, or "*" would cover every word.
function hostIn(word) {
  const [, scheme, host] = word.match(/^([a-z][a-z0-9+]*:\/\/)?(?:[^/@]*@)?([^/:?#]*)/);
  const name = host.replace(/\.$/, "");
  return scheme || /\.[a-z][a-z0-9-]*$/.test(name) ? name : "";
}

// A TCP port takes any host, so it is found by its number.
function covers(served, host, word) {
  if (served.startsWith("tcp://")) return word.endsWith(served.slice(served.lastIndexOf(":")));
  const pattern = served.replace(/^tls:\/\/(.*):\d+$/, "$1");
  return pattern.startsWith("*") ? host.endsWith(pattern.slice(1)) : host === pattern.replace(/:\d+$/, "");
}
