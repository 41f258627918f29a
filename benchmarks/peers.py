"""The usual ways to run a bundle's encoder, each at its best. They need the `benchmarks` extra.

A peer has the bundle's fine-tuned layers, without our channels. A classifier keeps its head; other families get a token
head that marks nothing, which spares the peers all decoding.
"""

import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from safetensors.torch import load_file

from uncloak.models.bundle import Bundle
from uncloak.models.hardware import Hardware, has_vnni
from uncloak.warehouse.inputs.featurizer_files import FeaturizerFiles

os.environ["CI"] = "true"  # OpenVINO's switch for its telemetry.

Score = Callable[[list[str]], list[float]]
"""Texts to the network's probabilities."""
Inputs = dict[str, np.ndarray]
NAMES = ["input_ids", "attention_mask"]


class FirstToken(torch.nn.Module):
    """A pooler without weights, since our classifiers read the first token as it is."""

    def forward(self, hidden: torch.Tensor) -> torch.Tensor:
        return hidden[:, 0]


def has_head(bundle: Bundle) -> bool:
    """Whether the bundle is a BERT with a classifier's head, which the stock model can take over."""
    is_classifier = bundle.recipe.family in ("pglhate", "dual")
    return is_classifier and transformers.AutoConfig.from_pretrained(bundle.folder).model_type == "bert"


def stock_model(bundle: Bundle, **options: Any) -> Any:
    """The bundle's weights in a model of transformers' own."""
    config = transformers.AutoConfig.from_pretrained(bundle.folder)
    weights = load_file(bundle.folder / "model.safetensors")
    if has_head(bundle):
        config.num_labels = 1
        model = transformers.AutoModelForSequenceClassification.from_config(config, **options)
        model.base_model.pooler = FirstToken()
        model.classifier.load_state_dict({name: weights[f"output.{name}"] for name in ("weight", "bias")})
    else:
        config.id2label = {0: "O", 1: "X"}
        model = transformers.AutoModelForTokenClassification.from_config(config, **options)
        model.classifier.weight.data.zero_()
    prefix = "encoder.backbone."
    model.base_model.load_state_dict({k.removeprefix(prefix): v for k, v in weights.items() if k.startswith(prefix)})
    return model.eval().requires_grad_(False)


def _tokenizer(bundle: Bundle) -> Any:
    return transformers.AutoTokenizer.from_pretrained(
        FeaturizerFiles(bundle.featurizer).tokenizer, model_max_length=256
    )


def _native(bundle: Bundle) -> tuple[Any, torch.device]:
    hardware = Hardware.choose().for_training()
    dtype = torch.bfloat16 if hardware.precision == "bf16" else torch.float32
    return stock_model(bundle).to(hardware.device, dtype), hardware.device


def _sorted_batches(tokenizer: Any, texts: list[str], size: int) -> tuple[np.ndarray, list[Inputs]]:
    rows = tokenizer(texts, truncation=True, return_attention_mask=False, return_token_type_ids=False)["input_ids"]
    order, batches = np.argsort(list(map(len, rows)), stable=True), []
    for first in range(0, len(rows), size):
        chosen = [rows[index] for index in order[first : first + size]]
        real = np.arange(len(chosen[-1])) < np.array(list(map(len, chosen)))[:, None]
        ids = np.full(real.shape, tokenizer.pad_token_id, np.int64)
        ids[real] = np.concatenate(chosen)
        batches.append({"input_ids": ids, "attention_mask": real.astype(np.int64)})
    return order, batches


def _length_sorted(bundle: Bundle, sample: list[str], run: Callable[[list[Inputs]], list[np.ndarray]]) -> Score:
    """A scorer that runs length-sorted batches, of the size that is fastest on `sample`."""
    tokenizer, lower = _tokenizer(bundle), bundle.recipe.features.lowercase

    def score(texts: list[str], size: int) -> list[float]:
        order, batches = _sorted_batches(tokenizer, [text.lower() for text in texts] if lower else texts, size)
        logits = np.concatenate([output.reshape(len(output), -1)[:, 0] for output in run(batches)])
        return (1 / (1 + np.exp(-logits[order.argsort()]))).tolist()

    def seconds(size: int) -> float:
        started = time.perf_counter()
        score(sample, size)
        return time.perf_counter() - started

    sizes = (256, 512, 1024) if torch.cuda.is_available() else (4, 12, 32)
    best = min(sizes * 3, key=seconds)  # The first turn is a warm-up, and one of the others may be unlucky.
    return lambda texts: score(texts, best)


