"""Seeded inputs as support/inputs.cpp makes them, and the recording of rows."""

import dataclasses
import math

import numpy as np
import torch

INF, NAN = math.inf, math.nan
SPECIAL_FLOATS = [NAN, INF, -INF, 0.0, -0.0, 1, -1, 0.5, -0.5, 1.5, 2.5, -3, 2, 20, -20, 88.5]
SPECIAL_FLOATS += [-100, 1e-40, 1e-30, -1e-7, 1e10, 8388609, 3e38, -3e38]
SPECIALS = len(SPECIAL_FLOATS)

# PyTorch works in f64 from f32 inputs, so that the file holds no rounding of its own but the last.
torch.set_default_dtype(torch.float64)

tensors = {}


def random_bits(key, count):
    z = np.uint64(key) + np.arange(1, count + 1, dtype=np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return z ^ (z >> np.uint64(31))


@dataclasses.dataclass
class Input:
    shape: list
    fill: str
    low: float = 0
    high: float = 0
    dtype: torch.dtype | None = None
    rare: float = 0
    rarity: int = 0

    def to(self, dtype):
        return dataclasses.replace(self, dtype=dtype)

    def sprinkled(self, value, one_in):
        return dataclasses.replace(self, rare=value, rarity=one_in)

    def integers(self, bits):
        if self.fill == "real":
            return bits.astype(np.int64)
        count = np.uint64(self.high - self.low)
        return int(self.low) + ((bits >> np.uint64(32)) % count).astype(np.int64)

    def floats(self, bits):
        if self.fill == "special":
            values = np.resize(SPECIAL_FLOATS, len(bits))
        elif self.fill == "whole":
            values = self.integers(bits)
        else:
            values = self.low + (self.high - self.low) * ((bits >> np.uint64(40)) * 2.0**-24)
        if self.rarity:
            values = np.where((bits & 0xFFFFFF) % self.rarity == 0, self.rare, values)
        return values.astype(np.float32)

    def make(self, seed, under_test=torch.float64):
        dtype = self.dtype or under_test
        bits = random_bits(seed, math.prod(self.shape))
        values = self.floats(bits) if dtype.is_floating_point else self.integers(bits)
        if dtype == torch.bool:
            values &= 1
        return torch.from_numpy(values).to(dtype).reshape(self.shape)


def real(shape, low=-2, high=2):
    return Input(shape, "real", low, high)


def positive(shape):
    return real(shape, 0.25, 2.25)


def whole(shape, low=-2, high=3):
    return Input(shape, "whole", low, high)


def indices(shape, low, high):
    return whole(shape, low, high).to(torch.int64)


def mask(shape):
    return whole(shape, 0, 2).to(torch.bool)


def special(shape):
    return Input(shape, "special")


def gradients(results, arguments):
    """Those of the weighted sum that conformance/table.cpp takes."""
    floats = [x for x in arguments if x.is_floating_point()]
    if not floats or not any(y.is_floating_point() for y in results):
        return []
    total = sum(0 * x.sum() for x in floats if x.isfinite().all())
    for position, y in enumerate(results):
        if y.is_floating_point():
            weights = (2 * whole(list(y.shape), -31, 64).make(100 + position) + 1) / 128
            total = total + (y.double() * weights).sum()
    return list(torch.autograd.grad(total, floats, materialize_grads=True))


def record(key, inputs, function, dtype, with_gradients):
    arguments = [x.make(seed, dtype) for seed, x in enumerate(inputs)]
    for x in arguments:
        x.requires_grad_(with_gradients and x.is_floating_point())
    results = function(*arguments)
    results = list(results) if isinstance(results, list | tuple) else [results]
    if with_gradients:
        results += gradients(results, arguments)
    for position, y in enumerate(results):
        assert f"{key}/{position}" not in tensors, key
        stored = y.detach().to(torch.float32 if y.dtype == torch.float64 else y.dtype)
        tensors[f"{key}/{position}"] = stored.clone(memory_format=torch.contiguous_format)


def row(name, inputs, function, grad=True, integers=False):
    """Records what the conformance table's row of this name must give."""
    record(f"{name}/f32", inputs, function, torch.float64, grad)
    if integers:
        record(f"{name}/u8", inputs, function, torch.uint8, False)
        record(f"{name}/i64", inputs, function, torch.int64, False)
