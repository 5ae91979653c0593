// Shows one row at a time, and turns keys into answers. It moves on only once the server has saved one.

import { openAnswers, openClass, openFinish, rowButton } from "./dialogs.js";
import { byId, counted, element, isolated, labelsAsText, number, showMessage } from "./elements.js";
import { Picker } from "./picker.js";
import { request, RequestError } from "./requests.js";
import { drawSidebar } from "./sidebar.js";

const LONG_TEXT = 400;
const POLL_MS = 1000;
const POLL_WHILE_WAITING_MS = 100;
const CONFLICT = 409;

const picker = new Picker(choose);
/** What can be undone, the latest last. It belongs to this tab, and outlives a reload. */
const history = JSON.parse(sessionStorage.getItem(location.pathname) ?? "[]");
let state = null;
let row = null;
let isBusy = false;
let isStopped = false;
let actionCount = 0;

// Drawing

function showState(newState) {
  const classesChanged = JSON.stringify(state?.classes.map(({ name }) => name)) !== JSON.stringify(newState.classes.map(({ name }) => name));
  state = picker.state = newState;
  document.body.classList.toggle("audit", Boolean(state.audit));
  document.body.classList.toggle("multi", state.multiLabel);
  byId("file").textContent = state.file;
  byId("save").hidden = !state.multiLabel;
  byId("none").hidden = !state.noLabel;
  byId("none").lastChild.hidden = !picker.isShortcut("0");
  byId("undo").disabled = !history.length;
  drawSidebar(state, { findMore, rename });
  if (row && classesChanged) picker.refilter();
}

function show(answer) {
  const isSameRow = row && row.key === answer.row?.key;
  row = null;
  showState(answer.state);
  row = answer.row;
  byId("row").dataset.key = row?.key ?? "";
  byId("text").hidden = byId("answer").hidden = !row;
  byId("empty").hidden = Boolean(row);
  byId("row-id").textContent = row?.id ?? "";
  byId("reason").replaceChildren(...(row ? reason() : []));
  byId("reason").classList.toggle("attention", Boolean(row?.labels));
  byId("upcoming").hidden = !row?.upcoming?.length;
  byId("upcoming-rows").replaceChildren(...(row?.upcoming ?? []).map((one) => rowButton(one, openRow)));
  if (!row) return showEmpty();
  if (!isSameRow) showText();
  picker.show(state, row);
  if (document.activeElement === document.body) focusAnswer();
}

function reason() {
  const now = row.labels ? ["You answered ", isolated(labelsAsText(row.labels)), ". "] : [];
  if (state.audit) return [...now, isolated(state.audit.question)];
  if (row.objection) return [...now, "The model ", isolated(row.objection), ". Keep your label or change it."];
  if (row.labels) return [...now, "Keep that or change it."];
  if (state.focus.kind === "useful") return [row.probabilities ? "Chosen to teach the model most" : "Chosen for variety"];
  return [state.focus.kind === "class" ? "Likely to be " : "Found for ", isolated(state.focus.value)];
}

function showText() {
  const words = state.focus?.kind === "search" ? state.focus.value.match(/[\p{L}\p{N}\p{M}]{4,}|^[\p{L}\p{N}\p{M}]+$/gu) : null;
  const pieces = words ? row.text.split(new RegExp(`(${words.join("|")})`, "iu")) : [row.text];
  const text = byId("text");
  text.replaceChildren(...pieces.map((piece, index) => (index % 2 ? element("mark", {}, piece) : piece)));
  if (row.isCut) text.append(element("p", { className: "note" }, `This is the start of ${number(row.characters)} characters.`));
  text.classList.toggle("long", row.text.length > LONG_TEXT);
  text.scrollTop = 0;
}

function showEmpty() {
  const isWaiting = state.isRanking || state.pool?.isReading || (state.pool?.isLoading && state.focus.kind !== "useful");
  byId("empty-text").textContent = isWaiting ? "Looking for rows…" :
    state.focus && state.focus.kind !== "useful" ? "No more rows were found. Press Esc for the most useful rows." :
    `Every row is answered${state.skipped ? `, apart from ${counted(state.skipped, "skipped row")}` : ""}. Press ! to finish, or ← to undo.`;
  byId("unskip").hidden = isWaiting || !state.skipped;
}

function showSaving(text, kind = "") {
  Object.assign(byId("saved"), { textContent: text, className: kind });
}

