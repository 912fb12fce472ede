// Text from models, tools and users reaches the page through textContent alone.
"use strict";
const episodes = JSON.parse(document.getElementById("episodes").textContent);
const filters = ["stage", "domain", "outcome"].map((key) => document.getElementById(key));
const [list, panes, sideBySide] = ["list", "panes", "compare"].map((id) => document.getElementById(id));
const ROLES = new Set(["plan", "think", "reflection", "suggested_answer", "double_check", "answer", "observation"]);
const COMPARED = ["teacher", "sft", "rl"];

function element(name, className, text = "", ...children) {
  const made = document.createElement(name);
  made.className = className;
  made.textContent = text;
  made.append(...children);
  return made;
}

function block([tag, text, trained]) {
  const agent = ROLES.has(tag) ? tag : tag ? "tool" : "loose";
  const label = element("b", "", tag || "untagged", element("i", "", trained ? "" : "masked"));
  return element("div", `block ${agent} ${trained ? "trained" : "masked"}`, "", label, element("pre", "", text));
}

function pane(episode) {
  const notes = Object.entries(episode.notes).map(([name, value]) =>
    element("span", "chip", `${name}: ${typeof value === "number" ? +value.toFixed(3) : value}`));
  const title = element("h4", "", episode.stage, element("span", `chip ${episode.outcome}`, episode.outcome), ...notes);
  return element("div", "pane", "", title, ...episode.blocks.map(block));
}

function show() {
  const chosen = episodes[list.value];
  document.getElementById("question").textContent = chosen ? chosen.question : "No episode matches.";
  let shown = chosen ? [chosen] : [];
  if (chosen && sideBySide.checked) {
    const twins = COMPARED.map((stage) => episodes.find((e) => e.stage === stage && e.id === chosen.id));
    shown = [...new Set([...twins.filter(Boolean), chosen])];
  }
  panes.replaceChildren(...shown.map(pane));
}

function refill() {
  const passes = (episode) => filters.every(({ id, value }) => !value || episode[id] === value);
  list.replaceChildren(...episodes.flatMap((episode, place) => passes(episode)
    ? [new Option(`${episode.stage} · ${episode.outcome} · ${episode.question.slice(0, 140)}`, place)] : []));
  list.selectedIndex = 0;
  document.getElementById("matches").textContent = `${list.length} shown`;
  show();
}

for (const filter of filters) {
  filter.append(...[...new Set(episodes.map((episode) => episode[filter.id]))].map((value) => new Option(value, value)));
  filter.addEventListener("change", refill);
}
list.addEventListener("change", show);
sideBySide.addEventListener("change", show);
refill();
