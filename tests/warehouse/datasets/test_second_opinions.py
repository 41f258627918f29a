"""How a corpus's label and a second opinion become one."""

import tomllib

import pytest

from uncloak.warehouse.datasets import second_opinions
from uncloak.warehouse.inputs.examples import text_key
from uncloak.warehouse.records import KINDS, Annotation, Example

SEXIST, HARMLESS = Annotation(1.0, kind="group_attack", groups=("Sexism",)), Annotation(0.0)


@pytest.mark.parametrize(
    ("gold", "opinion", "in_training", "in_validation"),
    [
        (HARMLESS, "harmless", 0, 0),
        (HARMLESS, "borderline", 0.25, 0),
        (SEXIST, "harmless", 0.5, 0),
        (SEXIST, "borderline", 0.75, 1),
        (HARMLESS, "insult", 1, 1),
    ],
)
def test_only_training_posts_get_a_graded_label(gold, opinion, in_training, in_validation):
    scores = [second_opinions.reconcile(gold, opinion, graded).score for graded in (True, False)]
    assert scores == [in_training, in_validation]


def test_test_posts_and_a_teams_own_posts_keep_their_labels(tmp_path, monkeypatch):
    monkeypatch.setattr(second_opinions, "FILE", tmp_path / "opinions.toml")
    second_opinions.FILE.write_text(f'threat = "{text_key("你等着")[:10]}"')
    places = [("cold", "test"), ("own", "train"), ("swsr", "train")]
    examples = [Example("你等着", SEXIST, corpus, split) for corpus, split in places]
    expected = Example("你等着", Annotation(1.0, kind="threat", groups=("Sexism",)), "swsr", "train")
    assert second_opinions.reconciled([*examples, Example("你好", HARMLESS, "swsr", "train")]) == {2: expected}


def test_each_post_in_the_shipped_file_has_one_known_label():
    labelled = tomllib.loads(second_opinions.FILE.read_text())
    keys = " ".join(labelled.values()).split()
    assert labelled.keys() == {*KINDS, *second_opinions.SCORES}
    assert len(set(keys)) == len(keys)
    assert set(map(len, keys)) == {second_opinions.KEY_LENGTH}
