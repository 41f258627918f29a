"""`zh-quads-paper` follows SLAF where `zh-quads` and stored models do not."""

import pytest
import torch

from uncloak.features.featurizer import Featurizer
from uncloak.features.lang.zh.shapes import NO_SHAPES
from uncloak.features.tokens.tokenizer import Tokenizer
from uncloak.models.families.slaf.grid import CHANNELS
from uncloak.models.families.slaf.tagging import VolumetricTagging
from uncloak.models.recipes.load import load_recipe
from uncloak.models.recipes.schema import SLAFSettings
from uncloak.warehouse.licences import OWN
from uncloak.warehouse.records import Entry

PAPER = load_recipe("zh-quads-paper")


@pytest.mark.parametrize("multi_label", [True, False])
def test_the_loss_is_the_mean_over_posts_whatever_their_lengths(multi_label):
    torch.manual_seed(0)
    tagging, lengths = VolumetricTagging(8, SLAFSettings(multi_label=multi_label)), [2, 9]
    scores, gold = tagging(torch.randn(2, 9, 8)), torch.zeros(2, CHANNELS, 9, 9)
    gold[:, :, 0, 1] = 1
    mask = torch.arange(9) < torch.tensor(lengths)[:, None]
    alone = [tagging.loss(scores[[post]], gold[[post]], mask[[post]]) for post in range(2)]
    torch.testing.assert_close(tagging.loss(scores, gold, mask), sum(alone) / 2)


def test_equation_10_is_scaled_unless_the_recipe_says_otherwise():
    hidden, paper, stored = torch.randn(1, 5, 8), VolumetricTagging(8, PAPER.slaf), VolumetricTagging(8, SLAFSettings())
    stored.load_state_dict(paper.state_dict())
    product = paper.rows(hidden) @ paper.columns(hidden).mT
    torch.testing.assert_close(paper(hidden), product)
    torch.testing.assert_close(stored(hidden), product / 8)


@pytest.mark.parametrize(
    ("overrides", "inside_a_word"), [([], [0, 1, 3, 0]), (["features.substrings=false"], [0, 0, 0, 0])]
)
def test_a_term_inside_a_word_reaches_the_priors_but_is_no_hit(overrides, inside_a_word, backbone):
    settings = load_recipe("zh-quads-paper", overrides).features
    lexicon = [Entry("幕后", "phrase", "zh", OWN, OWN, ("Region",)), Entry("开幕后来", "allowed", "zh", OWN, OWN)]
    featurize = Featurizer.learn(settings, Tokenizer(backbone["bert"], settings), lexicon, NO_SHAPES, [])
    features, hits = featurize(["屏幕后面", "幕后", "开幕后来"])
    inside, alone, allowed = (windows[0] for windows in features.posts)
    assert inside.boundaries[1:-1].tolist() == inside_a_word
    assert alone.prior.max() == 1.5  # It is not counted twice, as an overlap.
    assert not allowed.boundaries.any()
    assert [len(found) for found in hits] == [0, 1, 0]
