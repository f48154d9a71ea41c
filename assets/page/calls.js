// Gradio's server functions never reject: a crash, a lost login and a dead network all give `undefined`.

const PATIENCE_MS = 45_000;

const within = (milliseconds, promise) =>
  Promise.race([promise, new Promise((resolve) => setTimeout(resolve, milliseconds))]).catch(() => undefined);

export async function whyUnanswered() {
  const login = await within(5_000, fetch("gradio_api/login_check"));
  if (!login || login.status >= 502) return "The studio cannot be reached. Check that it is running.";
  if (login.status === 401) return "Your login has ended. Reload the page and log in again.";
  return "The studio gave no answer. Its terminal may say why.";
}

/** Resolves to the server's `{ok: true, …}`, or to `{ok: false, message}`, with `isUnanswered` if it gave none. */
export async function call(serverFunction, request) {
  const reply = await within(PATIENCE_MS, serverFunction(request));
  return typeof reply?.ok === "boolean" ? reply : { ok: false, isUnanswered: true, message: await whyUnanswered() };
}
