"""Writes the golden files with Python's safetensors. Run it in this folder."""

import torch
from safetensors.torch import save_file

values = torch.tensor([[0, 1, 2], [3, 4, 100]])
types = "bool uint8 int8 int16 uint16 int32 uint32 int64 float16 bfloat16 float32 float64"
tensors = {name: values.to(getattr(torch, name)) for name in types.split()}
tensors["scalar"] = torch.tensor(2.5)
tensors["empty"] = torch.zeros(0, 3)
save_file(tensors, "every_type.safetensors", metadata={"note": 'naïve "text"'})
