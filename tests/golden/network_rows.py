"""PyTorch's side of the rows for matmul and impel/functional.h."""

import torch
import torch.nn.functional as F
from recording import INF, NAN, indices, mask, positive, real, row, whole


def matmuls():
    def product(name, a, b, **options):
        row(f"matmul, {name}", [real(a), real(b)], torch.matmul, **options)

    product("matrices", [3, 4], [4, 2], integers=True)
    product("vectors", [5], [5])
    product("vector by matrices", [3], [2, 3, 4])
    product("matrices by vector", [2, 3, 4], [4])
    product("batches broadcast both ways", [2, 1, 2, 3], [3, 3, 2], integers=True)
    product("batch by matrix", [2, 2, 3], [3, 4])
    product("matrix by batch", [2, 3], [2, 3, 4])
    product("zero inner size", [3, 0], [0, 2])
    product("no rows", [0, 3], [3, 2])
    row(
        "matmul, each transpose",
        [real([3, 3]), real([3, 3])],
        lambda a, b: [a.T @ b, a @ b.T, a.T @ b.T, (a @ b).T, a @ a],
    )
    row("matmul, NaN", [real([7, 5]).sprinkled(NAN, 17), whole([5, 3])], torch.matmul, grad=False)
    row(
        "matmul, infinities",
        [whole([3, 5]), real([5, 17]).sprinkled(INF, 13)],
        torch.matmul,
        grad=False,
    )
    row("linear", [real([2, 3, 4]), real([5, 4]), real([5])], F.linear)
    row("linear, one sample", [real([4]), real([3, 4]), real([3])], F.linear)
    row("linear, no inputs", [real([2, 0]), real([3, 0]), real([3])], F.linear)
    row("linear, no bias", [real([2, 4]), real([3, 4])], F.linear)


def attention(name, sizes, extra=None, from_end=False, **options):
    """`extra` is a mask, a bias or lengths, as its type tells."""
    batch, heads, key_heads, queries, keys, depth, value_depth = sizes

    def function(q, k, v, given=None):
        seen = given
        has_lengths = given is not None and given.dtype == torch.int64
        if has_lengths or from_end:
            lengths = given.view(-1, 1, 1, 1) if has_lengths else keys
            last = lengths - queries + torch.arange(queries)[:, None] if from_end else lengths - 1
            seen = torch.arange(keys) <= last
        return F.scaled_dot_product_attention(q, k, v, seen, enable_gqa=True, **options)

    inputs = [
        real([batch, heads, queries, depth]),
        real([batch, key_heads, keys, depth]),
        real([batch, key_heads, keys, value_depth]),
    ]
    row(f"attention, {name}", inputs + ([extra] if extra else []), function)


def attentions():
    small, tall = [2, 2, 2, 3, 4, 3, 2], [1, 1, 1, 9, 7, 4, 3]
    attention("plain", small)
    attention("scaled", tall, scale=-0.7)
    attention("causal", small, is_causal=True)
    attention("causal, more queries than keys", tall, is_causal=True)
    attention("causal from the end", small, from_end=True)
    attention("causal from the end, more queries than keys", tall, from_end=True)
    attention("mask", small, mask([2, 1, 3, 4]))
    attention("mask of whole rows", tall, mask([9, 1]))
    attention("bias", small, real([2, 3, 4]))
    attention("bias of minus infinity", tall, real([9, 7]).sprinkled(-INF, 2))
    attention("lengths", [4, 1, 1, 2, 3, 2, 2], indices([4], 0, 4))
    attention("decoding from a cache", [3, 2, 1, 2, 5, 2, 2], indices([3], 1, 5), from_end=True)
    attention("grouped heads", [1, 4, 2, 2, 3, 2, 3])
    row(
        "attention, NaN in a query",
        [real([1, 1, 7, 3]).sprinkled(NAN, 7), real([1, 1, 4, 3]), real([1, 1, 4, 2])],
        F.scaled_dot_product_attention,
        grad=False,
    )


