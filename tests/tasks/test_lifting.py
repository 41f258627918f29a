"""What the models say so that a flag can be lifted, and the posts that `reclaim` learns from."""

from collections import Counter
from itertools import product

import polars as pl
import pytest

from support.jobs import QUICK, make_job, request
from uncloak.features.matching.matcher import Matcher
from uncloak.features.matching.slurs import with_neutral_names
from uncloak.lexicon_builder.build.reclaimable import listed_slurs, reclaimable_terms
from uncloak.models.families.dual import DualEncoder
from uncloak.models.hardware import Hardware
from uncloak.models.recipes.load import load_recipe
from uncloak.models.training.job_to_bundle import train
from uncloak.tasks import check
from uncloak.tasks.predictor import Predictor
from uncloak.tasks.prepare import slur_uses
from uncloak.tasks.request import Request
from uncloak.warehouse.errors import UncloakError
from uncloak.warehouse.records import Annotation, Entry, Example

FP32 = Hardware.choose("cpu", "fp32")


def post(text, score, corpus="dynahate", split="train"):
    return Example(text, Annotation(float(score)), corpus, split)


def test_slurs_give_way_to_neutral_names():
    text = "Dykes, a sand nigger and two bitches 😀 and Dykes"
    (hits,) = Matcher(listed_slurs("en")).hits([text])
    assert with_neutral_names(text, hits, "en") == (
        "lesbians, a Arab and two women 😀 and lesbians",
        ["Dykes", "sand nigger", "bitches"],
    )
    assert with_neutral_names(text, hits, "zh") == (text, [])


def test_a_flag_rests_on_slurs_only_if_the_post_passes_without_them(backbone, settings, tmp_path):
    overrides = ["epochs=1", 'lexicon.lists=["gazetteer"]', "disguise.copies=0", "disguise.sample=1", "fast.epochs=0"]
    job = make_job(request("en-hate", backbone["bert"], *overrides), settings, tmp_path / "job")
    predictor = Predictor(train(job, tmp_path / "bundle", FP32).folder, FP32)
    featurizer = predictor._featurizer
    featurizer.reconcile = None
    featurizer.always_flag = type(featurizer.always_flag)([Entry("kike", "always_flag", "en", "", "")])

    class Network:
        """It flags two slurs and one verb, and calls a threat only what has a slur."""

        def stream(self, chunks):
            for text in (text for texts, _ in chunks for text in texts):
                flagged = any(word in text for word in ("dyke", "qu33r", "hate"))
                yield Annotation(float(flagged), kind="threat" if "run" in text else "group_attack"), "full"

    predictor._cascade = Network()
    expected = {
        "us dykes and qu33rs": (True, ["dykes", "qu33rs"]),
        "I hate dykes": (True, None),
        "run, dyke": (True, None),
        "I hate rain": (True, None),
        "a proud tranny": (False, None),
        "a proud kike": (True, None),
    }
    assert [(row["flagged"], row.get("rests_on")) for row in predictor.rows(list(expected))] == list(expected.values())


def test_a_biography_alone_lifts_no_flag(backbone, settings, tmp_path):
    labels = {"proud": (1, 1, 1), "that": (1, 0, 0), "ugly": (0, 0, 0)}
    bios = ["out since school", "Football", None]
    rows = [
        {"text": f"{word} {other} queer", "bio": bio, "label": label}
        for word, other in product(labels, "abcdefghijkl")
        for bio, label in zip(bios, labels[word], strict=True)
    ]
    pl.DataFrame(rows).write_csv(data := tmp_path / "posts.csv")
    wanted = Request("reclaim", data=str(data), backbone=backbone["bert"], overrides=[*QUICK, "epochs=25"])
    folder = train(make_job(wanted, settings, tmp_path / "job"), tmp_path / "bundle", FP32).folder
    texts = [f"{word} a queer" for word in labels]
    said = Predictor(folder, FP32).rows(texts, [bios[0]] * 3)
    assert [(row["reclaimed"], row.get("harmless_slurs")) for row in said] == [
        (True, ["queer"]),
        (True, None),
        (False, None),
    ]

    checked = [{"text": text, "flagged": True, "rests_on": ["queer"], "lifted": None} for text in texts]
    check._lift_flags(checked, "en", {("reclaim", 1): folder}, settings)
    assert [row["flagged"] for row in checked] == [False, True, True]
    assert checked[0]["lifted"].endswith(": queer")


def test_training_posts_have_a_slur_and_each_corpus_repeats_its_rarer_label():
    attacks = [post(f"attack {number} on faggots", 1) for number in range(5)]
    others = [post("we dykes are so happy", 0), post("no slur here", 1), post("us queers", 0, split="test")]
    in_group = [post(f"gay post {number}", number > 0, "queerreclaimlex") for number in range(4)]
    uses = slur_uses.slur_uses([*attacks, *others, *in_group], "en")
    assert {e.text: e.gold.score for e in uses if e.corpus == "dynahate"} == {
        **{attack.text: 0 for attack in attacks},
        "we dykes are so happy": 1,
        "us queers": 1,
    }
    mixed = slur_uses.mixed(uses, load_recipe("reclaim", ["mix.generated=200"]))
    counts = Counter((e.corpus, e.gold.score) for e in mixed if e.split == "train")
    assert [counts[key] for key in product(["dynahate", "queerreclaimlex"], [0, 1])] == [5, 3, 3, 3]
    assert min(counts["generated", 0], counts["generated", 1]) > 70
    assert [e.text for e in mixed if e.split == "test"] == ["us queers"]


def test_a_model_judges_only_the_slurs_for_groups_that_its_posts_are_about():
    terms = {entry.term for entry in reclaimable_terms([post("a proud queer", 1)], "en", "own", "own", False)}
    assert {"queers", "faggot"} <= terms and "nigga" not in terms


@pytest.mark.parametrize(("recipe", "score"), [("reclaim", 0.1), ("reclaim-paper", 0.8)])
def test_a_long_post_gets_its_worst_window_or_as_in_the_paper_its_first(recipe, score):
    model = DualEncoder.__new__(DualEncoder)
    model.__dict__["recipe"] = load_recipe(recipe)
    assert model.decode("", [], [0.8, 0.1, 0.9], 0.5).score == score


def test_public_corpora_have_no_biographies_and_no_italian():
    assert not Request("reclaim").plan().recipe.features.bio
    with pytest.raises(UncloakError, match="is for it, but queerreclaimlex is in en"):
        Request("reclaim-paper").plan()
