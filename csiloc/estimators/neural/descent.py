"""Gradient descent for every network. The only module that imports torch; prediction never loads it."""

from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from math import ceil

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from torch.optim.adamw import adamw

from csiloc.errors import CsilocError

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")


def has_bfloat16() -> bool:
    """Whether the hardware multiplies in bfloat16. Emulating it is slower than float32."""
    if DEVICE.type == "cuda":
        with torch.cuda.device(DEVICE):
            return torch.cuda.is_bf16_supported(including_emulation=False)
    return any(torch.cpu.get_capabilities().get(feature) for feature in ("avx512_bf16", "amx_bf16"))


def use(device: str, turn: int = 0) -> None:
    """Train on `device` from now on, in this process. `auto` and `cuda` give each `turn` the next GPU."""
    global DEVICE, _BFLOAT16
    DEVICE = torch.device(chosen(device, turn, torch.cuda.device_count()))
    _BFLOAT16 = has_bfloat16()


def chosen(device: str, turn: int, gpus: int) -> str:
    if device == "cpu" or (device == "auto" and not gpus):
        return "cpu"
    if int(device.partition(":")[2] or 0) >= gpus:
        raise CsilocError(f"compute.device is {device}, but PyTorch finds {gpus} GPUs. Set it to auto or cpu.")
    return device if ":" in device else f"cuda:{turn % gpus}"


def tensor(values: np.ndarray) -> Tensor:
    """Floats become float32."""
    return torch.as_tensor(values, dtype=torch.float32 if values.dtype.kind == "f" else None, device=DEVICE)


def network_inputs(values: np.ndarray) -> Tensor:
    """In the precision that `forward` multiplies in, so that no batch is converted again."""
    return tensor(values).to(torch.bfloat16 if _BFLOAT16 else torch.float32)


def generator(seed: int) -> torch.Generator:
    """A private stream: the global one would make results depend on what other threads draw."""
    return torch.Generator(DEVICE).manual_seed(seed)


def dense_layers(sizes: Sequence[int], rng: np.random.Generator) -> list[Tensor]:
    """Weight, bias, weight, bias and so on, initialised as `torch.nn.Linear` does."""
    shapes = [(inputs, shape) for inputs, outputs in pairwise(sizes) for shape in ((outputs, inputs), (outputs,))]
    return [tensor(rng.uniform(-1, 1, shape) / np.sqrt(inputs)).requires_grad_() for inputs, shape in shapes]


def forward(layers: Sequence[Tensor], inputs: Tensor) -> Tensor:
    """A ReLU network. Its last layer runs in float32: bfloat16 cannot tell millimetres apart on a floor of metres."""
    with torch.autocast(DEVICE.type, torch.bfloat16, enabled=_BFLOAT16):
        for weight, bias in zip(layers[:-2:2], layers[1:-2:2], strict=True):
            inputs = functional.linear(inputs, weight, bias).relu_()
    return functional.linear(inputs.float(), *layers[-2:])


def mean_distance(predicted: Tensor, true: Tensor) -> Tensor:
    return (predicted - true).square().sum(-1).add(1e-8).sqrt().mean()


def descend(
    parameters: list[Tensor],
    loss: Callable[[Tensor], Tensor],
    samples: int,
    batch_sizes: Sequence[int],
    rate: Callable[[float], float],
    rng: np.random.Generator,
    weight_decay: float = 0.0,
) -> Iterator[float]:
    """Run AdamW for one epoch per batch size, and yield each epoch's mean loss.

    `loss` takes a batch's row numbers. `rate` takes the share of the epochs that is done.
    """
    # The functional optimizer spares each worker the two seconds that the optimizer classes take to import.
    first, second = ([torch.zeros_like(parameter) for parameter in parameters] for _ in range(2))
    steps = [torch.zeros((), device=DEVICE) for _ in parameters]
    # Dead units leave denormal moments behind, which x86 handles many times slower.
    torch.set_flush_denormal(True)
    try:
        for epoch, size in enumerate(batch_sizes):
            batches = tensor(rng.permutation(samples)).tensor_split(ceil(samples / size))
            total = torch.zeros((), device=DEVICE)
            for number, rows in enumerate(batches):
                value = loss(rows)
                gradients = [gradient.contiguous() for gradient in torch.autograd.grad(value, parameters)]
                done = (epoch + (number + 0.5) / len(batches)) / len(batch_sizes)
                with torch.no_grad():
                    adamw(
                        parameters, gradients, first, second, [], steps, fused=True, amsgrad=False, maximize=False,
                        beta1=0.9, beta2=0.999, eps=1e-8, lr=rate(done), weight_decay=weight_decay,
                    )  # fmt: skip
                    total += value
            if not total.isfinite():
                raise CsilocError(f"Training diverged in epoch {epoch + 1}. Lower the learning rate.")
            yield total.item() / len(batches)
    finally:
        torch.set_flush_denormal(False)


def arrays(parameters: Sequence[Tensor]) -> list[np.ndarray]:
    return [parameter.detach().cpu().numpy() for parameter in parameters]


_BFLOAT16 = has_bfloat16()