function focusAnswer() {
  if (!document.querySelector("dialog[open]")) byId("filter").focus({ preventScroll: true });
}

// Actions

/** Runs one action at a time, since a key that is pressed meanwhile would answer a row that nobody has seen. */
async function act(action, { saves = false } = {}) {
  if (isBusy || isStopped) return;
  isBusy = true;
  actionCount += 1;
  if (saves) showSaving("Saving…", "pending");
  try {
    await action();
    showMessage("error", "");
    if (saves) showSaving("Saved");
  } catch (error) {
    if (!(error instanceof RequestError)) throw error;
    showMessage("error", error.message && (saves ? `That was not saved. ${error.message}` : error.message));
    if (saves) showSaving("Not saved", "failed");
    if (error.status === CONFLICT) await request("row", {}).then(show, () => {});
  } finally {
    isBusy = false;
    focusAnswer();
  }
}

function remember(step) {
  if (step) history.push(step);
  sessionStorage.setItem(location.pathname, JSON.stringify(history));
}

function forgetLast() {
  history.pop();
  remember();
}

async function send(labels) {
  const { key, labels: previous } = row;
  // Letters that are typed from now on are for the next row.
  byId("filter").value = "";
  const answer = await request("label", { key, labels, previous }).catch((error) => {
    picker.refilter();
    throw error;
  });
  remember({ key, labels, previous });
  byId("last").replaceChildren("Last: ", isolated(labelsAsText(labels)));
  show(answer);
}

const save = (labels) => row && labels && act(() => send(labels), { saves: true });

function choose(option) {
  if (!option) return;
  if (!option.isNew) return state.multiLabel ? picker.toggle(option.name) : save([option.name]);
  act(async () => {
    const added = await request("add-class", { name: option.name });
    showState(added.state);
    if (!state.multiLabel) return send([added.name]);
    picker.ticked.delete(added.name);
    picker.toggle(added.name);
  }, { saves: !state.multiLabel });
}

const skip = () => row && act(async () => {
  const { key, labels } = row;
  const answer = await request("skip", { key });
  if (!labels) remember({ key, isSkip: true });
  byId("last").textContent = "Last: skipped";
  show(answer);
}, { saves: true });

const undo = () => history.length && act(async () => {
  const { key, labels, previous, isSkip } = history.at(-1);
  const undoing = isSkip ? request("unskip", { key }) : request("label", { key, labels: previous, previous: labels, stay: true });
  const answer = await undoing.catch((error) => {
    if (error.status === CONFLICT) forgetLast();
    throw error;
  });
  forgetLast();
  byId("last").textContent = "Undone";
  show(answer);
}, { saves: true });

const openRow = (key) => act(async () => show(await request("row", { key })));

const setFocus = (kind, value = "") => act(async () => {
  if (kind !== "search") byId("search").value = "";
  byId("filter").value = "";
  const answer = await request("focus", { kind, value });
  row = null;
  show(answer);
});

const findMore = (name) => setFocus("class", name);

function rename(old) {
  openClass(state, old, (answer) => {
    for (const step of history) {
      for (const side of ["labels", "previous"]) step[side] &&= step[side].map((name) => (name === old ? answer.name : name));
    }
    remember();
    if (row) openRow(row.key);
    else showState(answer.state);
  });
}

async function stop() {
  await request("stop", {});
  isStopped = true;
  byId("finish-dialog").close();
  showSaving("Stopped", "pending");
  byId("alerts").replaceChildren();
  document.querySelector("nav").hidden = true;
  document.querySelector("main").replaceChildren(element("section", { className: "card" },
    element("p", {}, "The session has ended, and every answer is saved. Next:"), element("pre", {}, state.command)));
}

// Keys and buttons

const existingClass = () => picker.highlighted && !picker.highlighted.isNew && !picker.highlighted.isNone && picker.highlighted.name;
const goldOnly = (action) => () => !state.audit && action();
const scrollText = (pages) => byId("text").scrollBy(0, 0.85 * pages * byId("text").clientHeight);
const addClass = () => openClass(state, null, (answer) => showState(answer.state));

function enter(event) {
  if (event.shiftKey && picker.typed && !state.audit) choose({ name: picker.typed, isNew: true });
  else if (state.multiLabel && !picker.typed) picker.ticked.size && save([...picker.ticked]);
  else choose(picker.highlighted);
}

