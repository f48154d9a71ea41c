import math
import random
from dataclasses import replace

import pytest
import torch
from torch.nn.functional import one_hot

from tests.tiny import COLOUR, toy_corpus
from turnwise.engine.vls.backbone import Segment
from turnwise.engine.vls.common.learner import SampledDialog
from turnwise.engine.vls.paper import objectives
from turnwise.engine.vls.paper.objectives import semi_st_losses, semi_vl_losses, token_losses
from turnwise.engine.vls.paper.sequences import ORDER
from turnwise.storage.records import Act
from turnwise.storage.settings import SELF_TRAININGS

DIALOGS, ONTOLOGY = toy_corpus(6)


def gradient(loss, model):
    weights = list(model.backbone.parameters())
    found = torch.autograd.grad(loss, weights, retain_graph=True, materialize_grads=True)
    return torch.cat([each.flatten() for each in found])


def alike(first, second):
    return bool((first - second).norm() <= 1e-4 * second.norm())


def next_token_odds(model, prefix):
    return model.log_probs(model.hidden(model.embed(prefix), [Segment(len(prefix))])[-1:])[0].exp().tolist()


def prefixes_of_h(learner, turns, role):
    """All that comes before each token of b and a, closing delimiters included."""
    tokens = []
    for turn in turns:
        for kind in ORDER[role]:
            opening, closing = learner.notation.delimiters(kind)
            tokens.append(opening)
            for token in (*turn.tokens[kind], closing):
                if kind in "ba":
                    yield list(tokens)
                tokens.append(token)


def both_layouts(learner, turns):
    return learner.layout(turns, "q"), learner.layout(turns, "p")


@torch.no_grad()
def test_the_kl_is_the_sum_over_every_word_at_every_token_of_h(learner):
    turns = learner.spans(DIALOGS[0])[:2]
    divergences = []
    for in_q, in_p in zip(prefixes_of_h(learner, turns, "q"), prefixes_of_h(learner, turns, "p"), strict=True):
        probs = zip(next_token_odds(learner.q, in_q), next_token_odds(learner.p, in_p), strict=True)
        divergences.append(sum(q * math.log(q / p) for q, p in probs))
    _, kl = semi_vl_losses(learner.q, learner.p, *both_layouts(learner, turns), pull=1.0)
    assert kl.item() == pytest.approx(sum(divergences) / len(divergences), rel=1e-4)
    assert kl.item() > 0.01


def test_h_stays_aligned_when_the_cut_falls_differently_in_the_two_sequences(learner, monkeypatch):
    turns, asked, predict = learner.spans(DIALOGS[0]), [], objectives.predict
    whole = learner.layout(turns, "p")
    monkeypatch.setattr(learner.notation.codec, "window", len(whole.tokens) - whole.latent[2])
    monkeypatch.setattr(objectives, "predict", lambda *given: asked.append(given[2]) or predict(*given))
    q, p = both_layouts(learner, turns)
    assert (p.tokens, len(q.latent) > len(p.latent)) == (whole.tokens[whole.latent[2] :], True)
    semi_vl_losses(learner.q, learner.p, q, p, pull=1.0)
    assert [q.tokens[at] for at in asked[0]] == [p.tokens[at] for at in p.latent]


def test_the_response_loss_reaches_q_by_the_papers_straight_through_formula_alone(learner, monkeypatch):
    q, p = learner.q, learner.p
    q_layout, p_layout = both_layouts(learner, learner.spans(DIALOGS[0]))
    response, _ = semi_vl_losses(q, p, q_layout, p_layout, pull=1.0)

    softmax = objectives.predict(q, q_layout, q_layout.latent).exp()
    inputs = one_hot(torch.tensor(p_layout.tokens), len(p.embeddings)).float()
    inputs[p_layout.latent] += softmax - softmax.detach()
    expected = token_losses(p, p_layout, inputs @ p.embeddings)[1].mean()
    assert response.item() == pytest.approx(token_losses(p, p_layout)[1].mean().item())
    assert gradient(response, q).any()
    assert all(alike(gradient(response, model), gradient(expected, model)) for model in (q, p))

    monkeypatch.setattr(objectives, "straight_through", lambda model, layout, *_: model.embed(layout.tokens))
    assert not gradient(semi_vl_losses(q, p, q_layout, p_layout, pull=1.0)[0], q).any()


