"""JAX functions."""

import unittest

import jax
import jax.numpy as jnp
import opscope
from support import Sandbox, normal

PARAMS = {"w": normal(512, 512) / 16, "b": normal(512), "unused": normal(3)}


def layer(params, x):
    return jnp.tanh(x @ params["w"] + params["b"])


class Jax(Sandbox):
    def test_from_a_function_to_advice(self):
        def step(cache, row):
            return cache.at[7].set(row)

        arguments = normal(2048, 512), normal(512)
        result = opscope.profile(step, *arguments, runs=8, runtime="xla")
        [advice] = [advice for advice in result.advice if advice.kind == "copy"]
        self.assertIn("test_jax.py", advice.source)
        self.assertIn("donate", advice.text)

        cache = jnp.asarray(arguments[0])
        donating = opscope.stats(jax.jit(step, donate_argnums=0), cache, arguments[1])
        self.assertLess(donating.data["bytes"], cache.nbytes)
        self.assertGreater(result.data["bytes"], cache.nbytes)
        self.assertFalse(cache.is_deleted())

    def test_in_xla_with_weights_frozen_by_name(self):
        result = opscope.profile(
            layer, PARAMS, normal(1, 512), freeze="params*", runtime="xla", runs=2
        )
        self.assertEqual(result.data["runtime"]["version"], jax.__version__)
        self.assertLess(result.data["runtime"]["difference"], 1e-4)
        self.assert_made_by(layer, result, "stablehlo.dot_general")

    def test_trees_keywords_and_closures(self):
        x, offset = normal(2, 512), normal(512)

        def model(params, flip, pair, *, scale, how):
            y = layer(params, pair[1]) * scale + offset
            return {"y": -y if flip and how == "flip" else y, "z": pair[0] + 1}

        expected = model(PARAMS, True, (x[0], x), scale=offset, how="flip").values()
        self.assert_computes(
            list(expected), model, PARAMS, True, (x[0], x), scale=offset, kwargs={"how": "flip"}
        )

    def test_static_and_traced_scalars_and_keys(self):
        @jax.jit(static_argnums=1)
        def model(x, size, shift, key):
            return x[:size] + shift + jax.random.uniform(key)

        arguments = jnp.asarray(normal(5)), 2, 3, jax.random.key(4)
        self.assert_computes([model(*arguments)], model, *arguments)

    def test_bfloat16_inputs(self):
        x = jnp.asarray(normal(6), jnp.bfloat16)
        self.assert_computes([x.astype("float32")], lambda x: x.astype("float32"), x)

    def test_two_functions_share_their_inputs_or_are_refused(self):
        x, y = normal(8, 8), normal(8, 8)
        self.assertTrue(opscope.diff(lambda x: x @ x, lambda x: x @ x @ x, x, quick=True).regressed)
        with self.assertRaisesRegex(opscope.Error, "use their inputs differently"):
            opscope.diff(lambda x, y: x + 1, lambda x, y: y + 1, x, y)


if __name__ == "__main__":
    unittest.main()
