// The login page, which is served in place of the studio to anyone who is not logged in.

import { post } from "./account.js";

const theme = new URLSearchParams(location.search).get("__theme");
const isDark = theme === "dark" || (theme !== "light" && matchMedia("(prefers-color-scheme: dark)").matches);
document.body.classList.toggle("dark", isDark);

const form = document.querySelector("form");
form.elements.username.focus();
form.addEventListener("submit", async (event) => {
  event.preventDefault();
  const trouble = await post("login", form);
  if (!trouble) return location.reload();
  form.querySelector("[role=alert]").textContent = trouble;
  form.elements.password.select();
});
