// The one way in which the page makes nodes. Strings become text nodes, so users' words are never parsed as markup.

export function el(tag, attributes = {}, ...children) {
  const node = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") node.addEventListener(name, value);
    else if (value !== false && value != null) node.setAttribute(name, value);
  }
  node.append(...children.flat().filter((child) => child != null && child !== false));
  return node;
}

export const classes = (...names) => names.filter(Boolean).join(" ");

export const percent = (probability) => `${Math.round(probability * 100)}%`;
