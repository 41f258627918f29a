"""The MLflow model's signature and behaviour. Registered versions import the two functions here by name."""

from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
from mlflow.models import ModelSignature
from mlflow.types import ColSpec, Schema
from mlflow.types.schema import Array, Object, Property

from uncloak.models.hardware import Hardware
from uncloak.tasks.predictor import VERDICTS, Predictor
from uncloak.warehouse.errors import UncloakError
from uncloak.warehouse.records import MAX_TEXT
from uncloak.warehouse.settings import Settings

_SCALARS = {pa.string(): "string", pa.int32(): "long", pa.float64(): "double", pa.bool_(): "boolean"}


def signature(reads_bio: bool) -> ModelSignature:
    """The MLflow model's input and output columns."""
    outputs = [ColSpec(_mlflow_type(field.type), field.name, required=field.name == "status") for field in VERDICTS]
    inputs = [ColSpec("string", "text"), *[ColSpec("string", "bio", required=False)] * reads_bio]
    return ModelSignature(Schema(list(inputs)), Schema(list(outputs)))


def _mlflow_type(kind: pa.DataType) -> Any:
    if pa.types.is_list(kind):
        return Array(_mlflow_type(kind.value_type))
    if pa.types.is_struct(kind):
        return Object([Property(field.name, _mlflow_type(field.type), required=False) for field in kind])
    return _SCALARS[kind]


def load_predictor(bundle: str) -> Predictor:
    """The model in a bundle's folder, on the hardware that the environment names."""
    settings = Settings.from_env()
    return Predictor(Path(bundle), Hardware.choose(settings.device, settings.precision), settings.fast_tier)


def predict_frame(predictor: Predictor, posts: pd.DataFrame) -> pd.DataFrame:
    """A row of the model's output for each row of `posts`."""
    texts = posts["text"].fillna("").tolist()
    if any(len(text) > MAX_TEXT for text in texts):
        raise UncloakError(f"A text is longer than the limit of {MAX_TEXT:,} characters.")
    bios = posts["bio"].fillna("").tolist() if "bio" in posts else None
    return pd.DataFrame(predictor.verdicts(texts, bios).to_pydict(), index=posts.index)