function escape() {
  if (picker.typed) picker.clear();
  else if (row?.labels) openRow(null);
  else if (state.focus && state.focus.kind !== "useful") setFocus("useful");
}

const KEYS = {
  Enter: (event) => row && enter(event),
  Escape: escape,
  ArrowDown: () => row && picker.move(1),
  ArrowUp: () => row && picker.move(-1),
  PageDown: () => scrollText(1),
  PageUp: () => scrollText(-1),
  F2: goldOnly(() => existingClass() && rename(existingClass())),
  "*": goldOnly(() => existingClass() && findMore(existingClass())),
};
const KEYS_WITH_NOTHING_TYPED = {
  ArrowRight: skip,
  ArrowLeft: undo,
  " ": () => state.multiLabel && row && choose(picker.highlighted),
  0: () => save(state.noLabel),
  "/": goldOnly(() => byId("search").select()),
  "+": goldOnly(addClass),
  "#": () => openAnswers(false, openRow),
  "!": () => openFinish(state, stop),
  "?": () => byId("help-dialog").showModal(),
};
const REPEATING_KEYS = ["ArrowDown", "ArrowUp", "PageDown", "PageUp"];

function actionFor({ key, ctrlKey, metaKey, altKey }) {
  const isEmpty = !byId("filter").value;
  // Ctrl with Alt is how Windows reports AltGr, which some keyboards need for the shortcuts' characters.
  if (metaKey || ctrlKey !== altKey) return isEmpty && !altKey && key === "z" ? undo : null;
  if (key.length === 1 && !picker.isShortcut(key)) return null;
  if (isEmpty && /^[1-9]$/.test(key)) return () => row && choose(picker.options.find((option) => option.key === Number(key)));
  return KEYS[key] ?? (isEmpty ? KEYS_WITH_NOTHING_TYPED[key] : null);
}

document.addEventListener("keydown", (event) => {
  const { target, key } = event;
  if (!state || isStopped || event.isComposing || event.defaultPrevented || target.closest("dialog[open]")) return;
  if (target.closest("#search-form")) {
    if (key === "Escape") focusAnswer();
    return;
  }
  if (target.closest("button") && (key === "Enter" || key === " ")) return;
  const action = actionFor(event);
  if (action) {
    event.preventDefault();
    // A key that is held down must not answer row after row.
    if (!event.repeat || REPEATING_KEYS.includes(key)) action(event);
  } else if (key.length === 1 && !event.ctrlKey && !event.metaKey) focusAnswer();
});

const CLICKS = {
  save: () => save([...picker.ticked]),
  none: KEYS_WITH_NOTHING_TYPED[0],
  skip,
  undo,
  unskip: () => act(async () => show(await request("unskip", {}))),
  "open-answers": KEYS_WITH_NOTHING_TYPED["#"],
  "open-doubted": () => openAnswers(true, openRow),
  "open-finish": KEYS_WITH_NOTHING_TYPED["!"],
  "open-help": KEYS_WITH_NOTHING_TYPED["?"],
  "open-add": addClass,
};
for (const [id, action] of Object.entries(CLICKS)) byId(id).onclick = action;
for (const dialog of document.querySelectorAll("dialog")) {
  dialog.querySelector(".close").onclick = () => dialog.close();
  dialog.onclose = () => isStopped || focusAnswer();
}
byId("search-form").onsubmit = (event) => {
  event.preventDefault();
  byId("search").blur();
  setFocus("search", byId("search").value.trim());
};
byId("focus").onchange = ({ target }) => {
  const [kind, ...value] = target.value.split(":");
  target.blur();
  setFocus(kind, value.join(":"));
};

/** Follows the background work and other tabs. An answer that an action has overtaken is dropped. */
async function poll() {
  const [count, wasBusy] = [actionCount, isBusy];
  const lacksSuggestions = row && !row.labels && row.probabilities === null;
  const answer = await (!row || lacksSuggestions ? request("row", { key: row?.key }) : request("state").then((state) => ({ state })))
    .catch((error) => { if (error.status && !isStopped) showMessage("offline", error.message); });
  if (isStopped) return;
  if (answer && !wasBusy && count === actionCount) {
    if (!state) showSaving("Saved");
    if (!row || (answer.row?.probabilities && !picker.isTouched)) show(answer);
    else showState(answer.state);
  }
  setTimeout(poll, answer && !row && state?.isRanking ? POLL_WHILE_WAITING_MS : POLL_MS);
}

poll();