def softmaxes():
    def both(name, x, axis=-1, grad=True):
        row(f"softmax, {name}", [x], lambda x: x.softmax(axis), grad)
        row(f"log_softmax, {name}", [x], lambda x: x.log_softmax(axis), grad)

    both("last axis", real([3, 5]))
    both("middle axis", real([2, 3, 4]), 1)
    both("large scores", real([3, 5], 1000, 1008))
    both("minus infinity", real([19, 2]).sprinkled(-INF, 2), grad=False)
    both("infinity", real([5, 3]).sprinkled(INF, 5), grad=False)
    both("NaN", real([5, 9]).sprinkled(NAN, 17), grad=False)
    both("no classes", real([3, 0]))


def cross_entropies():
    def loss(name, logits, labels, grad=True, **options):
        def function(x, y):
            return F.cross_entropy(x.movedim(-1, 1) if x.dim() > 2 else x, y, **options)

        row(f"cross_entropy, {name}", [logits, labels], function, grad)

    for name in ("mean", "sum", "none"):
        loss(name, real([2, 3, 4]), indices([2, 3], 0, 4), reduction=name)
        loss(
            f"{name}, ignored and smoothed",
            real([7, 3]),
            indices([7], -1, 3),
            reduction=name,
            ignore_index=-1,
            label_smoothing=0.2,
        )
        loss(f"{name}, probabilities", real([3, 4]), real([3, 4], 0, 0.5), reduction=name)
    loss("a class ignored", real([7, 3]), indices([7], 0, 3), ignore_index=1)
    loss("smoothed probabilities", real([3, 4]), real([3, 4], 0, 0.5), label_smoothing=0.2)
    loss("one sample", real([5]), indices([], 0, 5))
    loss("large scores", real([3, 5], -300, 300), indices([3], 0, 5))
    loss(
        "impossible classes",
        real([9, 4]).sprinkled(-INF, 5),
        indices([9], 0, 4),
        False,
        reduction="none",
    )
    loss(
        "NaN in ignored rows",
        real([19, 2]).sprinkled(NAN, 3),
        indices([19], -1, 2),
        False,
        reduction="none",
        ignore_index=-1,
    )
    loss("byte labels", real([1, 160]), indices([1], 156, 157))


def row_norms():
    def both(name, x, shape, grad=True):
        row(
            f"layer_norm, {name}",
            [x, real(shape), real(shape)],
            lambda x, w, b: F.layer_norm(x, shape, w, b),
            grad,
        )
        row(f"rms_norm, {name}", [x, real(shape)], lambda x, w: F.rms_norm(x, shape, w, 1e-6), grad)

    both("last axis", real([3, 5]), [5])
    both("two axes", real([2, 3, 4]), [3, 4])
    both("small inputs", real([3, 5], -0.004, 0.004), [5])
    both("NaN", real([5, 9]).sprinkled(NAN, 17), [9], grad=False)
    row("layer_norm, bare", [real([3, 5])], lambda x: F.layer_norm(x, [5], eps=0.5))
    row(
        "layer_norm, weight or bias alone",
        [real([3, 5]), real([5])],
        lambda x, p: [F.layer_norm(x, [5], p), F.layer_norm(x, [5], None, p)],
    )
    row("rms_norm, bare", [real([3, 5])], lambda x: F.rms_norm(x, [5], eps=0.5))


def channel_norms():
    def group(name, shape, groups):
        row(
            f"group_norm, {name}",
            [real(shape), real(shape[1:2]), real(shape[1:2])],
            lambda x, w, b: F.group_norm(x, groups, w, b),
        )

    def batch(name, shape, **options):
        def function(x, w, b):
            mean, variance = real(shape[1:2]).make(10), positive(shape[1:2]).make(11)
            return [F.batch_norm(x, mean, variance, w, b, **options), mean, variance]

        row(f"batch_norm, {name}", [real(shape), real(shape[1:2]), real(shape[1:2])], function)

    group("images", [2, 4, 2, 3], 2)
    group("features", [2, 8], 2)
    group("a group for each channel", [2, 3, 5], 3)
    row("group_norm, bare", [real([2, 4, 3])], lambda x: F.group_norm(x, 2, eps=0.5))
    batch("training", [2, 3, 2, 2], training=True)
    batch("training, features", [5, 3], training=True, momentum=0.3, eps=0.5)
    batch("inference", [2, 3, 4], eps=0.5)
    batch("inference, one value a channel", [1, 3])
    row(
        "batch_norm, no statistics",
        [real([3, 2, 3]), real([2]), real([2])],
        lambda x, w, b: F.batch_norm(x, None, None, w, b, True),
    )
    row("batch_norm, bare", [real([3, 2, 3])], lambda x: F.batch_norm(x, None, None, training=True))


