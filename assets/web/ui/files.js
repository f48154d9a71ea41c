// The Data tab's file chooser. It uploads the files, and then shows their preview.

import { el, percent } from "./dom.js";
import { goTo } from "./navigation.js";
import { call, whyUnanswered } from "./rpc.js";

/** Resolves to the file's path on the server. Each file has a request of its own, whose length the server limits. */
function send(file, onProgress) {
  const [request, body] = [new XMLHttpRequest(), new FormData()];
  body.append("files", file);
  request.open("POST", "gradio_api/upload");
  request.responseType = "json";
  request.upload.addEventListener("progress", ({ loaded, total }) => onProgress(loaded / total));
  return new Promise((resolve, reject) => {
    request.addEventListener("loadend", () => {
      if (request.status === 200) resolve(request.response[0]);
      else reject(new Error(whyRefused(request)));
    });
    request.send(body);
  });
}

function whyRefused({ status, response }) {
  if (status === 413 && !response) return "A proxy in front of the studio takes no file this large. Raise its limit.";
  return (status !== 401 && response?.detail) || whyUnanswered(status);
}

export function mount({ element }) {
  const root = element.querySelector(".tw-files");
  const status = el("div", { role: "status" });
  const say = (text, tone) => status.replaceChildren(el("p", { class: `tw-notice tw-${tone}`, dir: "auto" }, text));

  async function upload(files) {
    const large = files.find((file) => file.size > Number(root.dataset.largest));
    if (large) throw new Error(`${large.name}: ${root.dataset.tooLarge}`);
    const paths = [];
    for (const file of files) {
      paths.push(await send(file, (share) => say(`Uploading ${file.name}: ${percent(share)}`, "info")));
    }
    const reply = await call("files/take", { paths });
    if (!reply.ok) throw new Error(reply.message);
    status.replaceChildren();
    goTo("Data", { upload: reply.upload });
  }

  async function change() {
    const files = [...input.files];
    if (files.length) await upload(files).catch((error) => say(error.message, "error"));
    // Otherwise choosing the same file again would be no change.
    if (input.files[0] === files[0]) input.value = "";
  }

  const input = el("input", { type: "file", multiple: "", "aria-label": "Files", change });
  root.append(el("label", { class: "tw-drop" }, "Drop files here, or click to choose them", input), status);
}