def pipeline(bundle: Bundle, sample: list[str], _: Path) -> Score:
    """transformers' pipeline, batched."""
    model, device = _native(bundle)
    task = "text-classification" if has_head(bundle) else "token-classification"
    pipe = transformers.pipeline(task, model=model, tokenizer=_tokenizer(bundle), device=device)
    size = 256 if device.type == "cuda" else 4
    options = {"truncation": True} if has_head(bundle) else {}
    return lambda texts: [row["score"] if row else 0.0 for row in pipe(texts, batch_size=size, **options)]


def pytorch(bundle: Bundle, sample: list[str], _: Path) -> Score:
    """The stock model on length-sorted batches."""
    model, device = _native(bundle)

    @torch.inference_mode()
    def run(batches: list[Inputs]) -> list[np.ndarray]:
        outputs = [model(**{k: torch.from_numpy(v).to(device) for k, v in batch.items()}).logits for batch in batches]
        return [output.float().cpu().numpy() for output in outputs]

    return _length_sorted(bundle, sample, run)


def export(bundle: Bundle, sample: list[str], folder: Path) -> None:
    """Write the ONNX and OpenVINO models. It is not timed."""
    import nncf
    import openvino
    from onnxruntime.quantization import quantize_dynamic
    from onnxruntime.transformers.optimizer import optimize_model

    model = stock_model(bundle, attn_implementation="eager")
    _, batches = _sorted_batches(_tokenizer(bundle), sample, 4)
    example = {name: torch.from_numpy(values) for name, values in batches[len(batches) // 2].items()}
    axes = {name: {0: "batch", 1: "length"} for name in NAMES}
    torch.onnx.export(
        model, (), folder / "fp32.onnx", kwargs=example, input_names=NAMES, dynamic_axes=axes, dynamo=False
    )
    fused = optimize_model(
        str(folder / "fp32.onnx"), "bert", model.config.num_attention_heads, model.config.hidden_size
    )
    fused.save_model_to_file(str(folder / "fused.onnx"))
    quantize_dynamic(
        folder / "fused.onnx",
        folder / "int8.onnx",
        ["MatMul", "Attention"],
        per_channel=True,
        reduce_range=not has_vnni(),
        extra_options={"DefaultTensorType": 1},
    )
    graph = openvino.Core().read_model(folder / "fp32.onnx")
    openvino.save_model(graph, folder / "float.xml")
    calibration = nncf.Dataset(batches[:: max(len(batches) // 8, 1)])
    openvino.save_model(nncf.quantize(graph, calibration, model_type=nncf.ModelType.TRANSFORMER), folder / "int8.xml")


def onnx_runtime(bundle: Bundle, sample: list[str], folder: Path) -> Score:
    """ONNX Runtime with the fused int8 export."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    session = onnxruntime.InferenceSession(folder / "int8.onnx", options, ["CPUExecutionProvider"])
    return _length_sorted(bundle, sample, lambda batches: [session.run(None, batch)[0] for batch in batches])


def open_vino(precision: str, bundle: Bundle, sample: list[str], folder: Path) -> Score:
    """OpenVINO with one of its exports, tuned for throughput."""
    import openvino

    compiled = openvino.Core().compile_model(folder / f"{precision}.xml", "CPU", {"PERFORMANCE_HINT": "THROUGHPUT"})
    queue, outputs = openvino.AsyncInferQueue(compiled), {}
    queue.set_callback(lambda request, number: outputs.update({number: request.get_output_tensor().data.copy()}))

    def run(batches: list[Inputs]) -> list[np.ndarray]:
        for number, batch in enumerate(batches):
            queue.start_async(batch, number)
        queue.wait_all()
        return [outputs[number] for number in range(len(batches))]

    return _length_sorted(bundle, sample, run)
