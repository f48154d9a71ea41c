from dataclasses import replace

import pytest
import torch

from tests.tiny import NAME, toy_corpus
from turnwise.engine.text.templates import Delexicaliser
from turnwise.engine.vls.backbone import Segment
from turnwise.engine.vls.compact import objectives
from turnwise.engine.vls.compact.examples import TrainingExample
from turnwise.engine.vls.compact.network import CandidateTokens, HeadInput
from turnwise.engine.vls.compact.objectives import Batch, latent_loss, response_loss, semi_st_losses, semi_vl_losses
from turnwise.engine.vls.compact.tokens import Source
from turnwise.storage.records import Dialog, Turn

DIALOGS, ONTOLOGY = toy_corpus(3, seed=7)


def batches(trainer, dialogs=DIALOGS):
    codec = trainer.learner.q.codec(ONTOLOGY)
    lessons = [
        TrainingExample.labeled(dialog, codec, Delexicaliser(codec.lexicon, {}), counted=False) for dialog in dialogs
    ]
    return [Batch([lesson.tape(codec, role) for lesson in lessons]) for role in "qp"]


def next_token_odds(network, tape, index, options):
    """From the prefix alone, with nothing packed and nothing after it."""
    end = tape.latent_positions[index]
    states = network(network.embed(tape.tokens[:end], tape.tags[:end]), [Segment(end)])
    return network.log_probs(states, [HeadInput(0, end, tape.evidence[index])], CandidateTokens.of([options]))[0].exp()


def gradient(loss, model):
    return torch.autograd.grad(loss, model.network.outputs, retain_graph=True, allow_unused=True)[0]


def test_the_kl_term_equals_enumeration_over_each_prefix(unsure):
    q_batch, p_batch = batches(unsure)
    divergences = []
    for q_tape, p_tape in zip(q_batch.tapes, p_batch.tapes, strict=True):
        tokens = []
        for pick in (pick for pick in q_tape.picks if pick.shared):
            options = {token: source for token, source in pick.options.items() if source != Source.ANSWER}
            q = next_token_odds(unsure.learner.q.network, q_tape, pick.index, options)
            p = next_token_odds(unsure.learner.p.network, p_tape, pick.index, options)
            tokens.append(sum(a * torch.log(a / b) for a, b in zip(q, p, strict=True)).item())
        divergences.append(sum(tokens) / len(tokens))
    kl = semi_vl_losses(unsure.learner.q, unsure.learner.p, q_batch, p_batch, pull=0.1).kl
    assert kl.item() > 1e-3
    assert kl.item() == pytest.approx(sum(divergences) / len(divergences), rel=1e-3)


def test_the_response_loss_reaches_q_only_straight_through(unsure, monkeypatch):
    q_batch, p_batch = batches(unsure)
    through, *_ = semi_vl_losses(unsure.learner.q, unsure.learner.p, q_batch, p_batch, pull=1)
    assert gradient(through, unsure.learner.q).abs().sum() > 0
    monkeypatch.setattr(objectives, "straight_through", lambda network, batch, *_: batch.embed(network))
    plain, *_ = semi_vl_losses(unsure.learner.q, unsure.learner.p, q_batch, p_batch, pull=1)
    assert gradient(plain, unsure.learner.q) is None
    assert plain.item() == pytest.approx(through.item())


def test_pull_scales_what_the_kl_does_to_q_and_not_to_p(unsure, monkeypatch):
    monkeypatch.setattr(objectives, "straight_through", lambda network, batch, *_: batch.embed(network))
    full, tenth = (
        semi_vl_losses(unsure.learner.q, unsure.learner.p, *batches(unsure), pull=pull)[1] for pull in (1, 0.1)
    )
    assert gradient(full, unsure.learner.q).abs().sum() > 0
    torch.testing.assert_close(gradient(tenth, unsure.learner.q), 0.1 * gradient(full, unsure.learner.q))
    torch.testing.assert_close(gradient(tenth, unsure.learner.p), gradient(full, unsure.learner.p))


def test_the_order_of_a_batch_changes_nothing(unsure):
    def losses(dialogs):
        q_batch, p_batch = batches(unsure, dialogs)
        return torch.stack(
            [
                latent_loss(unsure.learner.q.network, q_batch, q_batch.hidden(unsure.learner.q.network)),
                response_loss(unsure.learner.p, p_batch, p_batch.hidden(unsure.learner.p.network)),
                *semi_vl_losses(unsure.learner.q, unsure.learner.p, q_batch, p_batch, pull=1),
            ]
        )

    torch.testing.assert_close(losses(DIALOGS), losses(DIALOGS[::-1]))


def test_p_is_offered_nothing_that_only_its_coming_answer_says(unsure):
    def offered(answer):
        dialog = Dialog("d", (Turn("A bike", answer, {NAME: "dontcare"}, ()),))
        return [[pick.options for pick in batch.tapes[0].picks] for batch in batches(unsure, [dialog])]

    unsure.learner.q.memory = replace(
        unsure.learner.q.memory, counts={NAME: {"Kestrel": 2}}
    )  # too many names to list them all
    (q_otter, p_otter), (q_heron, p_heron) = offered("Try the Otter"), offered("Try the Heron")
    assert p_otter == p_heron
    assert q_otter != q_heron


def test_a_value_that_only_the_system_said_gets_no_kl(unsure):
    tape = batches(unsure)[0].tapes[0]
    name = tape.codec.value(DIALOGS[0].turns[2].state[NAME])
    unshared = [tape.tokens[tape.latent_positions[pick.index]] for pick in tape.picks if not pick.shared]
    assert unshared[0] == name[0]
    assert set(unshared) <= set(name)


def test_self_training_goes_straight_through_its_own_labels_if_asked(unsure):
    p, batch = unsure.learner.p, batches(unsure)[1]
    (through, _), (plain, latent) = (semi_st_losses(p, batch, through=through) for through in (True, False))
    assert through.item() == pytest.approx(plain.item())
    assert not torch.allclose(gradient(through, p), gradient(plain, p))
    torch.testing.assert_close(gradient(plain, p), gradient(response_loss(p, batch, batch.hidden(p.network)), p))
    assert latent.item() == pytest.approx(latent_loss(p.network, batch, batch.hidden(p.network)).item())


def test_a_state_after_an_unlabeled_turn_teaches_nothing(unsure):
    *earlier, last = DIALOGS[0].turns
    dialog = Dialog("d", (*Dialog("d", tuple(earlier)).without_labels().turns, last))
    [tape] = batches(unsure, [dialog])[1].tapes
    assert {token.kind for pick in tape.picks for token in pick.targets} == {"act", "end acts"}
    assert (tape.state, len(tape.reply_positions)) == (last.state, len(tape.codec.template(last.system)))


def test_unlabeled_turns_and_chat_replies_teach_nothing(unsure):
    _, p_batch = batches(unsure, [replace(DIALOGS[0].without_labels(), origin="chat")])
    assert (p_batch.tapes[0].picks, p_batch.tapes[0].reply_positions) == ([], [])
