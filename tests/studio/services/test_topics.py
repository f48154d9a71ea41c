"""Topics in a real project. With no encoder to be had, as here unless a test names the tiny one, words do the work."""

import json
from collections import Counter
from dataclasses import replace

import pytest

import turnwise
from tests.projects import eventually, make_project, write_dialogs
from tests.support_log import support_log, want_of
from tests.tiny import tiny_encoder
from turnwise.engine.jobs import topics as job
from turnwise.engine.runtime.deletion import delete
from turnwise.engine.runtime.model_runtime import ModelRuntime
from turnwise.engine.runtime.supervisor import REST_SECONDS, TopicSupervisor
from turnwise.storage.errors import BadInput
from turnwise.storage.importing import import_files
from turnwise.storage.names import Name
from turnwise.storage.project import Project
from turnwise.storage.records import Act, ActKey, Dialog, Slot, Turn
from turnwise.studio.cli import main
from turnwise.studio.services import topics
from turnwise.studio.services.access import Actor

ADMIN = Actor("kim", "admin")
THREE = {"lost_card": {"card": 12}, "change_address": {"address": 12}, "reset_password": {"password": 12}}


def new_project(folder, dialogs):
    import_files(folder / "project", [write_dialogs(folder / "log.jsonl", dialogs)])
    return Project.open(folder / "project")


@pytest.fixture
def project(tmp_path):
    with new_project(tmp_path, support_log()) as opened:
        assert wants(opened) == THREE
        yield opened


@pytest.fixture
def service(project):
    return topics.TopicService(project, ModelRuntime(project, train=False))


def wants(project, **options):
    """After a run: by topic, how many dialogs of each want it has."""
    found = topics.find(ADMIN, project, **options)["topics"]
    return {topic["name"]: Counter(map(want_of, topic["dialogs"])) for topic in found}


def topic(project, name):
    return next(each for each in project.store.topics.grouping().topics if each.name == name)


def pattern(project, name):
    return next(each for each in project.store.topics.grouping().patterns if each.name == name)


def add(project, dialogs):
    import_files(project.path, [write_dialogs(project.path.parent / "more.jsonl", dialogs)])


def guesses(project, dialog_id):
    turns = project.store.dialogs.get(dialog_id).dialog.turns
    found = [guess for turn in turns for guess in turn.suggestions]
    return found[-1].labels.get("reason") if found else None, [act.key for guess in found for act in guess.acts or ()]


def test_the_command_and_the_api_give_every_dialog_one_topic_and_say_what_the_encoder_needs(tmp_path, capsys):
    log = support_log() + support_log(each=2, seed=1, split="test") + support_log(each=1, seed=2, split="dev")
    new_project(tmp_path, log).close()
    assert main(["topics", "--json", "--project", str(tmp_path / "project")]) == 0
    out, err = capsys.readouterr()
    found = json.loads(out)
    assert sorted(id for each in found["topics"] for id in each["dialogs"]) == sorted(dialog.id for dialog in log)
    assert [(each["size"], len({*map(want_of, each["dialogs"])})) for each in found["topics"]] == [(15, 1)] * 3
    assert "by their words alone" in err and "Hugging Face" in err
    assert turnwise.topics(tmp_path / "project") == found


def test_an_encoder_is_used_where_there_is_one(tmp_path):
    with make_project(tmp_path, support_log(), encoder={"model": tiny_encoder()}) as project:
        assert topics.find(ADMIN, project)["note"] is None
        assert wants(project) == THREE


def test_labels_and_test_dialogs_shape_nothing(tmp_path):
    labeled = [replace(dialog, labels={"reason": str(n % 2)}) for n, dialog in enumerate(support_log())]
    with new_project(tmp_path, labeled + support_log(["parcel"], 40, split="test")) as project:
        found = wants(project)
        assert {name: dict(each - Counter(parcel=40)) for name, each in found.items()} == THREE
        assert not {"parcel", "courier", "email"} & set(repr(project.store.topics.grouping()).split("'"))
        examples = topics.TopicService(project, ModelRuntime(project)).overview(ADMIN).topics
        assert {each.dialog.split for summary in examples for each in (*summary.typical, *summary.borderline)} == {
            "train"
        }


@pytest.mark.parametrize(
    "log",
    [
        support_log(["card"], 1),
        support_log(each=1, split="test"),
        [Dialog(f"{n}", (Turn(text, ""),), "train") for n, text in enumerate(["hi", "12", "😀", "ok", "?"])],
    ],
)
def test_a_log_with_nothing_to_go_by_is_one_topic(tmp_path, log):
    with new_project(tmp_path, log) as project:
        assert [(name, each.total()) for name, each in wants(project).items()] == [("other", len(log))]