def test_kl_pull_scales_the_kls_own_gradient_into_q_and_nothing_else(learner):
    layouts = both_layouts(learner, learner.spans(DIALOGS[0]))
    none, half, full = (semi_vl_losses(learner.q, learner.p, *layouts, pull=pull)[1] for pull in (0.0, 0.5, 1.0))
    assert none.item() == pytest.approx(full.item())
    assert alike(gradient(none, learner.p), gradient(full, learner.p))
    assert alike(2 * gradient(half, learner.q), gradient(none, learner.q) + gradient(full, learner.q))
    assert not alike(gradient(none, learner.q), gradient(full, learner.q))


def test_kl_weight_weighs_the_kl(learner_for):
    learner = learner_for(kl_weight=3.0)
    loss, terms, roles = learner.unsupervised([(learner.spans(DIALOGS[0]), random.Random(0))])
    assert (loss.item(), roles) == (pytest.approx(terms["unlabeled response"] + 3 * terms["kl"]), ("q", "p"))


def test_self_trainings_differ_in_value_by_their_loss_and_in_gradient_by_the_trick(learner_for):
    values, gradients = {}, {}
    for variant in SELF_TRAININGS:
        learner = learner_for(method="semi-st", self_training=variant)
        for module in learner.p.backbone.modules():
            if isinstance(module, torch.nn.Dropout):
                module.p = 0.0
        loss, _, roles = learner.unsupervised([(learner.spans(DIALOGS[0]), random.Random(0))])
        values[variant], gradients[variant] = loss.item(), gradient(loss, learner.p)
        assert (roles, gradient(loss, learner.q).any()) == (("p",), False)
    latent, response = token_losses(learner.p, learner.layout(learner.spans(DIALOGS[0]), "p"))
    for variant, plain in (("response", response.mean()), ("joint", torch.cat([latent, response]).mean())):
        assert values[variant] == values[f"{variant}-stt"] == pytest.approx(plain.item())
        assert alike(gradients[variant], gradient(plain, learner.p))
        assert not alike(gradients[f"{variant}-stt"], gradients[variant])


@pytest.mark.parametrize("stage", ["q", "p", "unlabeled"])
def test_a_batch_is_the_mean_of_its_dialogs_in_any_order_even_with_dropout(learner, stage):
    def pull(numbers, seed=0):
        draws = [SampledDialog(n, random.Random(n + seed)) for n in numbers]
        samples = [(learner.spans(DIALOGS[n])[: n + 1], rng) for n, rng in draws]
        objective = learner.unsupervised(samples) if stage == "unlabeled" else learner.supervised(stage, draws)
        return gradient(objective.loss, learner.p if stage == "p" else learner.q)

    alone = (pull([0]) + pull([2])) / 2
    assert alike(pull([0, 2]), alone)
    assert alike(pull([2, 0]), alone)
    assert not alike(pull([0, 2], seed=10), alone)


@pytest.mark.parametrize("method", ["semi-vl", "semi-st"])
def test_sampling_owes_nothing_to_hidden_labels_or_spans(learner_for, method):
    learner, dialog = learner_for(method=method), replace(DIALOGS[0], turns=DIALOGS[0].turns[:2])
    hidden = {"state": {COLOUR: "size"}, "acts": (Act("bike", "offer", "name", "Which"),), "extra": {"spans": [[0, 5]]}}
    relabeled = replace(dialog, turns=tuple(replace(turn, **hidden) for turn in dialog.turns))
    bare, *others = learner.sample([dialog.without_labels(), dialog, relabeled])
    assert others == [bare, bare]


def test_self_training_samples_h_before_it_reads_the_answer_and_semi_vl_after(learner_for):
    first = DIALOGS[0].turns[0]
    pair = [replace(DIALOGS[0], turns=(replace(first, system=answer),)) for answer in ("Which size?", "Goodbye.")]
    for method, hears in (("semi-st", False), ("semi-vl", True)):
        [one], [other] = learner_for(method=method).sample(pair)
        assert (one.tokens["b"] + one.tokens["a"] != other.tokens["b"] + other.tokens["a"]) == hears


def test_missing_labels_and_the_bots_own_replies_are_no_targets(learner):
    assert not learner.layout(learner.spans(replace(DIALOGS[0], origin="chat")), "p").response
    layout = learner.layout(learner.spans(DIALOGS[0].without_labels()), "p")
    losses = semi_st_losses(learner.p, layout, through=True)
    assert [(loss.item(), loss.requires_grad) for loss in losses] == [(0.0, True)] * 2
