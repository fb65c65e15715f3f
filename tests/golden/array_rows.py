"""PyTorch's side of the rows for reducing, rearranging and indexing."""

import torch
import torch.nn.functional as F
from recording import INF, NAN, indices, mask, real, row, special, whole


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
        [real([19, 2]).sprinkled(-INF, 2)],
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
    for family in (reductions, positions, views, slices, indexing):
        family()