def dropouts():
    row("dropout, never", [real([2, 3])], lambda x: F.dropout(x, 0))
    row("dropout, always", [real([2, 3])], lambda x: F.dropout(x, 1))


def spatial(name, *arguments, **options):
    """Calls conv1d, conv2d or the like, by the rank of the first argument."""
    return getattr(F, f"{name}{arguments[0].dim() - 2}d")(*arguments, **options)


def convolutions():
    def conv(name, x, w, **options):
        row(
            f"conv, {name}",
            [real(x), real(w), real(w[:1])],
            lambda *a: spatial("conv", *a, **options),
        )

    def bare(x, w):
        return F.conv2d(x, w, padding=1)

    conv("1-D", [2, 2, 7], [3, 2, 3], stride=2, padding=1)
    conv("2-D", [2, 2, 4, 3], [2, 2, 3, 3], padding=1)
    conv(
        "3-D",
        [1, 2, 3, 4, 3],
        [2, 2, 2, 2, 2],
        stride=[1, 2, 1],
        padding=[0, 1, 0],
        dilation=[1, 1, 2],
    )
    conv(
        "each axis its own",
        [1, 1, 6, 7],
        [2, 1, 3, 2],
        stride=[2, 1],
        padding=[0, 2],
        dilation=[1, 3],
    )
    conv("groups", [1, 4, 3, 3], [6, 2, 2, 2], groups=2)
    conv("depthwise, doubling", [1, 2, 4, 4], [4, 1, 3, 3], stride=2, padding=1, groups=2)
    conv("stride beyond the kernel", [1, 1, 6, 7], [2, 1, 2, 1], stride=3)
    conv("padding beyond the kernel", [1, 1, 2, 2], [1, 1, 2, 2], padding=3)
    conv("no samples", [0, 2, 4, 4], [3, 2, 3, 3])
    row("conv, no bias", [real([1, 2, 3, 3]), real([2, 2, 2, 2])], bare)
    row(
        "conv, NaN stays local",
        [real([1, 1, 7, 7]).sprinkled(NAN, 23), real([1, 1, 3, 3])],
        bare,
        grad=False,
    )


def transposed_convolutions():
    def conv(name, x, w, **options):
        inputs = [real(x), real(w), real([w[1] * options.get("groups", 1)])]
        row(f"conv_transpose, {name}", inputs, lambda *a: spatial("conv_transpose", *a, **options))

    conv("1-D", [2, 2, 4], [2, 3, 3], stride=2, padding=1, output_padding=1)
    conv("2-D", [1, 2, 3, 2], [2, 2, 2, 3])
    conv("3-D", [1, 2, 2, 2, 2], [2, 1, 2, 2, 2], stride=[2, 1, 2])
    conv(
        "each axis its own",
        [1, 1, 3, 3],
        [1, 2, 2, 2],
        stride=[3, 1],
        padding=[1, 0],
        dilation=[1, 2],
        output_padding=[2, 0],
    )
    conv("groups", [1, 4, 2, 2], [4, 3, 2, 2], groups=2)
    conv("output padding within the dilation", [1, 1, 4], [1, 2, 2], dilation=3, output_padding=2)
    row("conv_transpose, no bias", [real([1, 2, 3]), real([2, 2, 2])], F.conv_transpose1d)


