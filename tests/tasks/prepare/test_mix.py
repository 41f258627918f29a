"""Recipes that mix sources, and what stays a pure benchmark."""

from collections import Counter
from dataclasses import replace

import pytest

from support.jobs import make_job, request
from uncloak.flows.commands.demo import SAMPLE
from uncloak.models.recipes.load import load_recipe
from uncloak.tasks.prepare import mix
from uncloak.tasks.request import Request
from uncloak.warehouse.errors import UncloakError
from uncloak.warehouse.inputs.examples import read_lexicon
from uncloak.warehouse.inputs.featurizer_files import FeaturizerFiles
from uncloak.warehouse.inputs.recipe_sections import MixSettings
from uncloak.warehouse.records import Annotation, Example, Span
from uncloak.warehouse.tables.review import TERM_DECISIONS

OWN_FILE = str(SAMPLE / "zh.jsonl")


def test_the_default_uses_only_data_that_a_company_may_use():
    plan = Request("zh-hate").plan()
    assert (plan.corpora, plan.licence) == (["cold", "swsr"], "Apache-2.0")
    assert plan.recipe.mix.generated and plan.recipe.mix.weights["reviews"] == 1
    research = Request("zh-hate", overrides=["mix.research=true"]).plan()
    assert (research.corpora, research.licence) == (["cold", "swsr", "toxicn"], "CC-BY-NC-ND-4.0")


def test_a_named_corpus_is_the_benchmark_with_nothing_mixed_in():
    assert Request("zh-hate", "cold").plan().recipe.mix == MixSettings()
    assert Request("zh-hate", "cold", overrides=["mix.weights.swsr=1"]).plan().corpora == ["cold", "swsr"]


def test_an_own_file_joins_the_mix_only_if_it_is_given_a_weight():
    alone = Request("zh-hate", data=OWN_FILE).plan()
    assert (alone.corpora, alone.recipe.mix) == ([], MixSettings({"reviews": 1}))
    assert Request("zh-hate", data=OWN_FILE, overrides=["mix.weights.own=2"]).plan().corpora == ["cold", "swsr"]


@pytest.mark.parametrize(("source", "message"), [("sccd", "Unknown source"), ("vihos", "is for zh")])
def test_nothing_is_trained_on_the_outside_suite_or_another_language(source, message):
    with pytest.raises(UncloakError, match=message):
        Request("zh-hate", overrides=[f"mix.weights.{source}=1"]).plan()


def test_weights_choose_a_share_and_the_test_split_stays_the_corpus_s():
    examples = [
        Example(f"{corpus}{split}，第{number}条普通的评论", Annotation(number % 2), corpus, split)
        for corpus in ("cold", "swsr")
        for split in ("train", "validation", "test")
        for number in range(1000)
    ]
    recipe = replace(load_recipe("zh-hate"), mix=MixSettings({"cold": 0.25}, generated=240))
    sizes = Counter((example.corpus, example.split) for example in mix.mixed(examples, recipe))
    assert 200 < sizes["cold", "train"] < 300
    assert (sizes["cold", "test"], sizes["swsr", "train"], sizes["swsr", "test"]) == (1000, 1000, 0)
    assert (sizes["generated", "train"], sizes["generated", "test"]) == (pytest.approx(240, abs=10), 0)


def test_the_gazetteer_supplies_kinds_but_not_from_everyday_senses():
    examples = [
        Example("你个傻逼", Annotation(1.0), "own", "train"),
        Example("废物要分类，你真烦", Annotation(1.0), "own", "train"),
        Example("你个废物", Annotation(1.0, (Span(2, 4, "废物"),)), "own", "train"),
        Example("别说傻逼", Annotation(0.0), "own", "train"),
    ]
    labelled = mix.with_term_labels(examples, load_recipe("zh-hate"))
    assert [example.gold.kind for example in labelled] == ["insult", None, "insult", None]


def test_a_rejected_term_does_not_return_from_a_word_list(backbone, settings, warehouse, tmp_path):
    (tmp_path / "terms.csv").write_text("term\n咕噜怪\n啪叽虫\n", "utf-8")
    decision = {"decided_at": 0, "lang": "zh", "term": "咕噜怪", "accepted": False, "categories": []}
    with warehouse.lock():
        warehouse.append(TERM_DECISIONS, TERM_DECISIONS.from_rows([decision]))
    wanted = request("zh-hate", backbone["bert"], f"lexicon.files={tmp_path / 'terms.csv'}", "disguise.copies=0")
    job = make_job(wanted, settings, tmp_path / "job")
    assert [entry.term for entry in read_lexicon(FeaturizerFiles(job.featurizer).lexicon)] == ["啪叽虫"]


def test_the_english_mix_drops_insults_that_a_corpus_calls_harmless_and_keeps_its_groups():
    assert Request("en-hate").plan().corpora == ["hatemoji", "toxic-spans"]
    posts = [
        Example("stupid idiot waiter", Annotation(0), "hatemoji", "train"),
        Example("never say kike", Annotation(0), "hatemoji", "train"),
        Example("what an idiot", Annotation(0), "hatemoji", "test"),
        Example("no 👳 in government", Annotation(1, groups=("others",)), "hatemoji", "train"),
    ]
    mixed = mix.mixed(posts, load_recipe("en-hate", ["mix.generated=2"]))
    assert [post for post in mixed if post.corpus == "hatemoji"] == posts[1:]
