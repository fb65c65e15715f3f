"""Writes golden.safetensors, PyTorch's and timm's answers for these tests: python make_golden.py

Inputs and weights are not stored. Both sides work them out from their names, with `pattern`.
"""

import math
from functools import partial
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import save_file
from timm.optim import Lamb, Lars
from torch import nn
from torch.nn import functional as F
from torch.nn.utils import rnn
from torch.optim import SGD, AdamW, lr_scheduler

GOLDEN = {}


def keep(name, values):
    """Stores at most 64 of the values, evenly spaced."""
    flat = torch.as_tensor(values).detach().flatten().float()
    GOLDEN[name] = flat[:: (len(flat) + 63) // 64].clone()


def pattern(name, *shape):
    """Values in [-1, 1), the same as `pattern` in golden.cpp gives."""
    seed = 0
    for byte in name.encode():
        seed = (seed * 31 + byte) % 2**32
    bits = np.arange(math.prod(shape), dtype=np.uint64) + np.uint64(seed << 32)
    for _ in range(2):
        bits = (bits ^ (bits >> np.uint64(32))) * np.uint64(0x9E3779B97F4A7C15)
    return torch.from_numpy((bits >> np.uint64(40)).astype(np.float32) / 2**23 - 1).reshape(shape)


def pattern_labels(name, count, classes):
    return ((pattern(name, count) + 1) * (classes / 2)).long()


def fill(module):
    for name, weight in module.named_parameters():
        weight.data = pattern(name, *weight.shape) / math.sqrt(weight[0].numel())
    return module


def attend(module, query, memory, **masks):
    return module(query, memory, memory, need_weights=False, **masks)[0]


def layers():
    attention = partial(nn.MultiheadAttention, 6, 2, batch_first=True)
    ahead = torch.ones(3, 3, dtype=torch.bool).triu(1)
    padding = torch.arange(4) >= torch.tensor([[4], [2]])
    cases = {
        "linear": (nn.Linear(5, 3), (2, 4, 5)),
        "linear_no_bias": (nn.Linear(5, 3, bias=False), (2, 5)),
        "conv1d": (nn.Conv1d(4, 6, 3, dilation=2, groups=2), (2, 4, 9)),
        "conv2d": (nn.Conv2d(3, 2, (3, 2), stride=2, padding=1), (2, 3, 5, 6)),
        "conv3d": (nn.Conv3d(2, 3, 2, bias=False), (1, 2, 3, 4, 3)),
        "transposed1d": (nn.ConvTranspose1d(4, 6, 3, groups=2), (2, 4, 5)),
        "transposed2d": (nn.ConvTranspose2d(3, 2, 3, 2, 1, output_padding=1), (2, 3, 3, 4)),
        "transposed3d": (nn.ConvTranspose3d(2, 3, 2, stride=2), (1, 2, 2, 3, 2)),
        "embedding": (
            nn.Embedding(4, 3, padding_idx=1),
            (2, 6),
            lambda m, x: m(((x + 1) * 2).long()) * x[..., None],
        ),
        "layer_norm": (nn.LayerNorm(5, eps=0.1), (2, 3, 5)),
        "rms_norm": (nn.RMSNorm(5, eps=0.1), (2, 3, 5)),
        "batch_norm": (nn.BatchNorm2d(3, eps=0.1, momentum=0.3), (2, 3, 2, 4)),
        "group_norm": (nn.GroupNorm(2, 6, eps=0.1), (2, 6, 3)),
        "attention": (attention(), (2, 3, 6), lambda m, x: attend(m, x, x)),
        "causal_attention": (
            attention(bias=False),
            (2, 3, 6),
            lambda m, x: attend(m, x, x, attn_mask=ahead),
        ),
        "cross_attention": (
            attention(),
            (2, 3, 6),
            lambda m, x: attend(m, x, pattern("memory", 2, 4, 6), key_padding_mask=padding),
        ),
        "pooling": (
            nn.Sequential(
                nn.MaxPool2d(2, stride=1),
                nn.AvgPool2d(2, padding=1),
                nn.AdaptiveMaxPool2d((3, 4)),
                nn.AdaptiveAvgPool2d(2),
                nn.Flatten(),
            ),
            (2, 2, 7, 9),
        ),
        "activations": (
            nn.Sequential(
                nn.LeakyReLU(0.3),
                nn.GELU(),
                nn.SiLU(),
                nn.Tanh(),
                nn.Linear(5, 4),
                nn.ReLU(),
                nn.Sigmoid(),
                nn.Softmax(0),
            ),
            (3, 5),
        ),
    }
    for case, (module, shape, *own_call) in cases.items():
        call = partial(own_call[0], module) if own_call else module
        fill(module)
        x = pattern("x", *shape).requires_grad_()
        y = call(x)
        (y * pattern("dy", *y.shape)).sum().backward()
        keep(f"{case}/y", y)
        keep(f"{case}/dx", x.grad)
        for name, weight in module.named_parameters():
            keep(f"{case}/grad/{name}", weight.grad)
        for name, value in module.state_dict().items():
            GOLDEN[f"{case}/state/{name}"] = value.clone()
        module.eval()
        keep(f"{case}/eval", call(x))


def recurrent():
    deep = {"num_layers": 2, "bidirectional": True, "batch_first": True}
    cases = {
        "lstm": (nn.LSTM(3, 4, batch_first=True), [], [5, 5]),
        "gru": (nn.GRU(3, 4, bias=False, batch_first=True), [], [5, 5]),
        "deep_lstm": (nn.LSTM(3, 3, **deep), ["h0", "c0"], [2, 5]),
        "deep_gru": (nn.GRU(3, 4, **deep), ["h0"], [4, 1]),
    }
    for case, (module, initial, lengths) in cases.items():
        fill(module)
        x = pattern("x", 2, 5, 3).requires_grad_()
        first = tuple(pattern(name, 4, 2, module.hidden_size).requires_grad_() for name in initial)
        packed = rnn.pack_padded_sequence(x, lengths, batch_first=True, enforce_sorted=False)
        y, last = module(packed, first[0] if len(first) == 1 else first or None)
        y = rnn.pad_packed_sequence(y, batch_first=True, total_length=5)[0]
        states = last if isinstance(last, tuple) else (last,)
        results = dict(zip(["y", "hidden", "cell"], [y, *states], strict=False))
        sum((r * pattern("d" + name, *r.shape)).sum() for name, r in results.items()).backward()
        for name, leaf in [("x", x), *zip(initial, first, strict=True), *module.named_parameters()]:
            results[f"grad/{name}"] = leaf.grad
        for name, value in results.items():
            GOLDEN[f"{case}/{name}"] = value.detach().contiguous().clone()


def losses():
    labels = torch.tensor([2, -100, 0, 4])
    target = pattern("target", 4, 5)
    cases = {
        "cross_entropy": lambda x: F.cross_entropy(x, labels),
        "smoothed": lambda x: F.cross_entropy(
            x, labels.clamp(min=1), ignore_index=1, label_smoothing=0.1
        ),
        "probabilities": lambda x: F.cross_entropy(x, target.softmax(-1)),
        "binary": lambda x: F.binary_cross_entropy_with_logits(x * 50, target.abs()),
        "mse": lambda x: F.mse_loss(x, target),
        "l1": lambda x: F.l1_loss(x, target),
    }
    for case, loss_of in cases.items():
        x = pattern("x", 4, 5).requires_grad_()
        loss = loss_of(x)
        loss.backward()
        keep(f"loss/{case}/mean", loss)
        keep(f"loss/{case}/dx", x.grad)


def schedules():
    linear = partial(lr_scheduler.LinearLR, start_factor=1)
    cycle = partial(lr_scheduler.OneCycleLR, max_lr=0.5, total_steps=25, cycle_momentum=False)
    cases = {
        "linear": partial(linear, end_factor=0.1, total_iters=20),
        "cosine": partial(lr_scheduler.CosineAnnealingLR, T_max=24, eta_min=0.005),
        "warmup": partial(lr_scheduler.LambdaLR, lr_lambda=lambda s: min(s / 5, (25 - s) / 20)),
        "one_cycle": cycle,
        "one_cycle_options": partial(cycle, pct_start=0.4, div_factor=10, final_div_factor=100),
    }
    for case, make in cases.items():
        optimizer = SGD([torch.zeros(1)], lr=0.5)
        schedule = make(optimizer)
        rates = schedule.get_last_lr()[:]
        for _ in range(24):
            optimizer.step()
            schedule.step()
            rates += schedule.get_last_lr()
        keep(f"schedule/{case}", rates)


def train(case, model, optimizer, shape, classes, before_step=None, limit=None):
    history = []
    for step in range(10):
        if before_step:
            before_step(step)
        optimizer.zero_grad()
        labels = pattern_labels(f"labels{step}", shape[0], classes)
        loss = F.cross_entropy(model(pattern(f"x{step}", *shape)), labels)
        loss.backward()
        if limit:
            nn.utils.clip_grad_norm_(model.parameters(), limit)
        optimizer.step()
        history.append(loss.item())
    keep(f"{case}/losses", history)
    for name, weight in model.named_parameters():
        keep(f"{case}/{name}", weight)


def cnn():
    optimizers = {
        "sgd": partial(SGD, lr=0.05, momentum=0.9),
        "adamw": partial(AdamW, lr=1e-3),
    }
    for case, make in optimizers.items():
        model = nn.Sequential(
            *(nn.Conv2d(1, 32, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)),
            *(nn.Conv2d(32, 64, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)),
            *(nn.Flatten(), nn.Linear(3136, 128), nn.ReLU(), nn.Linear(128, 10)),
        )
        train(f"cnn/{case}", fill(model), make(model.parameters()), (4, 1, 28, 28), 10)


def optimizers():
    def run(case, make, before_step=None, **options):
        model = fill(nn.Sequential(nn.Linear(5, 5), nn.Tanh(), nn.Linear(5, 5)))
        if case == "tied":
            model[2].weight = model[0].weight
        hook = partial(before_step, model) if before_step else None
        optimizer = make(list(model.parameters()))
        train(f"optimizer/{case}", model, optimizer, (6, 5), 5, hook, **options)

    def matrices_only(weights, make=AdamW, **options):
        groups = [{"params": [w], "weight_decay": 0.5 * (w.dim() > 1)} for w in weights]
        return make(groups, lr=0.05, **options)

    run("sgd", partial(SGD, lr=0.3))
    run("nesterov", partial(SGD, lr=0.1, momentum=0.8, nesterov=True, weight_decay=0.1))
    run("adamw", partial(AdamW, lr=0.05))
    run("adamw_options", partial(AdamW, lr=0.05, betas=(0.0, 0.9), eps=0.01, weight_decay=0))
    run("matrices_only", matrices_only)
    # timm scales the steps of only those weights that decay.
    run("lamb", partial(matrices_only, make=Lamb, max_grad_norm=None))
    run("lars", partial(matrices_only, make=Lars, momentum=0.9, trust_coeff=0.3))
    run("clipped", partial(SGD, lr=0.3), limit=0.7)
    run("tied", partial(AdamW, lr=0.05))
    run("thawed", partial(AdamW, lr=0.05), lambda model, step: model[0].requires_grad_(step >= 4))


if __name__ == "__main__":
    for part in (layers, recurrent, losses, schedules, cnn, optimizers):
        part()
    path = Path(__file__).with_name("golden.safetensors")
    save_file(GOLDEN, path, metadata={"torch": torch.__version__})
