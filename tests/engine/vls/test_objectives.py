from dataclasses import replace

import pytest
import torch

from tests.tiny import NAME, toy_corpus
from turnwise.engine.text.templates import Delexicaliser
from turnwise.engine.vls.backbone import Segment
from turnwise.engine.vls.common.codec import Source
from turnwise.engine.vls.common.examples import TrainingExample
from turnwise.engine.vls.compact import objectives
from turnwise.engine.vls.compact.model import CandidateTokens, HeadInput
from turnwise.engine.vls.compact.objectives import Batch, latent_loss, response_loss, semi_st_losses, semi_vl_losses
from turnwise.engine.vls.compact.sequences import lay_out
from turnwise.storage.records import Dialog, Turn

DIALOGS, ONTOLOGY = toy_corpus(3, seed=7)


def batches(trainer, dialogs=DIALOGS):
    codec = trainer.learner.q.codec(ONTOLOGY)
    examples = [
        TrainingExample.labeled(dialog, codec, Delexicaliser(codec.lexicon, {}), counted=False) for dialog in dialogs
    ]
    return [Batch([lay_out(example, codec, role) for example in examples]) for role in "qp"]


def next_token_odds(network, sequence, index, options):
    """From the prefix alone, with nothing packed and nothing after it."""
    end = sequence.latent_positions[index]
    states = network(network.embed(sequence.tokens[:end], sequence.tags[:end]), [Segment(end)])
    return network.log_probs(states, [HeadInput(0, end, sequence.evidence[index])], CandidateTokens.of([options]))[
        0
    ].exp()


def gradient(loss, model):
    return torch.autograd.grad(loss, model.network.outputs, retain_graph=True, allow_unused=True)[0]


def test_the_kl_term_equals_enumeration_over_each_prefix(unsure):
    q_batch, p_batch = batches(unsure)
    divergences = []
    for q_sequence, p_sequence in zip(q_batch.sequences, p_batch.sequences, strict=True):
        tokens = []
        for decision in (decision for decision in q_sequence.decisions if decision.shared):
            options = {token: source for token, source in decision.options.items() if source != Source.ANSWER}
            q = next_token_odds(unsure.learner.q.network, q_sequence, decision.index, options)
            p = next_token_odds(unsure.learner.p.network, p_sequence, decision.index, options)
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


def test_p_is_offered_nothing_that_only_its_coming_answer_says(unsure, monkeypatch):
    def offered(answer):
        dialog = Dialog("d", (Turn("A bike", answer, {NAME: "dontcare"}, ()),))
        return [[decision.options for decision in batch.sequences[0].decisions] for batch in batches(unsure, [dialog])]

    too_many_to_list = replace(unsure.learner.q.stats, counts={NAME: {"Kestrel": 2}})
    monkeypatch.setattr(unsure.learner.q, "stats", too_many_to_list)
    (q_otter, p_otter), (q_heron, p_heron) = offered("Try the Otter"), offered("Try the Heron")
    assert p_otter == p_heron
    assert q_otter != q_heron


def test_a_value_that_only_the_system_said_gets_no_kl(unsure):
    sequence = batches(unsure)[0].sequences[0]
    name = sequence.codec.value(DIALOGS[0].turns[2].state[NAME])
    unshared = [
        sequence.tokens[sequence.latent_positions[decision.index]]
        for decision in sequence.decisions
        if not decision.shared
    ]
    assert unshared[0] == name[0]
    assert set(unshared) <= set(name)


def test_self_training_goes_straight_through_its_own_labels_if_asked(unsure):
    p, batch = unsure.learner.p, batches(unsure)[1]
    (through, _), (plain, latent) = (semi_st_losses(p, batch, through=through) for through in (True, False))
    assert through.item() == pytest.approx(plain.item())
    assert not torch.allclose(gradient(through, p), gradient(plain, p))
    torch.testing.assert_close(gradient(plain, p), gradient(response_loss(p, batch, batch.hidden(p.network)), p))
    assert latent.item() == pytest.approx(latent_loss(p.network, batch, batch.hidden(p.network)).item())


def test_a_state_after_an_unlabeled_turn_is_no_target(unsure):
    *earlier, last = DIALOGS[0].turns
    dialog = Dialog("d", (*Dialog("d", tuple(earlier)).without_labels().turns, last))
    [sequence] = batches(unsure, [dialog])[1].sequences
    assert {token.kind for decision in sequence.decisions for token in decision.targets} == {"act", "end acts"}
    assert (sequence.state, len(sequence.reply_positions)) == (last.state, len(sequence.codec.template(last.system)))


def test_unlabeled_turns_and_chat_replies_are_no_targets(unsure):
    _, p_batch = batches(unsure, [replace(DIALOGS[0].without_labels(), origin="chat")])
    assert (p_batch.sequences[0].decisions, p_batch.sequences[0].reply_positions) == ([], [])
