"""The Data tab's outside guesses: their sources, and the team's own LLM."""

from turnwise.storage.db.suggestions import SuggestionSource
from turnwise.storage.plurals import count
from turnwise.storage.settings import LLM_KEY
from turnwise.studio.services.suggestions import LlmStatus, SuggestionService
from turnwise.studio.web.context import Studio
from turnwise.studio.web.ui.nodes import Node, bar, card, clipped, local_time, node, note, notice, row, table
from turnwise.studio.web.ui.views import (
    ActionResult,
    ViewRequest,
    action_button,
    form,
    labeled,
    submit,
    text_box,
    toolbar,
    view,
)

REFRESH_SECONDS = 3.0
LAYERS = {"state": "states", "acts": "acts", "intents": "intents", "labels": "dialog labels"}
SENT = (
    "the text of dialogs that are next in the queue or lately labeled, with customers' personal details unmasked",
    "similar labeled turns from other training dialogs, with their labels",
    "the schema and the guidelines",
    "a few typical requests of each topic, when topics are named",
)


def build(studio: Studio) -> None:
    service = SuggestionService(studio.project)

    def show(request: ViewRequest) -> list[Node]:
        parts = _sources(service.sources(request.actor)), _llm(service.llm_status(request.actor))
        return [node("div", *parts, style="care")]

    def remove(request: ViewRequest) -> ActionResult:
        dialogs = service.remove(request.actor, name := request.text("name"))
        return ActionResult(f"Removed the guesses of {name} for {count(dialogs, 'dialog')}.")

    def turn_on(request: ViewRequest) -> ActionResult:
        service.turn_on_llm(request.actor, request.text("url"), request.text("model"), request.number("budget"))
        return ActionResult()

    def turn_off(request: ViewRequest) -> ActionResult:
        service.turn_off_llm(request.actor)
        return ActionResult()

    view("guesses", show, {"remove": remove, "turn_on": turn_on, "turn_off": turn_off}, refresh_seconds=REFRESH_SECONDS)


def _sources(sources: list[SuggestionSource]) -> Node:
    def source_row(source: SuggestionSource) -> Node:
        question = f"Remove the guesses of {source.name}? Dialogs and labels stay."
        remove = action_button("Remove…", "remove", {"name": source.name}, confirm=question, style="link")
        layers = ", ".join(title for layer, title in LAYERS.items() if layer in source.layers)
        cells = clipped(source.name), layers, f"{source.dialogs:,}", f"{source.labeled:,}", remove
        return row(*cells, data_key=source.name)

    about = note(
        "With no labels, guesses are the proposals. After that, a source counts as far as its labeled dialogs show "
        "that it helps. To add one, upload a file and say that it holds guesses."
    )
    columns = ("Source", "Guesses", "Dialogs", "Labeled", "")
    return card("Outside guesses", about, table(columns, map(source_row, sources)) if sources else None)


def _llm(status: LlmStatus) -> Node:
    settings, usage = status.settings, status.usage
    fields = form(
        "turn_on",
        {},
        labeled("Address", text_box("url", settings.url, placeholder="http://localhost:8080/v1", size="44")),
        labeled("Model", text_box("model", settings.model)),
        labeled("Budget in tokens", text_box("budget", str(settings.budget), inputmode="numeric", required="")),
        toolbar(
            submit("Save" if settings.is_on else "Turn on"),
            action_button("Turn off", "turn_off", {}) if settings.is_on else None,
        ),
        confirm="Send dialogs, with the personal details in them, to this address?",
    )
    used = (
        f"{usage.tokens:,} tokens used, {status.tokens_left:,} left. "
        f"{count(usage.requests, 'request')}, {usage.failures:,} failed."
    )
    problem = notice(f"No new guesses. {usage.problem} ", "error")
    problem["children"].append(local_time(usage.problem_time))
    key = "is set" if status.has_key else "is not set, so no key is sent"
    return card(
        "Your own LLM",
        node("p", "On. It is sent:" if settings.is_on else "Off. An OpenAI-compatible endpoint would be sent:"),
        node("ul", *(node("li", each) for each in SENT), style="sent"),
        problem if settings.is_on and usage.problem else None,
        node("div", bar(min(usage.tokens / max(settings.budget, 1), 1.0)), note(used), style="budget"),
        fields,
        note("It guesses only the slots, acts, intents and label values that the schema has."),
        note(f"The key comes from the server's environment, where {LLM_KEY} {key}."),
    )
