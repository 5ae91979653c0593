// The counts, the learning curve and the state of the pool.

import { byId, counted, element, isolated, meter, number, percent, setText, showMessage } from "./elements.js";

const PLOT = { left: 36, right: 294, top: 8, bottom: 92 };
const SETTLED_SHARE = 0.02;
let drawnClasses = "";

export function drawSidebar(state, actions) {
  byId("total").textContent = number(state.labelled);
  const skipped = state.skipped ? `, ${number(state.skipped)} skipped` : "";
  byId("total-of").textContent = (state.audit ? `of ${number(state.audit.rows)} answered` : "labelled") + skipped;
  drawClasses(state, actions);
  if (state.audit) {
    Object.assign(byId("audit-progress"), { hidden: false, max: state.audit.rows, value: state.labelled });
    return;
  }
  drawCurve(state);
  showMessage("open-doubted", state.doubted ? `Check ${counted(state.doubted, "doubted label")}` : "");
  showMessage("problems", state.pool.problems.join(" "));
  byId("pool").textContent = describePool(state.pool);
}

function drawClasses(state, { findMore, rename }) {
  const { classes, noLabelCount, focus, audit } = state;
  const names = classes.map(({ name }) => name);
  // Building the lists takes a while, and would take the keyboard's focus from their buttons.
  const content = JSON.stringify([names, noLabelCount > 0, focus]);
  if (content !== drawnClasses) {
    drawnClasses = content;
    const tally = () => [meter(0), element("span", { className: "number" })];
    const button = (title, name, action) => !audit &&
      element("button", { className: "quiet", ariaLabel: `${title}: ${name}`, onclick: () => action(name) }, title);
    const items = names.map((name) => element(
      "li",
      { className: focus?.kind === "class" && focus.value === name ? "active" : "" },
      isolated(name, "name"), button("Find more", name, findMore), button("Rename", name, rename), ...tally(),
    ));
    if (noLabelCount) items.push(element("li", {}, element("em", { className: "name" }, "None of these"), ...tally()));
    byId("classes").replaceChildren(...items);
    if (focus) drawFocus(names, focus);
  }
  const counts = [...classes.map(({ count }) => count), noLabelCount];
  const most = Math.max(1, ...counts);
  [...byId("classes").children].forEach((item, index) => {
    item.querySelector(".meter span").style.width = `${(100 * counts[index]) / most}%`;
    setText(item.lastChild, number(counts[index]));
  });
  const unused = classes.filter(({ count }) => !count).length;
  const title = classes.length ? counted(classes.length, "class", "classes") : "No classes yet";
  setText(byId("classes-title"), audit ? "Your answers" : title + (unused ? `, ${number(unused)} unused` : ""));
}

function drawFocus(names, { kind, value }) {
  byId("focus").replaceChildren(
    new Option("The most useful rows", "useful:"),
    ...(kind === "search" ? [new Option("The search's results", `search:${value}`)] : []),
    element("optgroup", { label: "The likeliest rows of" }, ...names.map((name) => new Option(name, `class:${name}`))),
  );
  byId("focus").value = `${kind}:${value}`;
}

function shape(tag, attributes, text = "") {
  const made = document.createElementNS(byId("curve").namespaceURI, tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.textContent = text;
  return made;
}

function drawCurve({ curve, recentLabels, changedShare, focus }) {
  const [rows, accuracy] = curve.at(-1) ?? [0, 0];
  const x = (count) => PLOT.left + ((PLOT.right - PLOT.left) * count) / rows;
  const y = (share) => PLOT.bottom - (PLOT.bottom - PLOT.top) * share;
  const shapes = [0, 0.5, 1].flatMap((share) => [
    shape("line", { x1: PLOT.left, x2: PLOT.right, y1: y(share), y2: y(share) }),
    shape("text", { x: PLOT.left - 4, y: y(share) + 3, "text-anchor": "end" }, percent(share)),
  ]);
  if (rows) {
    shapes.push(
      shape("polyline", { points: curve.map(([count, share]) => `${x(count)},${y(share)}`).join(" ") }),
      shape("circle", { cx: x(rows), cy: y(accuracy), r: 3 }),
      shape("text", { x: PLOT.right, y: 106, "text-anchor": "end" }, counted(rows, "predicted row")),
    );
  }
  byId("curve").replaceChildren(...shapes);
  byId("curve-note").textContent = rows
    ? `The model was right on ${percent(accuracy)} of the last ${Math.min(rows, recentLabels)}. The rows that it chooses ` +
      "are harder than average, so expect better on the corpus."
    : "The curve starts once the model has predicted ten rows that you then labelled.";
  const advice = changedShare < SETTLED_SHARE ? "It has settled, so this is a good time to stop." : `Stop when that stays under ${percent(SETTLED_SHARE)}.`;
  // The rows of a search or of one class change little, however much is left to learn.
  showMessage("stability", changedShare === null || focus.kind !== "useful" ? "" :
    `The last ${recentLabels} labels changed its answer for ${(100 * changedShare).toFixed(1)}% of the rows. ${advice}`);
}

function describePool({ rows, embedded, isLoading, isReading, isSampled }) {
  return [
    isSampled ? `A sample of ${counted(rows, "row")}; searches bring in more.` : `${counted(rows, "row")}.`,
    isReading && "Reading the corpus…",
    isLoading ? "Loading the encoder…" : embedded < rows && `${number(embedded)} are embedded, and the others are known by their words.`,
  ].filter(Boolean).join(" ");
}