def pools():
    def both(name, x, window, grad=True, count_padding=True, **options):
        row(f"max_pool, {name}", [x], lambda x: spatial("max_pool", x, window, **options), grad)
        row(
            f"avg_pool, {name}",
            [x],
            lambda x: spatial("avg_pool", x, window, count_include_pad=count_padding, **options),
            grad,
        )

    image = real([1, 1, 5, 6])
    both("1-D", real([2, 2, 7]), 3, stride=2)
    both("2-D", real([1, 2, 5, 4]), 2)
    both("3-D", real([1, 1, 4, 3, 4]), [2, 3, 2], stride=[2, 1, 1], padding=[1, 0, 0])
    both("padded", real([1, 1, 5, 6], -3, -1), 3, stride=2, padding=1)
    both("padding not counted", image, 3, stride=2, padding=1, count_padding=False)
    both("ceil mode", image, [2, 3], stride=2, ceil_mode=True)
    both("ceil mode, padded", image, [2, 3], stride=2, padding=1, ceil_mode=True)
    both(
        "ceil mode, padding not counted",
        image,
        [2, 3],
        stride=2,
        padding=1,
        ceil_mode=True,
        count_padding=False,
    )
    both("ceil mode, window beyond the image", real([1, 1, 2, 3]), 4, stride=3, ceil_mode=True)
    both("stride beyond the window", real([1, 1, 8]), 2, stride=3)
    both("ties", whole([1, 2, 4, 5], 0, 2), 2, stride=1)
    both("NaN", real([1, 2, 4, 6]).sprinkled(NAN, 7), 2, grad=False)
    both("minus infinity", real([1, 1, 4, 4]).sprinkled(-INF, 1), 3, stride=2, padding=1)
    row("max_pool, dilated", [image], lambda x: F.max_pool2d(x, 2, 1, [1, 0], [2, 3]))


def adaptive_pools():
    def both(name, x, size, grad=True):
        row(
            f"adaptive_max_pool, {name}", [x], lambda x: spatial("adaptive_max_pool", x, size), grad
        )
        row(
            f"adaptive_avg_pool, {name}", [x], lambda x: spatial("adaptive_avg_pool", x, size), grad
        )

    both("1-D", real([2, 2, 7]), 3)
    both("uneven", real([1, 1, 5, 7]), [3, 4])
    both("even", real([1, 1, 4, 6]), 2)
    both("global", real([2, 2, 3, 3]), 1)
    both("global, ties", whole([1, 2, 3, 3], 0, 2), 1)
    both("uneven, ties", whole([1, 1, 5, 5], 0, 2), 3)
    both("enlarging", real([1, 1, 2, 3]), [3, 7])
    both("3-D", real([1, 1, 3, 4, 3]), [2, 3, 1])
    both("NaN", real([1, 1, 5, 7]).sprinkled(NAN, 17), [3, 4], grad=False)


def resizes(label, modes, align_corners=None):
    """`modes` has PyTorch's name for each number of spatial axes that it can resize."""

    def resize(name, shape, size):
        if mode := modes.get(len(size)):
            row(
                f"resize, {label}, {name}",
                [real(shape)],
                lambda x: F.interpolate(x, size, mode=mode, align_corners=align_corners),
            )

    resize("up", [1, 1, 3, 4], [7, 5])
    resize("down", [1, 1, 5, 7], [2, 3])
    resize("from one and to one", [1, 2, 1, 4], [3, 1])
    resize("1-D", [2, 1, 5], [10])
    resize("3-D", [1, 1, 2, 3, 4], [3, 3, 2])


def all_resizes():
    resizes("nearest", dict.fromkeys([1, 2, 3], "nearest"))
    for label, modes in {
        "linear": {1: "linear", 2: "bilinear", 3: "trilinear"},
        "cubic": {2: "bicubic"},
    }.items():
        resizes(label, modes, False)
        resizes(f"{label}, corners aligned", modes, True)
    row(
        "resize, NaN stays local",
        [real([1, 1, 5, 7]).sprinkled(NAN, 17)],
        lambda x: [F.interpolate(x, [7, 8]), F.interpolate(x, [2, 4], mode="bilinear")],
        grad=False,
    )


def record_all():
    for family in (
        matmuls,
        attentions,
        softmaxes,
        cross_entropies,
        row_norms,
        channel_norms,
        dropouts,
        convolutions,
        transposed_convolutions,
        pools,
        adaptive_pools,
        all_resizes,
    ):
        family()
