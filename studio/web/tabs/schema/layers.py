"""The Schema tab's choice of layers: which kinds of label the project uses, and so the editor shows."""

from turnwise.studio.services.schema import LayerChoice
from turnwise.studio.web.ui.nodes import Node, node, note
from turnwise.studio.web.ui.views import action_button, form, submit, tick, toolbar, unsaved

# Each layer's title, what it is for, and an example.
LAYERS = {
    "labels": (
        "Dialog labels",
        "Why the customer came, and how it ended. The report counts these.",
        "reason: lost_card",
    ),
    "intents": ("Intents", "What the customer wants in each message.", "check_balance"),
    "state": ("State", "The details that the customer has given so far, as values of slots.", "bank · account: 3051"),
    "acts": ("Acts", "What the agent does in each answer.", "bank · request · pin"),
}


def layers_form(choice: LayerChoice) -> Node:
    options = (
        node("div", tick(f"use_{layer}", title, layer in choice.layers), note(purpose), node("code", example))
        for layer, (title, purpose, example) in LAYERS.items()
    )
    if choice.is_automatic:
        how, back = (
            "Nobody has chosen yet, so the editor shows every layer that the project has used or may need.",
            None,
        )
    else:
        how = "The editor shows only these layers."
        back = action_button("Choose automatically", "choose_layers", {"automatic": "on"}, style="link")
    return form(
        "choose_layers",
        {},
        node("div", *options, style="schema-layers"),
        note(f"{how} The labels of a hidden layer stay in the dialogs and in exports."),
        toolbar(submit("Use these layers"), back, unsaved()),
        style="schema-guidelines",
    )
