"""Runs a backbone of any architecture through its own forward pass in transformers."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from uncloak.models.encoders.batch import Batch
from uncloak.warehouse.errors import first_line
from uncloak.warehouse.inputs.windows import Window


def run_stock(backbone: Any, words: Tensor, batch: Batch) -> Tensor:
    """Word embeddings, a row for each token, to [B, L, H] with zeros for padding."""
    if getattr(backbone.config, "reads_padding", False):
        return _window_by_window(backbone, words, batch)
    hidden = backbone(inputs_embeds=batch.pad(words), attention_mask=batch.mask.long(), return_dict=False)[0]
    return hidden.float().masked_fill(~batch.mask[..., None], 0)


def _window_by_window(backbone: Any, words: Tensor, batch: Batch) -> Tensor:
    windows = [backbone(inputs_embeds=window[None], return_dict=False)[0][0] for window in words.split(batch.lengths)]
    return batch.pad(torch.cat(windows).float())


@torch.no_grad()
def try_stock(backbone: Any) -> str | None:
    """Run a newly loaded backbone on a few tokens, and return the reason why it is unusable, if there is one.

    In some architectures (ConvBERT, FNet) padding changes the result in spite of the mask. That is noted in the
    configuration, which a bundle stores, so that a post's score never depends on its batch.
    """
    ids = np.arange(10, 26, dtype=np.int32)
    batch = Batch([Window(row, row, row) for row in (ids, ids[:2])], {}, torch.device("cpu"))
    try:
        words = backbone.get_input_embeddings()(batch.packed("input_ids"))
        alone, padded = _window_by_window(backbone, words, batch), run_stock(backbone, words, batch)
    except Exception as error:
        return f"it does not run on word embeddings alone ({first_line(error)})"
    if alone.shape != (*batch.mask.shape, backbone.config.hidden_size):
        return "it does not give a vector for each token"
    if torch.allclose(alone[0, 0], alone[1, 0], atol=1e-5):
        return "its first token does not see the rest of the text"
    if not torch.allclose(alone, padded, rtol=1e-3, atol=1e-3):
        backbone.config.reads_padding = True
    return None
