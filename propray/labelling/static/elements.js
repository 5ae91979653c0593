// Helpers for building the page. Users' texts and class names only ever become text nodes.

export const byId = (id) => document.getElementById(id);

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.filter((child) => child !== null && child !== undefined && child !== false));
  return made;
}

/** A user's text, isolated so that a right-to-left script cannot reorder what stands around it. */
export const isolated = (text, className = "") => element("bdi", { className, title: text }, text);

export function meter(share) {
  const fill = element("span");
  fill.style.width = `${100 * share}%`;
  return element("span", { className: "meter" }, fill);
}

export function setText(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

export function showMessage(id, message) {
  setText(byId(id), message);
  byId(id).hidden = !message;
}

export const number = (value) => value.toLocaleString("en");
export const percent = (share) => `${Math.round(100 * share)}%`;
export const counted = (count, one, several = `${one}s`) => `${number(count)} ${count === 1 ? one : several}`;
export const labelsAsText = (labels) => labels.join(", ") || "none of these";
