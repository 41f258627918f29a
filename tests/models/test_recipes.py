import json
from dataclasses import asdict

import pytest

from uncloak.models.recipes.load import BUILT_IN, load_recipe, recipe_from
from uncloak.tasks.request import Request
from uncloak.warehouse.errors import UncloakError


@pytest.mark.parametrize("name", BUILT_IN)
def test_built_in_recipes_survive_json(name):
    recipe = load_recipe(name)
    assert recipe.name == name
    assert recipe_from(json.loads(json.dumps(asdict(recipe)))) == recipe


def test_a_file_extends_a_built_in_and_overrides_come_last(tmp_path):
    (tmp_path / "mine.toml").write_text('extends = "vi-spans"\n[[stages]]\n[[stages]]\n[features]\nwindow = 64\n')
    recipe = load_recipe(str(tmp_path / "mine.toml"), ["epochs=7", "stages.1.rate=1", "features.unit=word"])
    assert (recipe.name, recipe.features.window, recipe.features.unit, recipe.features.mask) == (
        "mine",
        64,
        "word",
        "graded",
    )
    assert [(stage.epochs, stage.rate) for stage in recipe.stages] == [(7, 3e-5), (7, 1.0)]


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("epoch=1", "Did you mean 'epochs'"),
        ("seed=1", "Did you mean 'split.seed' or 'train.seed'"),
        ("train.batchsize=1", "Did you mean 'train.batch_size'"),
        ("stages.3.epochs=1", "Unknown recipe key"),
        ("epochs=many", "must be of type int"),
        ("epochs=0", "at least one epoch"),
        ("rate=nan", "zero or more"),
        ("features.unit=char", "token, syllable, word"),
        ("features.overlap=100", "twice"),
        ("epochs", "KEY=VALUE"),
    ],
)
def test_a_bad_override_says_what_is_wrong(override, message):
    with pytest.raises(UncloakError, match=message):
        load_recipe("vi-spans", [override])


def test_registered_names_keep_experiments_out_of_production():
    names = [Request("zh-hate", corpus).plan().name for corpus in (None, "cold", "toxicn", "cold+toxicn")]
    assert names == ["zh-hate", "zh-hate", "zh-hate-toxicn", "zh-hate-cold+toxicn"]
    with pytest.raises(UncloakError, match="is for zh"):
        Request("zh-hate", "vihos").plan()
