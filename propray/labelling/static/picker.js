// The list of classes under the text: its order, its search, and what is highlighted or ticked.

import { byId, element, isolated, meter, percent } from "./elements.js";

const NUMBER_KEYS = 9;
const MAX_OPTIONS = 200;
const NONE = "None of these";

const wordsOf = (text) => text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase().split(/[\s_\-/]+/).filter(Boolean);

/** Returns how well a name matches the typed words: 0 is best, and Infinity is no match. */
function distance(name, typed) {
  const words = wordsOf(name);
  if (words.join(" ") === typed.join(" ")) return 0;
  if (typed.every((part) => words.some((word) => word.startsWith(part)))) return 1;
  if (typed.every((part) => words.join("").includes(part))) return 2;
  return words.map((word) => word[0]).join("").startsWith(typed.join("")) ? 3 : Infinity;
}

export class Picker {
  options = [];
  ticked = new Set();
  /** Whether the user has begun to answer, after which the list must not move under their fingers. */
  isTouched = false;
  #active = -1;

  constructor(choose) {
    this.choose = choose;
    byId("filter").addEventListener("input", () => {
      this.isTouched = true;
      this.refilter();
    });
  }

  get typed() { return byId("filter").value.trim(); }
  get highlighted() { return this.options[this.#active]; }

  /** Returns whether the character is a shortcut, which it is unless a class has to be typed with it. */
  isShortcut(character) {
    const isSameKind = /\d/.test(character) ? (name) => /^\d/.test(name) : (name) => name.startsWith(character);
    return !this.state.classes.some(({ name }) => isSameKind(name));
  }

  show(state, row) {
    Object.assign(this, { state, row, isTouched: false });
    const likely = Object.keys(row.probabilities ?? {}).filter((name) => row.probabilities[name] >= 0.5);
    this.ticked = new Set(state.multiLabel ? row.labels ?? likely : []);
    this.refilter();
  }

  clear() {
    byId("filter").value = "";
    this.refilter();
  }

  refilter() {
    const { state, row } = this;
    const typed = wordsOf(this.typed);
    const probabilities = new Map(Object.entries(row.probabilities ?? {}));
    const isCurrent = (name) => Boolean(row.labels?.includes(name));
    let options = state.classes.map(({ name, description }, index) => ({ name, description, title: name, key: index + 1 }));
    const [noLabel] = state.noLabel ?? [];
    if (noLabel && (typed.length || probabilities.has(noLabel) || isCurrent(noLabel))) {
      options.push({ name: noLabel, title: NONE, key: 0, isNone: true });
    }
    for (const option of options) {
      option.probability = probabilities.get(option.name);
      option.isCurrent = isCurrent(option.name);
      option.distance = typed.length ? Math.min(distance(option.name, typed), distance(option.title, typed)) : 0;
    }
    options = options.filter((option) => option.distance < Infinity).sort((left, right) =>
      left.distance - right.distance || right.isCurrent - left.isCurrent || (right.probability ?? 0) - (left.probability ?? 0));

    // A few classes keep their numbers, which the fingers learn. Many are numbered by their places.
    const hasFixedKeys = state.classes.length <= NUMBER_KEYS;
    const hasKeys = !this.typed && this.isShortcut("1");
    options.filter((option) => !option.isNone).forEach((option, place) => {
      if (!hasFixedKeys) option.key = probabilities.size && place < NUMBER_KEYS ? place + 1 : undefined;
    });
    if (!hasKeys) options.forEach((option) => { option.key = undefined; });
    this.options = options.slice(0, MAX_OPTIONS);
    if (this.typed && !state.audit && !options.some((option) => option.name.toLowerCase() === this.typed.toLowerCase())) {
      this.options.push({ name: this.typed, title: this.typed, isNew: true });
    }
    this.#active = this.typed || probabilities.size || row.labels?.length ? 0 : -1;
    this.#draw();
    byId("options").scrollTop = 0;
  }

  move(step) {
    this.isTouched = true;
    const count = this.options.length;
    this.#active = this.#active < 0 && step < 0 ? count - 1 : (this.#active + step + count) % count;
    this.#draw();
    byId(`option-${this.#active}`)?.scrollIntoView({ block: "nearest" });
  }

  toggle(name) {
    this.isTouched = true;
    if (!this.ticked.delete(name)) this.ticked.add(name);
    if (this.typed) this.clear();
    else this.#draw();
  }

  #draw() {
    const { multiLabel, classes, audit } = this.state;
    byId("options").replaceChildren(...this.options.map((option, index) => element(
      "li",
      {
        id: `option-${index}`,
        role: "option",
        className: index === this.#active ? "active" : "",
        ariaSelected: String(multiLabel ? this.ticked.has(option.name) : index === this.#active),
        onclick: () => this.choose(option),
      },
      element("kbd", {}, option.isNew ? "+" : option.key),
      multiLabel && !option.isNew && element("span", { className: "tick" }),
      isolated(option.title, "name"),
      isolated(option.isNew ? "Add as a new class" : option.isCurrent ? "Its label now" : option.description ?? "", "note"),
      option.probability !== undefined && meter(option.probability),
      option.probability !== undefined && element("span", { className: "number" }, percent(option.probability)),
    )));
    const filter = byId("filter");
    filter.setAttribute("aria-activedescendant", this.highlighted ? `option-${this.#active}` : "");
    filter.placeholder = audit ? "Type to find an answer" : classes.length ? "Type to find a class, or to add one" : "Type the name of your first class";
    byId("save").disabled = !this.ticked.size;
    byId("save").firstChild.textContent = this.ticked.size ? `Save ${this.ticked.size} ticked ` : "Save ";
  }
}
