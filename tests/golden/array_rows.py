"""PyTorch's side of the rows for impel/ops.h and the activations."""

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


def prod(x, axes, keepdim=False):
    for axis in axes:
        x = x.prod(axis, keepdim=True)
    return x if keepdim else x.squeeze(axes)


def reducer(name, op, low=-2, high=3, integers=False, empty=True):
    row(
        name,
        [real([2, 3, 4], low, high)],
        lambda x: [
            op(x, [0, 1, 2]),
            op(x, [0]),
            op(x, [-1], keepdim=True),
            op(x, [2, 0]),
            op(x, [0, 1, 2], keepdim=True),
        ],
        integers=integers,
    )
    for label, value in {"NaN": NAN, "infinity": INF, "minus infinity": -INF}.items():
        row(
            f"{name}, with {label}",
            [real([7, 19], low, high).sprinkled(value, 23)],
            lambda x: [op(x, [0]), op(x, [1]), op(x, [0, 1])],
            grad=False,
        )
    if empty:
        row(f"{name}, empty axis", [real([3, 0])], lambda x: op(x, [1]), grad=False)


def reductions():
    reducer("sum", torch.sum, integers=True)
    reducer("prod", prod, 0.96875, 1.03125, integers=True)
    reducer("mean", torch.mean)
    reducer("variance", lambda x, axes, keepdim=False: x.var(axes, correction=0, keepdim=keepdim))
    reducer("max", torch.amax, -3, -1, integers=True, empty=False)
    reducer("min", torch.amin, 1, 3, integers=True, empty=False)
    reducer("log_sum_exp", torch.logsumexp)
    row("sum, gradient of nothing", [real([3, 0])], lambda x: x.sum(1))
    row("prod, with zeros", [whole([9, 4])], lambda x: x.prod(1))
    row(
        "variance, corrected",
        [real([3, 5])],
        lambda x: [x.var(1), x.var([0, 1], correction=2, keepdim=True)],
    )
    row(
        "variance, no degrees of freedom",
        [real([3, 2])],
        lambda x: [x.var(1, correction=n) for n in (2, 3)],
        grad=False,
    )
    row("max and min, ties", [whole([5, 9])], lambda x: [x.amax(1), x.amin(0), x.amax()])
    row(
        "max and min, special values",
        [special([12, 2])],
        lambda x: [x.amax(1), x.amin(1)],
        grad=False,
    )
    row("log_sum_exp, large scores", [real([3, 9], -300, 300)], lambda x: x.logsumexp(1))
    row(
        "log_sum_exp, a row of minus infinity",
        [real([9, 2]).sprinkled(-INF, 2)],
        lambda x: x.logsumexp(1),
        grad=False,
    )

    def logic(x):
        return [x.any(1), x.all(1), x.any(0, True), x.all(0, True), x.any(), x.all()]

    row("any and all", [whole([5, 2], 0, 2)], logic)
    row("any and all, empty", [mask([3, 0])], logic)
    row("any and all, special values", [special([12, 2])], logic)


def positions():
    def extremes(x):
        return [x.argmax(-1), x.argmin(-1), x.argmax(0, True), x.argmin(1)]

    def running(x):
        return [x.cumsum(0), x.cumsum(1), x.cumsum(-1)]

    def top(k, axis, largest):
        # torch.topk leaves the order of ties open.
        return lambda x: [
            y.narrow(axis, 0, k) for y in x.sort(dim=axis, descending=largest, stable=True)
        ]

    row("argmax and argmin", [real([2, 3, 4])], extremes, integers=True)
    row("argmax and argmin, ties", [whole([3, 19])], extremes)
    row("argmax and argmin, NaN", [real([5, 19]).sprinkled(NAN, 11)], extremes)
    row("argmax and argmin, only infinities", [real([2, 3]).sprinkled(-INF, 1)], extremes)
    row("cumsum", [real([2, 3, 2])], running, integers=True)
    row("cumsum, infinities", [real([2, 2, 5]).sprinkled(INF, 7)], running, grad=False)
    row("top_k", [real([3, 7])], top(3, -1, True), integers=True)
    row("top_k, smallest, middle axis", [real([2, 5, 3])], top(2, 1, False), integers=True)
    row("top_k, ties", [whole([2, 19])], top(11, 1, True))
    row("top_k, smallest, ties", [whole([19, 2])], top(19, 0, False))
    row("top_k, special values", [special([30])], top(30, 0, True), grad=False)
    row("top_k, smallest, special values", [special([30])], top(29, 0, False), grad=False)


def views():
    row(
        "reshape",
        [real([2, 3, 2])],
        lambda x: [x.reshape(4, -1), x.reshape(1, 12, 1), x.reshape(3, 4)],
    )
    row(
        "reshape, scalar and empty",
        [real([1, 1]), real([3, 0])],
        lambda a, b: [a.reshape([]), b.reshape(0, 5), b.reshape(-1, 2)],
    )
    row("flatten", [real([2, 3, 1, 2])], lambda x: [x.flatten(), x.flatten(1), x.flatten(0, -3)])
    row(
        "flatten, scalar and empty",
        [real([]), real([0, 3, 2])],
        lambda a, b: [a.flatten(), b.flatten(1)],
    )
    row(
        "squeeze and unsqueeze",
        [real([2, 1, 3])],
        lambda x: [x.squeeze(-2), x.unsqueeze(0), x.unsqueeze(-1), x.unsqueeze(3)],
    )
    row("permute", [real([2, 3, 4])], lambda x: [x.permute(1, 2, 0), x.permute(-1, 0, 1)])
    row("transpose", [real([2, 3, 2])], lambda x: [x.mT, x.transpose(0, -1), x.transpose(1, 1)])
    row("broadcast_to", [real([3, 1])], lambda x: [x.expand(2, 3, 4), x.expand(3, 0)])
    row("flip", [real([2, 1, 5])], lambda x: [x.flip(0), x.flip(1), x.flip(-1)])
    row(
        "reshape of views",
        [real([4, 6])],
        lambda x: [
            x.T.reshape(4, 6),
            x[:, :4].reshape(2, 8),
            x.flip(1).reshape(8, 3),
            x[:, ::2].reshape(12),
            x[1:2].expand(2, 6).reshape(3, 4),
        ],
    )


