"""Adds the ONNX cases to the large set, for `cargo xtask peers`. The weights are random.

python datasets/export/onnx_large.py DIR [CASE ...]

Needs the packages of `requirements-torch.txt`.
"""

import json
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
import torchvision
import transformers
from onnxruntime.quantization import quantize_dynamic
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

import onnx_decoder

Inputs = dict[str, torch.Tensor]


def pictures(module: torch.nn.Module, path: Path) -> Inputs:
    # With the first statistics of its batch norms, the picture would fade out in the deep layers.
    torch.optim.swa_utils.update_bn([torch.randn(4, 3, 224, 224)], module)
    image = torch.randn(1, 3, 224, 224)
    torch.onnx.export(module.eval(), (image,), path, input_names=["image"], external_data=False)
    return {"image": image}


def bert(path: Path) -> Inputs:
    config = transformers.BertConfig(attn_implementation="eager")
    module = transformers.BertModel(config, add_pooling_layer=False).eval()
    tokens = torch.randint(config.vocab_size, (1, 128))
    inputs = {"input_ids": tokens, "attention_mask": torch.ones_like(tokens)}
    torch.onnx.export(module, (), path, kwargs=inputs, external_data=False)
    return inputs


def int8(model: Any, path: Path) -> None:
    # Seven bits keep ONNX Runtime's products exact on processors without VNNI.
    quantize_dynamic(model, path, reduce_range=True)


def int4(model: Any, path: Path) -> None:
    quantizer = MatMulNBitsQuantizer(model, block_size=32, is_symmetric=True, accuracy_level=4)
    quantizer.process()
    quantizer.model.save_model_to_file(str(path))


CASES: dict[str, tuple[Callable[[Path], Inputs], Callable[[Any, Path], None] | None]] = {
    "onnx_resnet50": (lambda path: pictures(torchvision.models.resnet50(), path), None),
    "onnx_efficientnet_b0": (
        lambda path: pictures(torchvision.models.efficientnet_b0(), path),
        None,
    ),
    "onnx_bert_base": (bert, None),
    "onnx_bert_base_int8": (bert, int8),
    "onnx_llama_decode": (onnx_decoder.exported, None),
    "onnx_llama_decode_int4": (onnx_decoder.exported, int4),
}


def main() -> None:
    for name in sys.argv[2:] or CASES:
        (export, quantize), folder = CASES[name], Path(sys.argv[1]) / name
        folder.mkdir(parents=True)
        torch.manual_seed(0)
        inputs = export(folder / "model.onnx")
        if quantize:
            model = onnx.load(folder / "model.onnx")
            # The quantizer transposes some weights, and would then trip over their recorded shapes.
            del model.graph.value_info[:]
            (folder / "model.onnx.data").unlink(missing_ok=True)
            quantize(model, folder / "model.onnx")
        np.savez(folder / "inputs.npz", **{name: value.numpy() for name, value in inputs.items()})
        case = {"model": "model.onnx", "format": "onnx", "entry": "main"}
        (folder / "case.json").write_text(json.dumps(case))


if __name__ == "__main__":
    main()
