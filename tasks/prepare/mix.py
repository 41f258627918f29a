"""Mixes a recipe's sources by their weights, and adds generated posts."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from uncloak.features.augment.generated import VALIDATION_FRAMES, PostGenerator, clauses
from uncloak.features.lang.languages import language
from uncloak.features.matching.matcher import Matcher
from uncloak.lexicon_builder.build.word_lists import GAZETTEER, gazetteer_entries
from uncloak.models.recipes.schema import Recipe
from uncloak.warehouse.datasets import second_opinions
from uncloak.warehouse.datasets.corpora import CORPORA
from uncloak.warehouse.errors import UncloakError
from uncloak.warehouse.fingerprint import file_sha256, fingerprint
from uncloak.warehouse.inputs.examples import text_key
from uncloak.warehouse.records import GROUPS, KINDS, Example, Split

_WHOLE_WORD = r"(?!(?<=[a-z])[a-z]){}(?!(?<=[a-z])[a-z])"
"""Neither end lies between two Latin letters: "women" does not name men."""


def fingerprint_of(recipe: Recipe) -> str:
    """The fingerprint of all that this module reads beside the posts."""
    folder = language(recipe.lang).folder
    files = sorted([*folder.glob("frames/*.toml"), *folder.glob("slots.toml"), *folder.glob("gazetteer.tsv")])
    files += [second_opinions.FILE] * recipe.mix.second_opinions
    uses_gazetteer = GAZETTEER in recipe.lexicon.lists
    return fingerprint(recipe.mix.weights, recipe.mix.generated, uses_gazetteer, list(map(file_sha256, files)))


def mixed(examples: Sequence[Example], recipe: Recipe) -> list[Example]:
    """The share of each source that its weight asks for, and the generated posts. The test split is the corpus's.

    A post with a second opinion is kept whatever the share, since its label is the surer for it.
    """
    reread = second_opinions.reconciled(examples) if recipe.mix.second_opinions else {}

    def is_kept(example: Example) -> bool:
        if example.split == "test":
            return example.corpus in recipe.corpus.split("+")
        draw = int(text_key(example.text)[:8], 16) / 16**8  # The same for a post in every training.
        return draw < recipe.mix.weights.get(example.corpus, 1)

    examples = [reread.get(place, example) for place, example in enumerate(examples)]
    kept = [example for place, example in enumerate(examples) if place in reread or is_kept(example)]
    if not recipe.mix.generated:
        return kept
    kept = _without_missed_insults(kept, recipe.lang)
    generator = post_generator(recipe.lang)
    kept = [_with_named_groups(example, generator.group_names) for example in kept]
    known = {text_key(example.text) for example in examples}
    for example in _generated(generator, examples, recipe.mix.generated):
        if (key := text_key(example.text)) not in known:
            known.add(key)
            kept.append(example)
    return kept


def with_term_labels(examples: Sequence[Example], recipe: Recipe) -> list[Example]:
    """Give abusive training posts without a kind the kind and the groups of the gazetteer's terms in them."""
    labelled = list(examples)
    if GAZETTEER not in recipe.lexicon.lists:
        return labelled
    entries = {entry.term: entry for entry in gazetteer_entries(recipe.lang)}
    places = [n for n, e in enumerate(examples) if e.split == "train" and e.gold.score and not e.gold.kind]
    for place, hits in zip(
        places, Matcher(list(entries.values())).hits([examples[n].text for n in places]), strict=True
    ):
        gold = examples[place].gold
        offending = [
            entries[hit.term]
            for hit in hits
            if not entries[hit.term].ambiguous or any(s.start < hit.end and hit.start < s.end for s in gold.spans or ())
        ]
        if offending:
            kind = min((entry.kind or "insult" for entry in offending), key=KINDS.index)
            groups = tuple(group for group in GROUPS if any(group in entry.categories for entry in offending))
            labelled[place] = replace(examples[place], gold=replace(gold, kind=kind, groups=gold.groups or groups))
    return labelled


def post_generator(lang: str) -> PostGenerator:
    """The generator of a language that has frames."""
    if not (language(lang).folder / "frames").is_dir():
        raise UncloakError(f"There are no frames to generate posts in {lang} from. Set mix.generated=0.")
    return PostGenerator(language(lang).folder)


def _without_missed_insults(examples: Sequence[Example], lang: str) -> list[Example]:
    """Some corpora call a post harmless that insults or swears. That would contradict the generated posts."""
    doubted = {name for name, corpus in CORPORA.items() if corpus.misses_insults}
    texts = [e.text for e in examples if e.corpus in doubted and e.split != "test" and not e.gold.score]
    terms = [entry for entry in gazetteer_entries(lang) if entry.kind != "group_attack" and not entry.ambiguous]
    rude = {text for text, hits in zip(texts, Matcher(terms).hits(texts), strict=True) if hits}
    return [example for example in examples if example.text not in rude]


def _with_named_groups(example: Example, names: Sequence[tuple[str, str]]) -> Example:
    """A corpus files a post under the topic that it was searched for. If it names only other groups, those count."""
    if not example.gold.groups or example.corpus not in CORPORA:
        return example
    present = [(re.escape(name), group) for name, group in names if name in example.text]
    named = {group for name, group in present if re.search(_WHOLE_WORD.format(name), example.text)}
    if not named or named.intersection(example.gold.groups):
        return example
    return replace(example, gold=replace(example.gold, groups=tuple(group for group in GROUPS if group in named)))


def _generated(generator: PostGenerator, examples: Sequence[Example], count: int) -> Iterator[Example]:
    counts: dict[Split, int] = {"train": count, "validation": count // VALIDATION_FRAMES}
    for split, size in counts.items():
        harmless = [example.text for example in examples if example.split == split and not example.gold.score]
        yield from generator.posts(size, split, [clause for text in harmless for clause in clauses(text)], split)
