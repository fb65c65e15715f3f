"""PyTorch's side of the rows for elementwise ops, casts and constants."""

import operator

import numpy as np
import torch
import torch.nn.functional as F
from recording import INF, NAN, SPECIALS, indices, mask, positive, real, row, special, whole

TYPES = {
    "bool": torch.bool,
    "u8": torch.uint8,
    "i8": torch.int8,
    "i32": torch.int32,
    "i64": torch.int64,
    "f16": torch.float16,
    "bf16": torch.bfloat16,
    "f32": torch.float64,
}
ALL_SPECIALS = special([SPECIALS])
SPECIAL_PAIRS = [special([SPECIALS, 1]), ALL_SPECIALS]


def gelu_tanh(x):
    return F.gelu(x, approximate="tanh")


def unaries():
    keep_integers = {
        "negate": torch.neg,
        "abs": torch.abs,
        "sign": torch.sign,
        "square": torch.square,
        "floor": torch.floor,
        "ceil": torch.ceil,
        "round": torch.round,
        "relu": F.relu,
        "logical_not": torch.logical_not,
        "is_nan": torch.isnan,
        "is_finite": torch.isfinite,
    }
    others = {
        "sqrt": torch.sqrt,
        "rsqrt": torch.rsqrt,
        "exp": torch.exp,
        "log": torch.log,
        "log1p": torch.log1p,
        "sin": torch.sin,
        "cos": torch.cos,
        "tanh": torch.tanh,
        "erf": torch.erf,
        "sigmoid": torch.sigmoid,
        "leaky_relu": F.leaky_relu,
        "leaky_relu, steep": lambda x: F.leaky_relu(x, 1.5),
        "gelu": F.gelu,
        "gelu_tanh": gelu_tanh,
        "silu": F.silu,
        "softplus": F.softplus,
    }
    lows = {"sqrt": 0.25, "rsqrt": 0.25, "log": 0.25, "log1p": -0.75}
    for name, op in (keep_integers | others).items():
        row(name, [real([3, 5], lows.get(name, -6), 6)], op, integers=name in keep_integers)
        row(f"{name}, special values", [ALL_SPECIALS], op, grad=False)
        if name not in lows:
            row(f"{name}, whole numbers", [whole([17])], op)
    row(
        "saturating functions, far out",
        [real([17], -120, 120)],
        lambda x: [
            x.tanh(),
            x.sigmoid(),
            x.erf(),
            F.gelu(x),
            gelu_tanh(x),
            F.silu(x),
            F.softplus(x),
        ],
    )
    row(
        "roots and logarithms of integers",
        [indices([9], 1, 100)],
        lambda x: [x.sqrt(), x.rsqrt(), x.log(), x.log1p()],
    )


def floor_divide(a, b):
    return torch.div(a, b, rounding_mode="floor")


def binaries():
    ops = {
        "add": operator.add,
        "subtract": operator.sub,
        "multiply": operator.mul,
        "divide": operator.truediv,
        "floor_divide": floor_divide,
        "remainder": torch.remainder,
        "maximum": torch.maximum,
        "minimum": torch.minimum,
        "equal": operator.eq,
        "not equal": operator.ne,
        "less": operator.lt,
        "less or equal": operator.le,
        "greater": operator.gt,
        "greater or equal": operator.ge,
        "logical_and": torch.logical_and,
        "logical_or": torch.logical_or,
    }
    for name, op in ops.items():
        row(name, [real([2, 1, 3]), positive([2, 1])], op, integers=True)
        row(f"{name}, special values", SPECIAL_PAIRS, op, grad=False)
    row(
        "maximum and minimum, ties",
        [whole([17]), whole([17])],
        lambda a, b: [a.maximum(b), a.minimum(b)],
    )
    row(
        "floor_divide and remainder, negative divisor",
        [real([17], -9, 9), real([17], -3, -0.5)],
        lambda a, b: [floor_divide(a, b), a % b],
    )


