"""A small toolkit for views that the server draws, used in place of Gradio's own forms and tables.

The reason is users' text. Gradio's labels, toasts, Markdown and chat window parse it as markup, and its HTML templates
even as JavaScript. Here a tab describes its content as a tree of plain nodes, and the browser builds that tree with
text nodes, so a dialog's words are never parsed. Gradio supplies the frame: tabs, rows, the theme and uploads.

- `nodes`: `node(tag, *children)`, and the read-only parts made of it, such as cards and tables.
- `views`: `view(name, show, actions)`. `show` maps a request to nodes. An action changes something, and the view is
  then drawn again. It also has the buttons and fields that set a view's parameters or run its actions.
- `rpc`: `widget`, for a part with a script of its own, and the route through which all scripts call the server.
- `charts` and `labels`: line charts, and turns with their labels, as nodes.

The browser's half is assets/web/ui/. `view.js` holds a view's parameters and makes the calls, and `patch.js` updates
the page in place, so that focus, scrolling and typing survive a redraw.
"""
