// Talks to the server, and shows on the page when that fails.

import { showMessage } from "./elements.js";

const TIMEOUT_MS = 15000;

export class RequestError extends Error {
  /** `status` is 0 if no answer came. */
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

export async function request(path, body) {
  const options = body && { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  let response, content;
  try {
    response = await fetch(`api/${path}`, { ...options, signal: AbortSignal.timeout(TIMEOUT_MS) });
    content = await response.text();
  } catch {
    showMessage("offline", "The connection to propray is lost, so nothing can be saved. Earlier answers are on disk. " +
      "If the command has ended, run it again and open the new address.");
    throw new RequestError("", 0);
  }
  showMessage("offline", "");
  const isJson = response.headers.get("Content-Type") === "application/json";
  if (response.ok) return JSON.parse(content);
  throw new RequestError((isJson && JSON.parse(content).error) || content, response.status);
}