def powers():
    row("pow", [positive([3, 5]), real([5])], torch.pow)
    row("pow, special values", SPECIAL_PAIRS, torch.pow, grad=False)
    row(
        "pow, zero base or exponent",
        [whole([33], 0, 3), whole([33], 0, 4)],
        torch.pow,
        integers=True,
    )
    row("pow, of a number", [real([9])], lambda x: 2.5**x)
    row(
        "pow, to whole numbers",
        [real([9])],
        lambda x: [x**n for n in (0, 1, 2, 3, 5)],
        integers=True,
    )
    row(
        "pow, to other numbers", [positive([9])], lambda x: [x**n for n in (0.5, -0.5, -1, -2, 1.7)]
    )
    row(
        "pow, special values to numbers",
        [ALL_SPECIALS],
        lambda x: [x**n for n in (0, 2, 3, -1, float(np.float32(1.7)))],
        grad=False,
    )


def numbers():
    row(
        "whole numbers as operands",
        [positive([5])],
        lambda x: [
            x + 3,
            3 - x,
            x * 3,
            x / 3,
            3 / x,
            x > 1,
            x.clamp(min=1),
            floor_divide(x, 3),
            x % 3,
        ],
        integers=True,
    )
    row(
        "real numbers as operands",
        [real([5])],
        lambda x: [x + 0.25, x * 0.1, x < 0.5, x.clamp(max=0.5)],
        integers=True,
    )
    row(
        "identities, special values",
        [ALL_SPECIALS],
        lambda a: [
            a * 0,
            a * 1,
            a - 0,
            0 - a,
            a - a,
            a / a,
            torch.div(0, a),
            a / 1,
            a.neg().neg(),
            a * -1,
            a.eq(a),
            a.ne(a),
            a.le(a),
            ~(a < 1),
        ],
        grad=False,
    )
    row("clamp", [real([17])], lambda x: x.clamp(0, 1), integers=True)
    row("clamp, at its bounds", [whole([17])], lambda x: x.clamp(-1, 1))
    row("clamp, between tensors", [real([3, 7]), real([7], -1, 0), real([3, 1], 0, 1)], torch.clamp)
    row("clamp, crossed bounds", [real([9])], lambda x: x.clamp(1, -1))
    row("clamp, special values", [ALL_SPECIALS], lambda x: x.clamp(-1.5, 20), grad=False)
    row("where", [mask([3, 1, 2]), real([4, 1]), real([2])], torch.where, integers=True)
    row("where, special values", [mask([3, SPECIALS]), ALL_SPECIALS, real([3, 1])], torch.where)
    row(
        "where, numbers",
        [mask([9]), real([9])],
        lambda c, x: [torch.where(c, a, b) for a, b in ((x, -INF), (2, x), (1, 0), (0.5, 2))],
        grad=False,
    )
    row("stop_gradient", [real([9])], lambda x: x * x.detach())


def casts_and_makers():
    def each(x):
        return [x.to(dtype) for dtype in TYPES.values()]

    def narrow(x):
        return [x.bfloat16(), x.half()]

    row("cast", [real([9], 0, 120)], each, integers=True)
    row("cast, special values to halves", [ALL_SPECIALS], narrow, grad=False)
    row("cast, ties to even", [whole([65], 250, 4200)], narrow, grad=False)
    row("cast, to the least halves", [real([33], -1e-6, 1e-6)], narrow, grad=False)
    row(
        "cast, there and back",
        [real([9], -100, 100)],
        lambda x: [y.double() for y in each(x.abs())],
        grad=False,
    )
    for name, dtype in TYPES.items():
        row(
            f"promotion with {name}",
            [whole([5], 0, 9), whole([5], 0, 9).to(dtype)],
            operator.mul,
            integers=True,
        )
    row(
        "full, zeros and ones",
        [real([2, 3])],
        lambda x: [
            x.new_full([3], 7),
            x.new_zeros([]),
            x.new_ones([2, 0]),
            torch.zeros_like(x),
            torch.ones_like(x),
        ],
        integers=True,
    )
    row(
        "full, exact constants",
        [],
        lambda: [
            *(torch.full([2], value) for value in (0.1, -0.0, NAN)),
            torch.full([2], 0.1, dtype=torch.bfloat16),
            torch.full([2], 2**53 + 1),
            torch.tensor(2.5),
            torch.tensor(-7, dtype=torch.int32),
        ],
    )
    row(
        "arange",
        [real([1])],
        lambda x: [torch.arange(9).to(x.dtype), torch.arange(0), torch.arange(1)],
        integers=True,
    )


def record_all():
    for family in (unaries, binaries, powers, numbers, casts_and_makers):
        family()
