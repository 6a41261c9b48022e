"""Writes the built-in ONNX decoder: one step of a Llama of 135M parameters, without its weights.

python datasets/export/onnx_decoder.py datasets/zoo/llama-135m.onnx.gz

Needs the packages of `requirements-torch.txt`.
"""

import gzip
import site
import sys
import tempfile
from pathlib import Path

import onnx
import torch
import transformers

LAYERS, SHARED_HEADS, DEPTH, PAST = 30, 3, 64, 256
KEPT_METADATA = ("pkg.torch.onnx.name_scopes", "pkg.torch.onnx.stack_trace")


class DecodeStep(torch.nn.Module):
    """From a new token and the cache so far, the logits and the longer cache."""

    def __init__(self) -> None:
        super().__init__()
        config = transformers.LlamaConfig(
            vocab_size=49152,
            hidden_size=576,
            intermediate_size=1536,
            num_hidden_layers=LAYERS,
            num_attention_heads=9,
            num_key_value_heads=SHARED_HEADS,
        )
        self.llama = transformers.LlamaForCausalLM(config)

    def forward(
        self, input_ids: torch.Tensor, attention_mask: torch.Tensor, *past: torch.Tensor
    ) -> tuple[torch.Tensor, ...]:
        cache = transformers.DynamicCache(list(zip(past[::2], past[1::2])))
        logits = self.llama(input_ids, attention_mask, past_key_values=cache).logits
        return logits, *(part for layer in cache.layers for part in (layer.keys, layer.values))


def exported(path: Path) -> dict[str, torch.Tensor]:
    """Gives the example inputs."""
    torch.manual_seed(0)
    module = DecodeStep().eval()
    # The exporter merges equal initializers, as the gains of new norms are.
    for gain in (parameter for parameter in module.parameters() if parameter.dim() == 1):
        torch.nn.init.uniform_(gain, 0.7, 1.3)
    slots = [f"{layer}.{part}" for layer in range(LAYERS) for part in ("key", "value")]
    tokens = [torch.ones(1, length, dtype=torch.int64) for length in (1, PAST + 1)]
    past = [torch.randn(1, SHARED_HEADS, PAST, DEPTH) for _ in slots]
    names = ["input_ids", "attention_mask", *(f"past_key_values.{slot}" for slot in slots)]
    torch.onnx.export(
        module,
        (*tokens, *past),
        path,
        input_names=names,
        output_names=["logits", *(f"present.{slot}" for slot in slots)],
        external_data=True,
    )
    return dict(zip(names, (*tokens, *past)))


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        exported(Path(folder) / "llama-135m.onnx")
        model = onnx.load(Path(folder) / "llama-135m.onnx", load_external_data=False)
    del model.graph.value_info[:]
    del model.graph.metadata_props[:]
    for node in model.graph.node:
        kept = {item.key: item.value for item in node.metadata_props if item.key in KEPT_METADATA}
        for prefix in [*site.getsitepackages(), str(Path(__file__).resolve().parents[2])]:
            kept = {key: value.replace(f"{prefix}/", "") for key, value in kept.items()}
        onnx.helper.set_metadata_props(node, kept)
    Path(sys.argv[1]).write_bytes(gzip.compress(model.SerializeToString(), mtime=0))


if __name__ == "__main__":
    main()