def sliced(x, axis, *bounds):
    """Python's slice, whose step PyTorch does not let be negative."""
    chosen = range(x.shape[axis])[slice(*bounds)]
    return x.index_select(axis, torch.tensor(list(chosen), dtype=torch.int64))


def slices():
    row(
        "slice",
        [real([2, 7])],
        lambda x: [x[:, 2:5], x[:, -3:], x[:, -99:-1:2], x[:, 1:7:4], x[:, 3:4], x[1:2]],
    )
    row(
        "slice, backwards",
        [real([2, 7])],
        lambda x: [
            sliced(x, 1, *b) for b in ((5, 1, -1), (99, -99, -3), (-1, None, -2), (4, 0, -2))
        ],
    )
    row("slice, empty", [real([2, 7])], lambda x: [x[:, 5:2], x[:, 7:9], sliced(x, 0, 0, 1, -1)])
    row("slice, of slices", [real([23])], lambda x: sliced(x[1:22:2].flip(0)[1:10], 0, 7, 0, -3))
    row("split", [real([2, 6])], lambda x: x.chunk(3, -1))
    row(
        "pad",
        [real([2, 3])],
        lambda x: [F.pad(x, [0, 2, 1, 0]), F.pad(x, [2, 1, 0, 1], value=1), x],
    )
    row("pad, of nothing", [real([2, 0])], lambda x: F.pad(x, [1, 1, 0, 1], value=1))
    row("pad, with minus infinity", [real([3])], lambda x: F.pad(x, [2, 1], value=-INF))
    row("pad, twice", [real([3])], lambda x: F.pad(F.pad(x, [1, 2], value=1), [2, 1]))
    row(
        "pad, then slice",
        [real([5])],
        lambda x: [
            sliced(F.pad(x, [2, 3], value=1), 0, *b) for b in ((2, 7), (1, 6), (7, 10), (0, 10, 3))
        ],
    )
    row(
        "concatenate",
        [real([2, 3]), real([2, 1]), real([2, 0])],
        lambda a, b, c: [torch.cat([a, c, b, a], -1), torch.cat([b, b]), a, torch.cat([c, c], 1)],
    )
    row("concatenate, mixed types", [real([3]), indices([2], 0, 9)], lambda *x: torch.cat(x))
    row(
        "stack",
        [real([2, 3]), real([2, 3])],
        lambda *x: [torch.stack(x, axis) for axis in (0, 1, -1)],
    )
    row("stack, scalars", [real([]), real([])], lambda *x: torch.stack(x))


def indexing():
    def gather(axis):
        return lambda x, i: torch.take_along_dim(x, i % x.shape[axis], axis)

    def scatter_add(axis):
        def function(x, i, updates):
            i = (i % x.shape[axis]).expand_as(updates)
            shape = list(updates.shape)
            shape[axis] = x.shape[axis]
            return x + x.new_zeros(shape).scatter_add(axis, i, updates).sum_to_size(x.shape).to(
                x.dtype
            )

        return function

    row("take", [real([5, 3]), indices([2, 4], -5, 5)], lambda x, i: x[i])
    row("take, middle axis", [real([2, 4, 3]), indices([5], -4, 4)], lambda x, i: x[:, i])
    row("take, one index", [real([2, 4]), indices([], 0, 4)], lambda x, i: x[:, i])
    row("gather", [real([3, 5]), indices([3, 7], -5, 5)], gather(1))
    row("gather, broadcast both ways", [real([1, 4, 3]), indices([2, 5, 1], 0, 4)], gather(-2))
    row(
        "scatter_add",
        [real([2, 4]), indices([2, 7], -4, 4), real([2, 7])],
        scatter_add(1),
        integers=True,
    )
    row(
        "scatter_add, broadcast indices",
        [real([4, 3]), indices([5, 1], 0, 4), real([5, 3])],
        scatter_add(0),
        integers=True,
    )
    row(
        "scatter_add, broadcast target",
        [real([1, 4]), indices([3, 5], 0, 4), real([3, 5])],
        scatter_add(1),
    )
    row(
        "scatter_add, onto its own updates",
        [real([9]), indices([9], 0, 9)],
        lambda x, i: (2 * x).scatter_add(0, i, 2 * x) + 2 * x,
    )

    def one_hot(i, classes, dtype):
        return (i[..., None] == torch.arange(classes)).to(dtype)

    row(
        "one_hot",
        [indices([2, 3], -2, 6)],
        lambda i: [
            one_hot(i, 4, torch.float64),
            one_hot(i, 4, torch.bool),
            one_hot(i, 1, torch.int32),
        ],
    )


def record_all():
    for family in (
        unaries,
        binaries,
        powers,
        numbers,
        casts_and_makers,
        reductions,
        positions,
        views,
        slices,
        indexing,
    ):
        family()
