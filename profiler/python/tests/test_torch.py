"""PyTorch modules, and Hugging Face's models."""

import copy
import dataclasses
import unittest

import opscope
import torch
import transformers
from support import Sandbox
from torch import nn

torch.manual_seed(0)


class Net(nn.Module):
    def __init__(self, width=8):
        super().__init__()
        self.conv = nn.Conv2d(3, width, 3)
        self.norm = nn.BatchNorm2d(width)
        self.drop = nn.Dropout()

    def forward(self, image):
        return self.drop(self.norm(self.conv(image))).tanh()


class Wasteful(nn.Module):
    def forward(self, x):
        return x.double().tanh().exp().float()


@dataclasses.dataclass
class Pair:
    first: torch.Tensor
    second: dict


class Mixed(nn.Module):
    def forward(self, a, unused, both, times, *, c, d, absent=None):
        a.add_(1)
        return Pair(a - both["y"] * times, {"z": both["x"] / c - d, "none": None})


class Torch(Sandbox):
    def test_from_a_module_to_advice(self):
        result = opscope.profile(Wasteful(), torch.randn(256, 256), runs=12, threads=1)
        [advice] = [advice for advice in result.advice if advice.kind == "type"]
        self.assertIn("test_torch.py", advice.source)
        self.assertIn("f64", str(advice))
        self.assert_made_by(Wasteful.forward, result, "onnx.Tanh")

    def test_it_is_profiled_for_inference_and_left_as_it_was(self):
        model, image = Net(), torch.randn(2, 3, 8, 8)
        model.conv.eval()
        before = copy.deepcopy(model)
        self.assert_computes([copy.deepcopy(model).eval()(image).detach()], model, image)
        with self.assertRaisesRegex(opscope.ExportError, "torch could not export Net"):
            opscope.profile(model, torch.randn(5))
        modes = [[part.training for part in each.modules()] for each in (model, before)]
        self.assertEqual(*modes)
        torch.testing.assert_close(model.state_dict(), before.state_dict(), rtol=0, atol=0)
        self.assertIsInstance(model(image), torch.Tensor)

    def test_every_argument_reaches_its_input(self):
        a, x, y, c = torch.randn(4, 5)
        kept = a.clone()
        pair = Mixed()(a.clone(), x, {"y": y, "x": x}, 3, d=x, c=c)
        self.assert_computes(
            [pair.first, pair.second["z"]],
            Mixed(),
            *(a, x, {"y": y, "x": x}, 3),
            d=x,
            c=c,
            kwargs={"absent": None},
        )
        self.assertTrue(a.equal(kept))

    def test_a_dictionary_of_bfloat16(self):
        class Widen(nn.Module):
            def forward(self, features):
                return features["x"].float() * 2

        features = {"x": torch.randn(6).bfloat16()}
        self.assert_computes([Widen()(features)], Widen(), features)

    def test_an_encoder_with_keyword_inputs(self):
        sizes = dict(hidden_size=16, num_attention_heads=2, intermediate_size=32, vocab_size=50)
        model = transformers.BertModel(transformers.BertConfig(num_hidden_layers=1, **sizes)).eval()
        tokens = {
            "input_ids": torch.randint(50, (1, 6)),
            "token_type_ids": torch.tensor([[0, 0, 1, 1, 1, 1]]),
            "attention_mask": torch.tensor([[1, 1, 1, 1, 1, 0]]),
        }
        with torch.no_grad():
            self.assert_computes(list(model(**tokens).values()), model, **tokens)

    def test_a_decoder_that_returns_its_cache(self):
        config = transformers.GPT2Config(n_layer=1, n_embd=16, n_head=2, vocab_size=50)
        model, ids = transformers.GPT2LMHeadModel(config).eval(), torch.randint(50, (1, 6))
        with torch.no_grad():
            result = model(ids)
        [cache] = result.past_key_values.layers
        self.assert_computes([result.logits, cache.keys, cache.values], model, ids)

    def test_stats_and_diff(self):
        image = torch.randn(1, 3, 8, 8)
        self.assertEqual(opscope.stats(Net(), image).data["macs"], 6 * 6 * 8 * 3 * 3 * 3)
        result = opscope.diff(Net(), Net(16), image, quick=True)
        self.assertIn("macs", [row["metric"] for row in result.data["regressions"]])

    def test_a_wrong_keyword_is_found_before_the_export(self):
        with self.assertRaisesRegex(opscope.Error, "'--thread'"):
            opscope.profile(Net(), torch.randn(5), thread=1)


if __name__ == "__main__":
    unittest.main()
