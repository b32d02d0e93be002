// Calls to the server. The token stays in this tab and goes in a header, so no other site can make use of it.

class Refusal extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

const TOKEN = "paddock-token";
const PATIENCE_MS = 20000;

export const hasToken = () => sessionStorage.getItem(TOKEN) !== null;

// What a header cannot hold is in no token either.
export const keepToken = (token) => sessionStorage.setItem(TOKEN, token.trim().replace(/[^!-~]/g, " "));

export async function call(path, query, method = "GET") {
  const headers = { "X-Paddock": "1" };
  if (hasToken()) headers.Authorization = `Bearer ${sessionStorage.getItem(TOKEN)}`;
  const options = { method, headers, signal: AbortSignal.timeout(PATIENCE_MS) };
  const answer = await fetch(`api/${path}?${new URLSearchParams(query)}`, options).catch(() => {
    throw new Refusal(0, "the dashboard's server does not answer");
  });
  if (!answer.ok) throw new Refusal(answer.status, (await answer.text()).trim());
  return answer;
}

export const ask = async (...request) => (await call(...request)).json();
