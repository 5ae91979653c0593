// The dialogs: earlier labels, a class's name, and finishing.

import { byId, counted, element, isolated, labelsAsText, number } from "./elements.js";
import { request } from "./requests.js";

/** A button with the start of a row's text, as the lists of earlier and of upcoming rows have. */
export function rowButton(row, open) {
  return element("li", {}, element(
    "button", { onclick: () => open(row.key) },
    element("span", { className: "name", dir: "auto" }, row.text),
    row.objection && isolated(`The model ${row.objection}`, "chip attention"),
    row.labels && isolated(labelsAsText(row.labels), "chip"),
  ));
}

export function openAnswers(onlyDoubted, open) {
  const [dialog, query, list] = ["answers-dialog", "answers-query", "answers"].map(byId);
  let latest;

  async function find(start) {
    const asked = (latest = request("answers", { query: query.value, doubted: byId("only-doubted").checked, start }));
    const found = await asked.catch((error) => { byId("answers-count").textContent = error.message || "The connection is lost."; });
    if (!found || asked !== latest) return;
    if (!start) list.replaceChildren();
    list.append(...found.rows.map((row) => rowButton(row, (key) => { dialog.close(); open(key); })));
    byId("answers-count").textContent = found.total ? `${counted(found.total, "row")}. Choose one to change its label.` : "There are none.";
    byId("more-answers").hidden = list.children.length >= found.total;
  }

  query.value = "";
  byId("only-doubted").checked = onlyDoubted;
  query.oninput = byId("only-doubted").onchange = () => find(0);
  byId("more-answers").onclick = () => find(list.children.length);
  dialog.onkeydown = async (event) => {
    const stops = [query, ...list.querySelectorAll("button")];
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    const isEnter = event.key === "Enter" && event.target === query;
    if (step || isEnter || event.key === "Escape") event.preventDefault();
    if (step) stops[stops.indexOf(event.target) + step]?.focus();
    if (event.key === "Escape") dialog.close();
    if (isEnter) {
      await find(0);
      list.querySelector("button")?.click();
    }
  };
  list.replaceChildren();
  dialog.showModal();
  find(0);
}

/** Asks for a new class's name, or with `old` for that class's new name. `done` gets the server's answer. */
export function openClass(state, old, done) {
  const [dialog, input, note] = ["class-dialog", "class-name", "class-note"].map(byId);
  const mergedInto = () => old && state.classes.find(({ name }) => name !== old && name.toLowerCase() === input.value.trim().toLowerCase());

  async function send(path, body) {
    try {
      const answer = await request(path, body);
      dialog.close();
      done(answer);
    } catch (error) {
      note.textContent = error.message || "The connection is lost.";
    }
  }

  byId("class-title").replaceChildren(...(old ? ["Rename ", isolated(old)] : ["Add a class"]));
  byId("class-remove").hidden = !old || state.classes.some(({ name, count }) => name === old && count);
  byId("class-remove").onclick = () => send("rename-class", { name: old });
  input.value = old ?? "";
  input.oninput = () => {
    byId("class-save").textContent = mergedInto() ? "Merge the classes" : old ? "Rename" : "Add";
    note.textContent = mergedInto() ? "That class exists. Merging the two cannot be undone." :
      old ? "Its labels are renamed in the file too." : "The model reads the name, so plain words help it to find the first rows.";
  };
  input.oninput();
  byId("class-form").onsubmit = (event) => {
    event.preventDefault();
    if (old) send("rename-class", { name: old, to: input.value, merge: Boolean(mergedInto()) });
    else send("add-class", { name: input.value });
  };
  dialog.showModal();
  input.select();
}

export function openFinish(state, stop) {
  const { audit, labelled, classes } = state;
  const scarce = classes.filter(({ count }) => count < 3).length;
  byId("finish-text").textContent = audit
    ? `${number(labelled)} of ${counted(audit.rows, "row")} are answered in ${state.file}. To score the audit, put the output that it was drawn from in place of TAGGED:`
    : `${state.file} has ${counted(labelled, "label")}. To train a model on them and on the corpus, run:`;
  byId("command").textContent = state.command.replaceAll(" --set ", " \\\n  --set ");
  byId("finish-note").textContent = audit ? "Unanswered rows are counted, and never taken for a no." :
    (scarce ? `${counted(scarce, "class has", "classes have")} fewer than three labels. ` : "") +
    "These rows are no fair sample, so judge the model by a test set of random rows, or by an audit. To go on later, run propray label as before.";
  byId("copy").textContent = "Copy the command";
  byId("copy").onclick = async () => {
    await navigator.clipboard.writeText(state.command);
    byId("copy").textContent = "Copied";
  };
  byId("stop").onclick = stop;
  byId("finish-dialog").showModal();
}