def test_a_log_larger_than_the_sample_is_placed_whole(tmp_path, monkeypatch):
    monkeypatch.setattr(job, "MOST_SAMPLED", 24)
    with new_project(tmp_path, support_log(each=100)) as project:
        assert sorted(list(each.values()) for each in wants(project).values()) == [[100]] * 3


def test_edits_outlast_later_runs_until_the_dialogs_are_grouped_afresh(project, service):
    service.rename(ADMIN, topic(project, "lost_card").id, " Cards ")
    service.merge(ADMIN, topic(project, "reset_password").id, topic(project, "Cards").id)
    add(project, support_log(["password", "parcel"], 6, seed=1))
    merged = {"change_address": {"address": 12}, "track_parcel": {"parcel": 6}, "Cards": {"card": 12, "password": 18}}
    assert wants(project) == merged

    service.split(ADMIN, topic(project, "Cards").id)
    assert wants(project) == merged | {"Cards": {"password": 18}, "lost_card": {"card": 12}}
    assert wants(project, afresh=True).keys() == {*THREE, "track_parcel"}


def test_an_edit_during_a_run_is_kept(project, service):
    card = topic(project, "lost_card").id

    def rename(stage, fraction):
        if stage == "placing the dialogs" and not project.store.topics.grouping().kept:
            service.rename(ADMIN, card, "cards")

    assert wants(project, progress=rename)["cards"] == {"card": 12}


def test_a_deletion_during_the_first_run_leaves_nothing_of_the_dialog(tmp_path):
    with new_project(tmp_path, support_log() + support_log(["card"], 1, seed=1, split="dev")) as project:

        def delete_one(stage, fraction):
            if stage == "placing the dialogs" and project.store.dialogs.totals().dialogs > 36:
                delete(project, project.store.deletions.targets(["card-1-0"]))

        assert wants(project, progress=delete_one) == THREE


def test_bad_edits_change_nothing(project, service):
    before, card = project.store.topics.grouping(), topic(project, "lost_card").id
    for name in ("", "x" * 9_999, "Change_Address"):
        with pytest.raises(BadInput):
            service.rename(ADMIN, card, name)
    for edit in (lambda: service.merge(ADMIN, card, card), lambda: service.accept(ADMIN, [card, 999])):
        with pytest.raises(BadInput):
            edit()
    assert project.store.topics.grouping() == before
    assert not project.store.ontology().schema.labels


def test_accepted_topics_are_proposed_for_old_and_new_dialogs_and_label_none(project, service):
    assert service.is_next_step(ADMIN)
    service.accept(ADMIN, [topic(project, "lost_card").id])
    assert project.store.ontology().schema.labels == {"reason": {"lost_card": ""}}
    proposals = ModelRuntime(project, train=False).propose(project.store.dialogs.get("card-0-0").dialog)
    assert proposals[-1].labels == {"reason": "lost_card"}
    assert guesses(project, "address-0-0") == (None, [])
    assert not service.is_next_step(ADMIN)

    add(project, support_log(["card"], 1, seed=1))
    wants(project)
    assert guesses(project, "card-1-0") == ("lost_card", [])
    assert not any(dialog.has_labels for dialog in project.store.dialogs.iterate())


def test_an_accepted_topic_and_its_reason_follow_each_others_renames_and_merges(project, service):
    card, address, password = (topic(project, name).id for name in THREE)
    service.confirm(ADMIN, card, {"card-0-0": True})
    service.rename(ADMIN, card, "cards")
    service.merge(ADMIN, card, address)
    assert project.store.dialogs.get("card-0-0").dialog.labels == {"reason": "change_address"}
    assert guesses(project, "card-0-1")[0] == guesses(project, "address-0-1")[0] == "change_address"

    service.accept(ADMIN, [password])
    old, new = (Name(label="reason", value=value) for value in ("change_address", "reset_password"))
    project.store.schema.rename(old, new, author="kim", merge=True)
    assert [(each.topic.name, each.size) for each in service.overview(ADMIN).topics] == [("reset_password", 36)]


