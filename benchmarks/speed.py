"""Times a registered span model against stock transformers, on the same backbone and posts.

    python benchmarks/speed.py vi-spans

Each contender runs in a process of its own. Loading is timed apart; tokenising and decoding are timed.
"""

import argparse
import os
import random
import resource
import tempfile
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from typing import Any, NamedTuple

import torch
import transformers

from uncloak.features.featurizer import Featurizer
from uncloak.models.bundle import Bundle
from uncloak.models.encoder import Encoder
from uncloak.models.families import FAMILIES
from uncloak.models.hardware import Hardware, keep_freed_memory
from uncloak.models.job import Side
from uncloak.models.metrics import span_metrics
from uncloak.models.trainer import Trainer
from uncloak.tasks.environment import configure
from uncloak.tasks.predictor import Predictor
from uncloak.warehouse.corpora import load_corpus
from uncloak.warehouse.records import Example
from uncloak.warehouse.settings import Settings

WARM_UP = ["một bài viết để khởi động"] * 2


class Result(NamedTuple):
    seconds: float
    note: str = ""


Contender = Callable[[Bundle, Sequence[Example]], Result]


def timed(score: Callable[[list[str]], Any], examples: Sequence[Example]) -> tuple[float, Any]:
    score(WARM_UP)
    started = time.perf_counter()
    output = score([example.text for example in examples])
    return time.perf_counter() - started, output


def score_ours(precision: str, bundle: Bundle, examples: Sequence[Example]) -> Result:
    hardware = Hardware.choose(precision=precision)
    seconds, results = timed(Predictor(bundle.folder, hardware).annotate, examples)
    metrics = span_metrics(examples, [results[example.text][0] for example in examples])
    return Result(seconds, f"{hardware}; " + ", ".join(f"{name} {value:.2f}" for name, value in metrics.items()))


def stock_tagger(bundle: Bundle, dtype: torch.dtype = torch.float32) -> tuple[Any, Any]:
    """The backbone under a head that marks nothing, which spares the peers all work on spans."""
    backbone = bundle.recipe.backbone
    model = transformers.AutoModelForTokenClassification.from_pretrained(
        backbone, id2label={0: "O", 1: "X"}, dtype=dtype
    )
    model.classifier.weight.data.zero_()
    return model, transformers.AutoTokenizer.from_pretrained(backbone)


def score_pipeline(bundle: Bundle, examples: Sequence[Example]) -> Result:
    model, tokenizer = stock_tagger(bundle)
    return Result(timed(transformers.pipeline("token-classification", model=model, tokenizer=tokenizer), examples)[0])


def score_sorted(bundle: Bundle, examples: Sequence[Example]) -> Result:
    hardware = Hardware.choose()
    model, tokenizer = stock_tagger(bundle, torch.bfloat16 if hardware.precision == "bf16" else torch.float32)
    model.to(hardware.device)

    @torch.inference_mode()
    def score(texts: list[str]) -> None:
        rows = sorted(tokenizer(texts, truncation=True)["input_ids"], key=len)
        for first in range(0, len(rows), 32):
            batch = tokenizer.pad({"input_ids": rows[first : first + 32]}, return_tensors="pt")
            model(**batch.to(hardware.device)).logits.argmax(-1).cpu()

    return Result(timed(score, examples)[0], f"{hardware}; batches of 32")


def train_ours(bundle: Bundle, examples: Sequence[Example]) -> Result:
    keep_freed_memory()
    recipe, hardware = replace(bundle.recipe, stages=(replace(bundle.recipe.stages[0], epochs=1),)), Hardware.choose()
    featurize = Featurizer.load(recipe.features, bundle.featurizer)
    train, validation = (Side(list(p), featurize([e.text for e in p])[0]) for p in (examples, examples[:2]))
    model = FAMILIES[recipe.family](recipe, Encoder.pretrained(recipe)).to(hardware.device)
    with tempfile.TemporaryDirectory() as folder:
        trainer = Trainer(model, train, validation, hardware, Path(folder))
        started = time.perf_counter()
        trainer.fit(lambda curve: None)
        return Result(time.perf_counter() - started, f"{hardware}; one checkpoint included")


def train_stock(bundle: Bundle, examples: Sequence[Example]) -> Result:
    model, tokenizer = stock_tagger(bundle)
    rows = []
    for example in examples:
        row = tokenizer(example.text, truncation=True, return_offsets_mapping=True)
        spans = example.gold.spans or ()
        labels = [int(any(s.start < end and start < s.end for s in spans)) for start, end in row.pop("offset_mapping")]
        rows.append({**row, "labels": labels})
    with tempfile.TemporaryDirectory() as folder:
        arguments = transformers.TrainingArguments(folder, num_train_epochs=1, disable_tqdm=True)
        trainer = transformers.Trainer(
            model, arguments, transformers.DataCollatorForTokenClassification(tokenizer), rows
        )
        trainer.remove_callback(transformers.PrinterCallback)
        started = time.perf_counter()
        trainer.train()
        return Result(time.perf_counter() - started, "one checkpoint included")


def alone(contender: Contender, folder: Path, examples: Sequence[Example]) -> tuple[Result, float]:
    return contender(Bundle(folder), examples), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20


def race(title: str, contenders: dict[str, Contender], folder: Path, examples: Sequence[Example]) -> None:
    print(f"\n{title}, {len(examples):,} posts\n{'':32}{'posts/s':>9}{'ours is':>9}{'peak GB':>9}")
    ours = 0.0
    for name, contender in contenders.items():
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            (seconds, note), memory = pool.submit(alone, contender, folder, examples).result()
        ours = ours or seconds
        print(f"{name:32}{len(examples) / seconds:9.1f}{seconds / ours:8.1f}x{memory:9.1f}  {note}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", help="a registered span model")
    parser.add_argument("--train-posts", type=int, default=480, help="the size of the timed epoch")
    args, settings = parser.parse_args(), Settings.from_env()
    configure(settings)
    os.environ["HF_HUB_DISABLE_PROGRESS_BARS"] = "1"
    from uncloak.tasks.registry import Registry

    registry = Registry(settings)
    folder = registry.bundle_folder(registry.resolve(args.model))
    examples = load_corpus("vihos", settings)
    distinct = list({example.text: example for example in examples if example.split == "test"}.values())
    scorers: dict[str, Contender] = {
        "uncloak": partial(score_ours, "auto"),
        "uncloak, fp32": partial(score_ours, "fp32"),
        "transformers.pipeline, defaults": score_pipeline,
        "PyTorch, length-sorted": score_sorted,
    }
    race("Scoring", scorers, folder, distinct)
    epoch = random.Random(0).sample([example for example in examples if example.split == "train"], args.train_posts)
    race("One training epoch", {"uncloak": train_ours, "transformers.Trainer, defaults": train_stock}, folder, epoch)


if __name__ == "__main__":
    main()
