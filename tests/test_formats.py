"""What earlier releases stored still opens."""

import json
from dataclasses import replace

import polars as pl
import pyarrow.parquet as pq

from support.jobs import make_job, request
from uncloak.models.hardware import Hardware
from uncloak.models.training.job_to_bundle import train
from uncloak.tasks.predictor import Predictor
from uncloak.warehouse.fingerprint import fingerprint
from uncloak.warehouse.storage.spec import VERSION_KEY
from uncloak.warehouse.tables.training import FEATURES, SPLITS

FP32 = Hardware.choose("cpu", "fp32")
NEW_COLUMNS = {SPLITS: ["bio", "lang", "term", "group"], FEATURES: ["sound_ids", "heard_ids"]}
AS_IN_0_1 = ["features.plain=none", "features.hearing=false", "features.disguises=false", "disguise.copies=0"]


def test_tables_of_format_1_are_migrated_whole_and_posts_keep_their_side(backbone, settings, warehouse, tmp_path):
    make_job(request("zh-hate", backbone["bert"], *AS_IN_0_1), settings, tmp_path / "job")
    before = {}
    for spec, columns in NEW_COLUMNS.items():
        for path in warehouse.files(spec):
            old = path.with_stem(f"old-{path.stem}")
            before[old] = pq.read_table(path.rename(old))
            pq.write_table(before[old].drop_columns(columns).replace_schema_metadata({VERSION_KEY: "1"}), old)
    make_job(request("zh-hate", backbone["bert"]), settings, tmp_path / "again")
    assert all(pq.read_table(path) == table for path, table in before.items())
    assert len(pl.read_parquet(warehouse.root / "features")) > 0
    series = fingerprint("own", "zh", "labels", {"validation": 0.1, "test": 0.1, "seed": 42})
    assert set(pl.read_parquet(warehouse.root / "splits")["series"]) == {series}


def test_a_bundle_of_format_1_scores_as_before(backbone, settings, tmp_path):
    wanted = request("zh-hate", backbone["bert"], *AS_IN_0_1, "train.tune_thresholds=false")
    bundle = train(make_job(wanted, settings, tmp_path / "job"), tmp_path / "bundle", FP32)
    expected = Predictor(bundle.folder, FP32).verdicts(["楼主是废物"])

    def strip(file, keys):
        contents = json.loads((bundle.folder / file).read_text())
        for section, _, key in (key.rpartition(".") for key in keys.split()):
            del (contents[section] if section else contents)[key]
        (bundle.folder / file).write_text(json.dumps(contents))

    strip(
        "recipe.json",
        "glyphs_at_input disguise fast dual split.folds split.fold "
        "features.plain features.disguises features.hearing features.bio",
    )
    bundle.seal(replace(bundle.manifest, files=bundle.checksums(), format_version=1))
    strip(
        "manifest.json",
        "fast_tier fast_tier_gate reliability robustness thresholds.slope thresholds.shift "
        "lineage.languages lineage.proxy_totals",
    )
    assert Predictor(bundle.folder, FP32).verdicts(["楼主是废物"]) == expected
