// Calls to the server's handlers, which studio/web/ui/rpc.py registers.

const TIMEOUT_MS = 45_000;

/** What to tell the person about a request that failed with this HTTP status, or with 0 for no response. */
export function whyUnanswered(status) {
  if (!status || status >= 502) return "The studio cannot be reached. Check that it is running.";
  if (status === 401) return "Your login has ended. Reload the page and log in again.";
  return "The studio gave no answer. Its terminal may say why.";
}

/**
 * Call the handler `path`, such as "editor/save". It never rejects: it resolves to the server's `{ok: true, …}` or to
 * `{ok: false, message}`, with `isUnanswered` if the handler gave no answer, and so may or may not have run.
 */
export async function call(path, request = {}) {
  const response = await fetch(`call/${path}`, {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify(request),
    signal: AbortSignal.timeout(TIMEOUT_MS),
  }).catch(() => null);
  const reply = await response?.json().catch(() => null);
  if (typeof reply?.ok === "boolean") return reply;
  return { ok: false, isUnanswered: true, message: whyUnanswered(response?.status) };
}
