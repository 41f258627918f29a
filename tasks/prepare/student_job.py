"""Writes the job of a built-in model: its texts, and a featurizer that holds nothing from outside lists."""

import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np

from uncloak.features.augment import extra_texts
from uncloak.features.augment.generated import clauses
from uncloak.features.featurizer import Featurizer
from uncloak.features.lang.languages import language
from uncloak.features.lang.pinned import Pinned
from uncloak.features.lang.record import Evidence
from uncloak.features.tokens.pruned import prune
from uncloak.features.tokens.tokenizer import Tokenizer
from uncloak.lexicon_builder.build.everyday import everyday_words
from uncloak.lexicon_builder.build.merge_lists import merged_and_counted
from uncloak.lexicon_builder.build.word_lists import GAZETTEER, gazetteer_entries
from uncloak.models.bundle import Bundle
from uncloak.models.families.registry import student_recipe
from uncloak.models.job import Job
from uncloak.models.recipes.schema import Recipe
from uncloak.tasks.built_in import NAMES
from uncloak.tasks.prepare.extra_texts import real_clauses
from uncloak.tasks.prepare.features import CHUNK_POSTS, feature_table
from uncloak.tasks.prepare.mix import post_generator
from uncloak.tasks.prepare.split import in_split, stored_split
from uncloak.tasks.request import Request
from uncloak.warehouse.datasets.corpora import CORPORA
from uncloak.warehouse.errors import UncloakError
from uncloak.warehouse.fingerprint import file_sha256
from uncloak.warehouse.inputs.examples import extra_text_table, lexicon_table, read_lexicon, split_table, text_key
from uncloak.warehouse.inputs.featurizer_files import FeaturizerFiles
from uncloak.warehouse.inputs.recipe_sections import LexiconSettings
from uncloak.warehouse.licences import NON_COMMERCIAL
from uncloak.warehouse.records import GENERATED, Array, Entry, Example, ExtraText
from uncloak.warehouse.settings import Settings
from uncloak.warehouse.tables.training import FEATURES, LEXICONS, SPLITS, VARIANTS

log = logging.getLogger(__name__)


def write_student_job(
    teacher: Bundle, generated: int, unlabelled: int, epochs: int, job: Job, settings: Settings
) -> Array:
    """Write the job for a student of `teacher`. Returns the teacher's id of each of the student's tokens."""
    examples = _teachers_posts(teacher, settings)
    recipe = _recipe(teacher.recipe, epochs)
    full = Featurizer.load(teacher.recipe.features, teacher.featurizer)
    lexicon = _lexicon(teacher, in_split(examples, "train"))
    texts = _unlabelled(examples, unlabelled, settings)
    examples += _generated(examples, recipe.lang, generated)
    # The copies are not stored in the bundle, so they may have the split characters of the teacher's outside table.
    copies = list(extra_texts.disguised_copies(examples, lexicon, full.tables.shapes, recipe.lang, recipe.disguise))

    learnt = [*in_split([*examples, *(copy.example for copy in copies)], "train"), *(t.example for t in texts)]
    teacher_ids = _write_featurizer(teacher, full, lexicon, learnt, FeaturizerFiles(job.featurizer))
    featurizer = Featurizer.load(recipe.features, job.featurizer)
    log.info("Featurizing %d posts, %d copies and %d unlabelled texts", len(examples), len(copies), len(texts))
    SPLITS.write_version(split_table(examples, recipe.name), job.split)
    FEATURES.write_version(feature_table(featurizer, examples), job.features)
    for extra, file, features in (
        (copies, job.variants, job.variant_features),
        (texts, job.unlabelled, job.unlabelled_features),
    ):
        VARIANTS.write_version(extra_text_table(extra, examples), file)
        FEATURES.write_version(feature_table(featurizer, [text.example for text in extra]), features)

    lineage = teacher.manifest.lineage
    own_lexicon = file_sha256(FeaturizerFiles(job.featurizer).lexicon)[:16]
    lineage = replace(
        lineage,
        name=recipe.name,
        request=asdict(Request(recipe.name)),  # A retraining makes the full default model.
        fingerprints={"split": lineage.fingerprints["split"], "lexicon": own_lexicon, "features": own_lexicon},
        files={"split": lineage.files["split"]},
        sizes=dict(Counter(str(example.split) for example in examples)),
    )
    job.describe(recipe, lineage)
    return teacher_ids


