// Shows the server's times in the viewer's own zone and language.

const FORMAT = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });

/** An ISO 8601 time as, for example, "Mar 1, 2025, 10:30 AM". */
export function localTime(time) {
  const date = new Date(time);
  return Number.isNaN(date.getTime()) ? time : FORMAT.format(date);
}

/** A node from studio/web/ui/nodes.py, with the text of each `time` in it made local. */
export function withLocalTimes(node) {
  if (typeof node === "string") return node;
  const children = node.tag === "time" ? [localTime(node.attributes.datetime)] : node.children.map(withLocalTimes);
  return { ...node, children };
}
