"""Keras models, on the backend that `KERAS_BACKEND` names."""

import unittest

import keras
import numpy as np
import opscope
from keras import layers
from support import Sandbox, normal

keras.utils.set_random_seed(0)
# PyTorch's exporter records neither Keras's layers nor their `call`.
HAS_LOCATIONS = keras.backend.backend() != "torch"


class Square(layers.Layer):
    def call(self, x):
        return keras.ops.matmul(x, keras.ops.transpose(x))


class Keras(Sandbox):
    def test_from_a_model_to_advice(self):
        model = keras.Sequential(
            [
                keras.Input((64, 64, 3)),
                layers.Conv2D(9, 3, name="odd"),
                layers.Conv2D(9, 3, name="odd_too"),
            ]
        )
        result = opscope.profile(model, normal(1, 64, 64, 3), runs=12, threads=1)
        [advice] = [advice for advice in result.advice if advice.kind == "shape"]
        self.assertIn("in place of 9", advice.text)
        if HAS_LOCATIONS:
            # Keras's own layers have no line of the user's, so the advice names the layer.
            self.assertIn("odd", advice.source)

    def test_named_inputs_in_inference_mode(self):
        inputs = {name: keras.Input((4,), name=name) for name in ("b", "a")}
        y = layers.Dropout(0.5)(layers.BatchNormalization()(layers.Dense(4)(inputs["a"])))
        model = keras.Model(inputs, y - inputs["b"])
        given = {"b": normal(2, 4), "a": normal(2, 4).astype("float64")}
        weights = model.get_weights()
        self.assert_computes([keras.ops.convert_to_numpy(model(given))], model, given)
        np.testing.assert_equal(model.get_weights(), weights)

    @unittest.skipUnless(HAS_LOCATIONS, "this backend exports no locations")
    def test_a_layer_of_your_own_has_source_lines(self):
        model = keras.Sequential([keras.Input((4,)), Square()])
        result = opscope.profile(model, normal(3, 4), quick=True)
        [op] = result.polars("ops").filter(macs=3 * 3 * 4)["op"]
        self.assert_made_by(Square.call, result, op)

    def test_a_model_without_weights_is_not_built(self):
        model = keras.Sequential([layers.Dense(2)])
        with self.assertRaisesRegex(opscope.ExportError, "no weights yet"):
            opscope.profile(model, normal(1, 4))
        self.assertFalse(model.built)


if __name__ == "__main__":
    unittest.main()
