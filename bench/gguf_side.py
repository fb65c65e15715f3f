"""Writes a GPT-2 of the hub as llama.cpp reads it, unless the file is there. Prints "{}"."""

import argparse
import json
from pathlib import Path

import gguf
from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file


def write(model: str, kind: str, file: Path) -> None:
    config = json.loads(Path(hf_hub_download(model, "config.json")).read_bytes())
    words = json.loads(Path(hf_hub_download(model, "tokenizer.json")).read_bytes())["model"]
    writer = gguf.GGUFWriter(file, "gpt2")
    writer.add_block_count(config["n_layer"])
    writer.add_context_length(config["n_positions"])
    writer.add_embedding_length(config["n_embd"])
    writer.add_feed_forward_length(4 * config["n_embd"])
    writer.add_head_count(config["n_head"])
    writer.add_layer_norm_eps(config["layer_norm_epsilon"])
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("gpt-2")
    writer.add_token_list(sorted(words["vocab"], key=words["vocab"].get))
    writer.add_token_merges(words["merges"])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.GPT2, config["n_layer"])
    for name, tensor in load_file(hf_hub_download(model, "model.safetensors")).items():
        if tensor.ndim > 2:  # A causal mask.
            continue
        is_multiplied = tensor.ndim == 2 and not name.startswith("wpe")
        stored = gguf.GGMLQuantizationType[kind if is_multiplied else "F32"]
        rows = tensor.T.copy() if name.startswith("h.") else tensor
        known = names.get_name(name, try_suffixes=(".weight", ".bias"))
        writer.add_tensor(known, gguf.quantize(rows, stored), raw_dtype=stored)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("kind", choices=["F32", "Q8_0"])
    parser.add_argument("file", type=Path)
    parser.add_argument("--cores", help="not used")
    args = parser.parse_args()
    if not args.file.exists():
        args.file.parent.mkdir(parents=True, exist_ok=True)
        write(args.model, args.kind, args.file.with_suffix(".part"))
        args.file.with_suffix(".part").rename(args.file)
    print("{}")


if __name__ == "__main__":
    main()
