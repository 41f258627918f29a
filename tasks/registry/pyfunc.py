"""The model as MLflow loads it. This file is logged with each version, so it holds no logic that could go stale."""

from typing import Any

import pandas as pd
from mlflow.models import set_model
from mlflow.pyfunc import PythonModel

from uncloak.tasks.serving import load_predictor, predict_frame


class UncloakModel(PythonModel):
    """A bundle behind MLflow's `pyfunc` interface."""

    def load_context(self, context: Any) -> None:
        """Load the bundle."""
        self._predictor = load_predictor(context.artifacts["bundle"])

    def predict(self, context: Any, model_input: pd.DataFrame, params: dict[str, Any] | None = None) -> pd.DataFrame:
        """The verdict on each row's `text`."""
        return predict_frame(self._predictor, model_input)


set_model(UncloakModel())