def test_a_screenful_is_confirmed_in_bulk_without_the_odd_ones_or_anyones_own_label(project, service):
    own = project.store.dialogs.get("card-0-0").dialog
    project.store.revisions.save("card-0-0", own.turns, labels={"reason": "theft"}, author="lee", base_revision=0)
    card = topic(project, "lost_card")
    first, odd, *rest = [each.dialog.id for each in service.unconfirmed(ADMIN, card)]
    assert len(rest) == 9

    done = service.confirm(ADMIN, card.id, {first: True, odd: False, "card-0-0": True})
    stored = {id: project.store.dialogs.get(id).dialog for id in (first, odd, "card-0-0")}
    assert [each.bulk_labels for each in stored.values()] == [{"reason": "lost_card"}, {}, {}]
    wants(project)
    assert guesses(project, odd)[0] is None
    assert {each.dialog.id for each in service.unconfirmed(ADMIN, card)} == set(rest)
    assert service.undo_confirm(ADMIN, done.id) == 1


def test_accepted_patterns_join_the_schema_are_proposed_and_keep_their_names(project, service):
    service.accept_pattern(ADMIN, pattern(project, "account_number").id, "account")
    service.accept_pattern(ADMIN, pattern(project, "device").id, "device")
    service.accept_pattern(ADMIN, pattern(project, "bye").id, "farewell")
    service.dismiss_pattern(ADMIN, pattern(project, "greet").id)
    slots = project.store.ontology().schema.slots
    assert slots[Slot("customer", "account")].kind == "digits"
    assert set(slots[Slot("customer", "device")].values) == {"laptop", "tablet"}

    acts = [ActKey("customer", "request", "account"), ActKey("general", "farewell")]
    dialog = project.store.dialogs.get("card-0-0").dialog
    proposals = ModelRuntime(project, train=False).propose(dialog)
    assert [act.key for proposal in proposals for act in proposal.acts] == acts
    assert proposals[-1].state == {Slot("customer", "account"): dialog.turns[3].user}

    add(project, support_log(seed=1))
    wants(project)
    assert guesses(project, "card-1-0")[1] == acts
    assert pattern(project, "greet").decision == "dismissed"


def test_the_first_labels_do_not_end_the_proposals_of_what_they_lack(project, service):
    card, address, password = (topic(project, name).id for name in THREE)
    service.rename(ADMIN, address, "B2")
    service.accept(ADMIN, [address, password])
    service.accept_pattern(ADMIN, pattern(project, "bye").id, "bye")
    service.confirm(ADMIN, card, {f"card-0-{n}": True for n in range(1, 9)})
    turns = [replace(turn, acts=(Act("general", "talk"),)) for turn in support_log()[0].turns]
    project.store.revisions.save("card-0-0", turns, labels={"reason": "lost_card"}, author="lee", base_revision=0)
    turnwise.train(project.path, model="sdm")
    last = ModelRuntime(project, train=False).propose(project.store.dialogs.get("address-0-0").dialog)[-1]
    assert last.labels == {"reason": "B2"}
    assert Act("general", "bye") in last.acts


def test_a_deletion_at_once_takes_every_word_that_was_drawn_and_the_next_run_names_the_rest(project, service):
    service.rename(ADMIN, topic(project, "lost_card").id, "cards")
    service.dismiss_pattern(ADMIN, pattern(project, "device").id)
    service.overview(ADMIN)
    delete(project, project.store.deletions.targets([f"password-0-{n}" for n in range(12)] + ["card-0-0"]))
    assert [each.size for each in service.overview(ADMIN).topics] == [12, 11]
    stored = b"".join(path.read_bytes() for path in project.path.rglob("*") if path.is_file())
    assert not [word for word in (b"password", b"device", b"laptop") if word in stored.lower()]
    assert wants(project) == {"change_address": {"address": 12}, "cards": {"card": 11}}


@pytest.mark.slow
def test_a_studios_worker_follows_an_import_after_a_rest(tmp_path):
    project, now = make_project(tmp_path, support_log(), encoder={"model": str(tmp_path)}), [0.0]
    wants(project)
    worker = TopicSupervisor(project, lambda: now[0])
    worker.tick()
    assert worker.status().state == "done"
    add(project, support_log(["parcel"], 6))
    worker.tick()
    assert worker.status().state == "running"
    eventually(lambda: worker.status().state == "done")
    assert topic(project, "track_parcel")

    add(project, support_log(["parcel"], 1, seed=1))
    worker.tick()
    assert worker.status().state == "done"
    now[0] += REST_SECONDS
    worker.tick()
    assert worker.status().state == "running"
    worker.close()
    project.close()
