// Requests. Addresses are relative, so each carries the token that is in the page's own.

const CLOSED = 410;
let closed = () => {};

/** `listener` is called whenever a request finds that its scan has been closed. */
export function whenClosed(listener) {
  closed = listener;
}

export async function send(method, address, body) {
  const response = await fetch(address, { method, body }).catch(() => {
    throw new Error("nestseg does not answer. If it has stopped, run it again and open the new address.");
  });
  if (response.status === CLOSED) closed();
  if (!response.ok) throw Object.assign(new Error(await response.text()), { status: response.status });
  return response;
}

export const address = (path, query) => `${path}?${new URLSearchParams(query)}`;

export const ask = async (method, where, body) => (await send(method, where, body)).json();

export const pause = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

/** A plain link would fail in silence. */
export async function download(where) {
  const response = await send("GET", where);
  const [href, name] = [URL.createObjectURL(await response.blob()), decodeURIComponent(response.headers.get("File-Name"))];
  Object.assign(document.createElement("a"), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

/** Fetches typed arrays as { numbers, headers }, and remembers the last one. */
export function layer(Type) {
  let last = {};
  return async (where) => {
    if (where === last.where) return last;
    const response = await send("GET", where);
    return (last = { where, numbers: new Type(await response.arrayBuffer()), headers: response.headers });
  };
}

/** Never runs twice at once: calls that come meanwhile become one more run, so a slider cannot pile up work. */
export function oneAtATime(task) {
  let running = false;
  let wanted = false;
  return async () => {
    wanted = true;
    if (running) return;
    running = true;
    try {
      while (wanted) {
        wanted = false;
        await task();
      }
    } finally {
      running = false;
    }
  };
}
