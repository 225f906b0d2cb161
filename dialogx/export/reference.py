"""What PyTorch predicts for a sample, to calibrate and check the decoder's graph."""

from typing import Any

import numpy as np
import torch
from torch.overrides import TorchFunctionMode

from dialogx.models.decoder import PrefixedDecoder


class _NumpyProducts(TorchFunctionMode):
    """On AMD's processors, NumPy multiplies three times as fast as PyTorch."""

    def __torch_function__(self, func: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is torch.addmm:  # GPT-2's layers
            bias, x, weight = args
        elif func is torch.nn.functional.linear:
            x, weight, bias = args[0], args[1].T, args[2]
        else:
            return func(*args, **kwargs or {})
        product = torch.from_numpy(x.detach().numpy() @ weight.detach().numpy())
        return product if bias is None else product + bias


@torch.inference_mode()
def predicted(model: PrefixedDecoder, tokens: list[int], summary: Any) -> np.ndarray:
    threads = torch.get_num_threads()
    torch.set_num_threads(1)  # its pool would spin against NumPy's
    try:
        with _NumpyProducts():
            return model.predict(tokens, summary).numpy()
    finally:
        torch.set_num_threads(threads)
