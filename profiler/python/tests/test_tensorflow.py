"""`tf.function` and `tf.Module`."""

import unittest

import opscope
import tensorflow as tf
from support import Sandbox, normal


class Dense(tf.Module):
    def __init__(self):
        self.w = tf.Variable(normal(8, 4))
        self.calls = tf.Variable(0)

    def __call__(self, x):
        self.calls.assign_add(1)
        return tf.matmul(x, self.w)


class TensorFlow(Sandbox):
    def test_in_tensorflow_with_source_lines(self):
        model = Dense()
        result = opscope.profile(tf.function(model), normal(2, 8), runtime="tensorflow", runs=2)
        self.assertEqual(result.data["runtime"]["version"], tf.__version__)
        self.assert_made_by(Dense.__call__, result, "MatMul")
        self.assertEqual(int(model.calls), 0)

    def test_a_module(self):
        model, x = Dense(), normal(2, 8)
        self.assert_computes([model(x)], model, x)

    def test_structures_tables_strings_and_branches(self):
        words = tf.lookup.KeyValueTensorInitializer(["a", "bé"], [2.0, 5.0])
        table, bias = tf.lookup.StaticHashTable(words, -1.0), tf.Variable(normal(3))

        @tf.function
        def model(features, times, *, many):
            y = table.lookup(features["word"]) * features["weight"] + bias
            if tf.reduce_sum(many[0]) > 0:
                y *= times
            return y, *(y + each for each in many)

        features = {"word": tf.constant(["bé", "?", "a"]), "weight": normal(3)}
        many = [tf.ones(3), *(normal(3) for _ in range(11))]
        expected = model(features, 3, many=many)
        self.assert_computes(expected, model, features, 3, kwargs={"many": many})


if __name__ == "__main__":
    unittest.main()