def _teachers_posts(teacher: Bundle, settings: Settings) -> list[Example]:
    """The labelled posts of a model whose student anyone may be given."""
    recipe, lineage = teacher.recipe, teacher.manifest.lineage
    if teacher.is_student_alone or recipe.family != "explainer" or recipe.lang not in NAMES:
        raise UncloakError(f"The teacher must be a full model of the recipe {' or '.join(NAMES.values())}.")
    if lineage.licence in NON_COMMERCIAL:
        raise UncloakError(f"The teacher's data has the licence {lineage.licence}, so a company may not use it.")
    if not (examples := stored_split(teacher, settings)):
        raise UncloakError("The teacher's labelled posts are not in this warehouse. Use the home that trained it.")
    if private := {example.corpus for example in examples} - {*CORPORA, GENERATED}:
        raise UncloakError(
            f"The teacher has learnt from your own posts ({', '.join(sorted(private))}), which a built-in model must "
            "not hold. Train one in a fresh home."
        )
    return examples


def _recipe(teachers: Recipe, epochs: int) -> Recipe:
    """The student's recipe. It names no file of this machine."""
    recipe = replace(teachers, fast=replace(teachers.fast, epochs=epochs))
    return replace(
        student_recipe(recipe, ("embeddings", "encoder", "head")),
        name=NAMES[recipe.lang],
        backbone=Path(recipe.backbone).name if Path(recipe.backbone).is_absolute() else recipe.backbone,
        lexicon=LexiconSettings(hsd=recipe.lexicon.hsd, lists=(GAZETTEER,)),
        disguise=replace(recipe.disguise, copies=1),
    )


def _lexicon(teacher: Bundle, train: Sequence[Example]) -> list[Entry]:
    """The gazetteer, and what was counted in the training posts: the HSD and the everyday words."""
    recipe, licence = teacher.recipe, teacher.manifest.lineage.licence
    teachers = read_lexicon(FeaturizerFiles(teacher.featurizer).lexicon)
    terms = [entry for entry in teachers if entry.form == recipe.features.unit]
    terms += merged_and_counted(gazetteer_entries(recipe.lang), train)
    shapes = language(recipe.lang).shapes({})
    return [*terms, *everyday_words(terms, shapes, train, recipe.lang, recipe.corpus, licence)]


def _generated(examples: Sequence[Example], lang: str, count: int) -> list[Example]:
    """Posts that the teacher has not seen, from the frames of the training split."""
    harmless = [example for example in in_split(examples, "train") if not example.gold.score]
    joined = [clause for example in harmless if example.corpus != GENERATED for clause in clauses(example.text)]
    known = {text_key(example.text) for example in examples}
    posts = {text_key(post.text): post for post in post_generator(lang).posts(count, "train", joined, "student")}
    return [post for key, post in posts.items() if key not in known]


def _unlabelled(examples: Sequence[Example], count: int, settings: Settings) -> list[ExtraText]:
    """Clauses of the corpora's training posts. Splices make up the number."""
    cut = real_clauses(examples, count, settings)
    real = [example for example in examples if example.corpus != GENERATED]
    return [*cut, *extra_texts.splices(real, (), count - len(cut))]


def _write_featurizer(
    teacher: Bundle, full: Featurizer, lexicon: Sequence[Entry], learnt: Sequence[Example], files: FeaturizerFiles
) -> Array:
    """Write the teacher's featurizer with fewer tokens. Returns the id that each of them had."""
    settings, lang = teacher.recipe.features, language(teacher.recipe.lang)
    used = []
    for first in range(0, len(learnt), CHUNK_POSTS):
        words = [full.markup.read(post.text).own.text for post in learnt[first : first + CHUNK_POSTS]]
        used.append(np.unique(full.tokenizer.encode(words, None).ids))

    def is_word(token: str) -> bool:
        return lang.evidence(token.lower()) >= Evidence.LIKELY

    folder = FeaturizerFiles(teacher.featurizer).tokenizer
    pruned, kept = prune(folder, full.tokenizer.specials, np.concatenate(used), is_word)
    pruned.save_pretrained(files.tokenizer)
    LEXICONS.write_version(lexicon_table(lexicon), files.lexicon)
    sounds = full.tables.sounds and full.tables.sounds.of_tokens(kept)
    tables = replace(full.tables, pinned=Pinned.current(settings.markup), shapes=lang.shapes({}), sounds=sounds)
    featurizer = Featurizer(settings, Tokenizer(files.tokenizer, settings), lexicon, tables)
    featurizer.save(files, chinese_tables=False)
    return kept
