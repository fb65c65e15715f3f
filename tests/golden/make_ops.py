"""Writes ops.safetensors: what PyTorch gives for the golden rows of the conformance table.

Run it with PyTorch, NumPy and safetensors installed, after adding or changing such a row.
"""

import pathlib

import array_rows
import elementwise_rows
import network_rows
import recording
import safetensors.torch
import torch

elementwise_rows.record_all()
array_rows.record_all()
network_rows.record_all()
safetensors.torch.save_file(
    recording.tensors,
    pathlib.Path(__file__).with_name("ops.safetensors"),
    metadata={"pytorch": torch.__version__},
)
