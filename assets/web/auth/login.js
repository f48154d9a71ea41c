// The login page, which is served in place of the studio to anyone who is not logged in.

const theme = new URLSearchParams(location.search).get("__theme");
const isDark = theme === "dark" || (theme !== "light" && matchMedia("(prefers-color-scheme: dark)").matches);
document.body.classList.toggle("dark", isDark);

const form = document.querySelector("form");
form.action += location.search + location.hash;
const { username, password } = form.elements;
if (document.activeElement === document.body) (username.value ? password : username).focus();
