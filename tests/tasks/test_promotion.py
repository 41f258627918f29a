"""The promotion check and calibration, with real tiny models in real MLflow."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from prefect import flow
from prefect.client.orchestration import get_client

from support.jobs import make_job, request
from support.moderator import fill, read_sheet
from support.stored import deliver, score
from uncloak.flows.calibrate import calibrate_model
from uncloak.models.bundle import Bundle
from uncloak.models.hardware import Hardware
from uncloak.models.metrics.bootstrap import Outcome
from uncloak.models.training.job_to_bundle import train
from uncloak.tasks.predictor import Predictor
from uncloak.tasks.registry import promotion, tracking
from uncloak.tasks.registry.register import register_bundle
from uncloak.tasks.registry.versions import Registry
from uncloak.tasks.report.publish import publish_report
from uncloak.tasks.versions.calibrate import calibrated_like_champion
from uncloak.warehouse.current import record_champions
from uncloak.warehouse.errors import UncloakError
from uncloak.warehouse.inputs.examples import text_key
from uncloak.warehouse.records import Annotation, Example
from uncloak.warehouse.review.export_sheet import Quotas, export_sheet
from uncloak.warehouse.review.import_sheet import import_sheet
from uncloak.warehouse.tables.training import SPLITS

CPU = Hardware.choose("cpu", "fp32")
HARMLESS = [probe.text for probe in promotion.identity_probes(["zh"])]
HATEFUL = [f"{text[:-1]}废物废物" for text in HARMLESS]


@pytest.fixture
def trained(backbone, settings, tmp_path):
    """Trains on a task that a tiny model can learn: 废物 is hateful."""

    def trained(name, harmless=HARMLESS[::3], hateful=HATEFUL[1::3]):
        rows = pl.DataFrame({"text": harmless + hateful, "label": [0] * len(harmless) + [1] * len(hateful)})
        rows.write_csv(data := tmp_path / f"{name}.csv")
        asked = replace(request("zh-hate-paper", backbone["bert"], "epochs=3"), data=str(data))
        return train(make_job(asked, settings, tmp_path / name), tmp_path / name / "bundle", CPU)

    return trained


def register(bundle, settings):
    with tracking.tracked_run(Registry(settings), "zh-hate"):
        return register_bundle.fn(bundle.folder, "zh-hate", settings).decision


def nudged(bundle, out, post=None):
    """Another version that decides as `bundle` does, but for its threshold."""
    with bundle.derive(out) as copy:
        (copy.folder / "note").write_text(out.name)
        thresholds = copy.manifest.thresholds
        copy.manifest = replace(copy.manifest, thresholds=replace(thresholds, post=post or thresholds.post))
    return Bundle(out)


def aliases(settings):
    return {alias: int(n) for alias, n in Registry(settings).client.get_registered_model("zh-hate").aliases.items()}


def test_a_worse_model_is_not_promoted(trained, settings, warehouse, tmp_path, monkeypatch):
    good, flipped = trained("good"), trained("flipped", harmless=HATEFUL[1::3], hateful=HARMLESS[::3])
    assert flipped.manifest.metrics["validation"]["post_macro_f1"] > 90  # By its own labels.
    assert register(good, settings).promoted
    decision = register(flipped, settings)
    assert "worse than zh-hate/1: post_macro_f1 100.0 → 0.0" in decision.reason
    assert aliases(settings) == {"champion": 1, "challenger": 2}
    registry = Registry(settings)
    assert registry.tags(registry.resolve("zh-hate@challenger"))["promotion"] == decision.reason

    splits = pl.read_parquet([good.splits, flipped.splits]).filter(pl.col("split") != "validation")
    assert {text_key(e.text) for e in promotion.frozen_slice(good, flipped, settings)}.isdisjoint(splits["text_key"])

    assert "no worse than zh-hate/1" in register(nudged(good, tmp_path / "equal"), settings).reason
    assert aliases(settings) == {"champion": 3}

    def judged(**changes):
        return promotion.check_promotion(replace(registry.resolve("zh-hate/1"), **changes), registry, settings)

    assert judged().promoted
    assert "gives labels for vi" in judged(languages=("vi",)).reason
    with monkeypatch.context() as patch:  # A model that is as good on the slice, but flags whoever is mentioned.
        patch.setattr(
            promotion, "predict", biased(promotion.predict, registry.bundle_folder(registry.resolve("zh-hate/1")))
        )
        assert judged().reason.startswith("It is worse than zh-hate/3: harmless identity mentions")
    blind = register(nudged(good, tmp_path / "blind", post=1.0), settings)
    posts = len(promotion.frozen_slice(good, good, settings))
    assert not blind.promoted and f"on {posts} posts" in blind.reason
    assert f"it flags none of the {posts} labelled posts" in blind.reason and "so few" in blind.reason
    for file in warehouse.files(SPLITS):
        file.unlink()
    assert "no validation post" in judged().reason


def biased(predict, folder):
    def predictions(bundle, examples, settings):
        found = zip(examples, predict(bundle, examples, settings), strict=True)
        blamed = bundle.folder == folder
        return [
            replace(p, score=1.0) if blamed and e.corpus == "identity" and "黑人" in e.text else p for e, p in found
        ]

    return predictions


@pytest.mark.usefixtures("prefect")
def test_calibration_makes_a_champion_that_retraining_does_not_undo(trained, settings, warehouse, tmp_path, caplog):
    good = trained("good")
    register(good, settings)
    texts = HARMLESS[2::3] + HATEFUL[2::9]
    deliver(
        warehouse, tmp_path / "crawl.csv", pl.DataFrame({"text": texts}).with_row_index("id").write_csv(), lang="zh"
    )
    score(warehouse, "zh-hate", 1, {str(number): {"score": 0.1, "flagged": False} for number in range(len(texts))})
    with warehouse.lock():
        record_champions(warehouse, [("zh-hate", 1)], "run")
    report = flow(lambda: publish_report(settings), name="night")
    assert "Expected precision" in report().read_text("utf-8")

    export_sheet(warehouse, sheet := tmp_path / "sheet.csv", Quotas(0, 0, 200))
    hateful = set(HATEFUL[2::9][10:])  # The moderators are milder than the model's training labels.
    fill(sheet, {place: {"verdict": str(row["text"] in hateful)} for place, row in enumerate(read_sheet(sheet))})
    import_sheet(warehouse, sheet)
    with pytest.raises(UncloakError, match="No threshold reaches a precision"):
        calibrate_model("zh-hate")
    assert "Threshold  Precision  Recall  Flags a day" in caplog.text
    assert (settings.home.reports / "calibration-zh-hate.png").read_bytes().startswith(b"\x89PNG")
    assert calibrate_model("zh-hate", recall=0.5, dry_run=True) is None
    assert aliases(settings) == {"champion": 1}
    assert calibrate_model("zh-hate", 0.6).decision.promoted
    registry = Registry(settings)
    calibrated = registry.resolve("zh-hate")
    verdicts = pl.DataFrame(Predictor(registry.bundle_folder(calibrated), CPU).verdicts(texts))
    truth = pl.Series([text in hateful for text in texts])
    assert truth.filter(verdicts["flagged"]).mean() >= 0.6
    assert verdicts["score"].mean() == pytest.approx(truth.mean(), abs=0.01)
    assert registry.tags(calibrated)["target_precision"] == "0.6"

    retrained = nudged(good, tmp_path / "retrained")
    decision = register(retrained, settings)
    assert not decision.promoted
    assert decision.reason.endswith("uncloak calibrate zh-hate/3 --precision 0.6")
    page = report().read_text("utf-8")
    assert "Calibrated to this crawl" in page
    assert "zh-hate/3 was held back" in page

    for file in warehouse.files(SPLITS):  # The held-out reviews are enough to compare on.
        file.unlink()
    with (
        tracking.tracked_run(registry, "new"),
        calibrated_like_champion(retrained.folder, "zh-hate", settings) as folder,
    ):
        decision = register_bundle.fn(folder, "zh-hate", settings).decision
    assert decision.promoted and "AUC in your random sample" in decision.reason
    assert registry.tags(registry.resolve("zh-hate"))["target_precision"] == "0.6"
    assert "validation_post_macro_f1" in registry.metrics(registry.resolve("zh-hate"))

    with get_client(sync_client=True) as client:
        link = max(client.read_artifacts(), key=lambda artifact: artifact.created).data
    run_id = link.split("/runs/")[1].split("/")[0]
    (artifact,) = registry.client.list_artifacts(run_id, "report")
    assert artifact.path in link


@pytest.mark.parametrize(
    ("before", "after", "is_better", "is_worse"),
    [(1, 3, True, False), (3, 1, False, True), (1, 1, False, False), (-1, 3, False, False)],
    ids=["better", "worse", "equal", "inverted reviews"],
)
def test_the_teams_sample_tells_better_from_worse(before, after, is_better, is_worse):
    sample = [Example("x", Annotation(float(number % 2)), "sample") for number in range(200)]
    noise = np.random.default_rng(0).normal(size=200)
    scores = (noise + signal * promotion.labels_of(sample) for signal in (before, after))
    findings = promotion._Findings()
    found = findings.add_crawl(sample, *(Outcome(list(map(Annotation, each)), 0.5) for each in scores))
    assert (found, bool(findings.losses)) == (is_better, is_worse)
