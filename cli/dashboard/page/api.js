// Calls to the server. The token stays in this tab and goes in a header, so no other site can make use of it.

class Problem extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }

  // Otherwise the request may or may not have been carried out, and asking again is right.
  get isRefusal() {
    return this.status >= 400 && this.status < 500;
  }
}

const TOKEN = "paddock-token";
const LONGEST_TOKEN = 1024;
const PATIENCE_MS = 20000;

export const hasToken = () => sessionStorage.getItem(TOKEN) !== null;

// A header cannot hold every text, and a server drops a request whose header is huge. No real token is like
// that, so a wrong one that can be sent is kept in its place.
export function keepToken(typed) {
  const token = typed.trim();
  sessionStorage.setItem(TOKEN, token.length <= LONGEST_TOKEN && /^[!-~]+$/.test(token) ? token : "not a token");
}

async function call(path, query, method, read) {
  const headers = { "X-Paddock": "1" };
  if (hasToken()) headers.Authorization = `Bearer ${sessionStorage.getItem(TOKEN)}`;
  const given = Object.entries(query).filter(([, value]) => value !== undefined && value !== null);
  const options = { method, headers, signal: AbortSignal.timeout(PATIENCE_MS) };
  const silence = () => {
    throw new Problem(0, "the dashboard's server does not answer");
  };
  const answer = await fetch(`api/${path}?${new URLSearchParams(given)}`, options).catch(silence);
  if (answer.ok) return read(answer).catch(silence);
  // The dashboard explains itself in plain text. A proxy in front of it sends a whole page.
  const isOurs = answer.headers.get("Content-Type")?.startsWith("text/plain");
  const reason = isOurs ? (await answer.text().catch(silence)).trim() : `a proxy answered with status ${answer.status}`;
  throw new Problem(answer.status, reason);
}

export const ask = (path, query, method = "GET") => call(path, query, method, (answer) => answer.json());

export const askImage = (query) => call("image", query, "GET", (answer) => answer.blob());

// For `catch`: a fault in the page's own code must not pass for an outage.
export function asProblem(error) {
  if (error instanceof Problem) return error;
  throw error;
}
