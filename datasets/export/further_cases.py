"""More architectures and training steps, to compare with the frameworks after a change.

They are too many to store. Export them with `--set further`, and run each on its `inputs.npz`.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import keras
import numpy as np
import optax
import tensorflow as tf
import tf_keras

import case_writers as w
from case_writers import TfModel, images, integers, normal, randomize
from jax_cases import bind
from jax_writers import JaxModel, stablehlo
from lite_writers import tflite
from tf_cases import wrap

Network = Callable[[Any], tuple[Any, np.ndarray]]


def application(name: str, side: int, **options: Any) -> TfModel:
    build = getattr(tf_keras.applications, name)
    net = build(weights=None, input_shape=(side, side, 3), include_top=False, **options)
    scale = 60 if name.startswith(("Eff", "MobileNetV3", "ConvNeXt", "RegNet")) else 1
    return wrap(randomize(net, images(8, side) * scale), image=images(1, side) * scale)


def chain(api: Any, x: np.ndarray, *layers: Any) -> tuple[Any, np.ndarray]:
    head = [api.layers.Flatten(), api.layers.Dense(4)]
    return api.Sequential([api.Input(x.shape[1:], len(x), dtype=x.dtype.name), *layers, *head]), x


def unet(api: Any) -> tuple[Any, np.ndarray]:
    n, image = api.layers, api.Input((16, 16, 3), 2)
    top = n.GroupNormalization(2)(n.SeparableConv2D(8, 3, padding="same", activation="gelu")(image))
    low = n.PReLU()(n.Conv2D(8, 3, padding="same", dilation_rate=2)(n.AveragePooling2D(2)(top)))
    ups = [n.UpSampling2D(interpolation=how)(low) for how in ("nearest", "bilinear")]
    ups.append(n.Conv2DTranspose(4, 3, 2, "same", activation="swish")(low))
    x = n.Cropping2D(2)(n.Conv2D(6, 1, activation="elu")(n.Concatenate()([top, *ups])))
    return api.Model(image, n.Dense(4)(n.GlobalMaxPooling2D()(x))), images(2, 16)


def video(api: Any) -> tuple[Any, np.ndarray]:
    n = api.layers
    layers = [n.Conv3D(4, 3, padding="same"), n.BatchNormalization(), n.LeakyReLU()]
    layers += [n.MaxPooling3D((1, 2, 2)), n.Conv3DTranspose(3, 2, (1, 2, 2)), n.AveragePooling3D(2)]
    return chain(api, normal(2, 5, 8, 8, 2), *layers, n.ConvLSTM2D(3, 3, padding="same"))


def speech(api: Any) -> tuple[Any, np.ndarray]:
    n = api.layers
    layers = [n.Conv1D(8, 3, padding="causal", dilation_rate=2, activation="selu")]
    layers += [n.DepthwiseConv1D(3), n.MaxPooling1D(), n.Conv1DTranspose(8, 3, 2)]
    layers += [n.Bidirectional(n.GRU(6, return_sequences=True)), n.SimpleRNN(5)]
    return chain(api, normal(3, 14, 5), *layers)


def masked_text(api: Any) -> tuple[Any, np.ndarray]:
    n, ids = api.layers, api.Input((9,), 3, dtype="int32")
    x = n.LSTM(8, return_sequences=True)(n.Embedding(20, 8, mask_zero=True)(ids))
    x = n.LayerNormalization()(x + n.MultiHeadAttention(2, 4)(x, x, use_causal_mask=True))
    x = n.UnitNormalization()(n.AdditiveAttention()([x, n.Attention()([x, x])]))
    words = (integers(19, 3, 9) + 1) * (np.arange(9) < [[9], [5], [7]])
    return api.Model(ids, n.Dense(4)(n.GlobalAveragePooling1D()(x))), words


def preprocessing() -> TfModel:
    n = tf_keras.layers
    words = n.TextVectorization(
        vocabulary=["a", "cat", "sat", "a cat"], ngrams=2, output_mode="count"
    )
    colours = n.StringLookup(vocabulary=["red", "green"], num_oov_indices=2, output_mode="one_hot")
    numbers = n.IntegerLookup(vocabulary=[3, 5, 8], output_mode="multi_hot")
    buckets, cross = n.Discretization([-1.0, 0.0, 1.0]), n.HashedCrossing(7, output_mode="one_hot")
    picture = [n.Resizing(9, 7, "bicubic"), n.CenterCrop(4, 4), n.Rescaling(0.5, 1), n.Flatten()]
    pictures, hashing = tf_keras.Sequential(picture), n.Hashing(11, salt=5)

    def features(age: Any, colour: Any, ids: Any, image: Any, text: Any) -> Any:
        parts = [words(text), colours(colour), numbers(ids), buckets(age), hashing(colour)[:, None]]
        parts += [cross((colour, ids[:, 0])), pictures(image)]
        return {"features": tf.concat([tf.cast(part, tf.float32) for part in parts], 1)}

    inputs = {"age": normal(2, 3), "colour": np.array([b"green", b"blue"])}
    inputs |= {"ids": np.array([[3, 4], [8, 5]]), "image": images(2, 6)}
    inputs |= {"text": np.array([b"A cat, sat!", b"a dog  a cat"])}
    return TfModel(features, inputs, [words, colours, numbers])


def inference(network: Network, api: Any) -> TfModel:
    net, x = network(api)
    return wrap(randomize(net), x=x)


def training(network: Network, api: Any, optimizer: Any, loss: str) -> TfModel:
    """Returns the loss, which shows the update in the second step."""
    net, x = network(api)
    weights = randomize(net).trainable_variables
    (optimizer.build if hasattr(optimizer, "build") else optimizer._create_all_weights)(weights)

    def step(label: tf.Tensor, x: tf.Tensor) -> dict[str, tf.Tensor]:
        with tf.GradientTape() as tape:
            value = getattr(api.losses, loss)()(label, tf.nn.softmax(net(x, training=True)))
        optimizer.apply_gradients(zip(tape.gradient(value, weights), weights))
        return {"loss": value * 100}

    label = np.eye(4, dtype=np.float32)[np.arange(len(x))]
    return TfModel(step, {"label": label, "x": x}, [net, optimizer])


class Diffusion(nn.Module):
    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        top = nn.silu(nn.GroupNorm(2)(nn.Conv(8, (3, 3), padding="CIRCULAR")(x)))
        low = nn.Conv(8, (3, 3), feature_group_count=2)(nn.avg_pool(top, (2, 2), (2, 2)))
        low += nn.SelfAttention(2)(low.reshape(len(x), -1, 8)).reshape(low.shape)
        ups = [jax.image.resize(low, top.shape, how) for how in ("nearest", "cubic")]
        ups.append(nn.ConvTranspose(4, (4, 4), (2, 2))(low))
        return nn.Conv(3, (1, 1))(jnp.concatenate([top, *ups], -1))


class Experts(nn.Module):
    """A state-space layer by a parallel scan, then two of four experts for each token."""

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        decay = jnp.exp(-nn.softplus(nn.Dense(16)(x)))
        _, x = jax.lax.associative_scan(
            lambda a, b: (a[0] * b[0], b[0] * a[1] + b[1]), (decay, nn.RMSNorm()(x)), axis=1
        )
        x = nn.RNN(nn.OptimizedLSTMCell(16))(x)
        shares, chosen = jax.lax.top_k(nn.Dense(4)(x), 2)
        experts = self.param("kernel", nn.initializers.zeros, (4, 16, 16))
        return jnp.einsum("btk,btd,btkde->bte", nn.softmax(shares), x, experts[chosen])


def decoding() -> JaxModel:
    """Samples tokens one by one, with rotary positions and a cache of keys and values."""

    def generate(params: Any, first: jax.Array) -> Any:
        def step(at: Any, state: Any) -> Any:
            tokens, cache = state
            x = params["embedding"][tokens[:, at]]
            q, k, v = jnp.split((x @ params["kernel"]).reshape(2, 1, 6, 8), 3, 2)
            turn = jnp.exp(1j * at / 10.0 ** jnp.arange(4))
            q, k = ((y[..., :4] + 1j * y[..., 4:]) * turn for y in (q, k))
            q, k = (jnp.concatenate([y.real, y.imag], -1) for y in (q, k))
            cache = jax.lax.dynamic_update_slice(cache, jnp.stack([k, v]), (0, 0, at, 0, 0))
            mask = jnp.arange(8)[None] <= at
            seen = jax.nn.dot_product_attention(q, cache[0], cache[1], mask=mask)
            logits = seen.reshape(2, 16) @ params["embedding"].T
            token = jax.random.categorical(jax.random.fold_in(jax.random.key(1), at), logits)
            return tokens.at[:, at + 1].set(token), cache

        start = jnp.zeros((2, 8), int).at[:, 0].set(first), jnp.zeros((2, 2, 8, 2, 8))
        return jax.lax.fori_loop(0, 7, step, start)

    params = {"embedding": normal(50, 16), "kernel": normal(16, 48, scale=0.25)}
    return JaxModel(generate, params, (np.array([3, 41], np.int32),))


def descending(model: JaxModel, optimizer: Any) -> JaxModel:
    def step(params: Any, x: jax.Array) -> Any:
        loss, slopes = jax.value_and_grad(lambda p: jnp.mean(model.fn(p, x) ** 2))(params)
        changes, _ = optimizer.update(slopes, optimizer.init(params), params)
        return loss, model.fn(optax.apply_updates(params, changes), x)

    return JaxModel(step, model.params, model.inputs)


def cases() -> dict[str, Callable[[Path], None]]:
    found: dict[str, Callable[[Path], None]] = {}

    def add(name: str, build: Callable[[], Any], write: Callable[..., None], **meta: Any) -> None:
        found[name] = lambda folder: write(folder, build(), **meta)

    def graph(folder: Path, model: TfModel, **meta: Any) -> None:
        w.write_graph_def(folder, *w.frozen_graph(model), **meta)

    sides = {"ConvNeXtTiny": 32, "DenseNet121": 32, "EfficientNetB0": 64, "InceptionV3": 107}
    sides |= {"MobileNetV3Small": 64, "RegNetY002": 64, "Xception": 71}
    for name, side in sides.items():
        add(f"graphdef_{name}", partial(application, name, side), graph, rtol=1e-3, atol=1e-3)
    small = partial(application, "MobileNetV3Small", 64)
    add("tflite_MobileNetV3Small_f16", small, tflite, half=True)
    add("savedmodel_preprocessing", preprocessing, w.saved_model)

    old, legacy, new = tf_keras.optimizers, tf_keras.optimizers.legacy, keras.optimizers
    steps: list[tuple[Network, Any, Callable[[], Any], str]] = [
        (unet, tf_keras, partial(legacy.Adam, 0.01), "CategoricalCrossentropy"),
        (
            unet,
            keras,
            partial(new.AdamW, 0.01, global_clipnorm=1.0),
            "CategoricalFocalCrossentropy",
        ),
        (video, tf_keras, partial(legacy.RMSprop, 0.01, centered=True), "Huber"),
        (video, keras, partial(new.Lamb, 0.05), "KLDivergence"),
        (speech, tf_keras, partial(old.Nadam, 0.01), "BinaryCrossentropy"),
        (speech, keras, partial(new.Adafactor, 0.05), "CosineSimilarity"),
        (masked_text, tf_keras, partial(legacy.Adagrad, 1.0), "CategoricalHinge"),
        (masked_text, keras, partial(new.SGD, 3.0, 0.9, use_ema=True), "LogCosh"),
    ]
    for network, api, optimizer, loss in steps:
        name = f"{network.__name__}_{api.__name__}"
        forward = partial(inference, network, api)
        step = partial(lambda n, a, o, c: training(n, a, o(), c), network, api, optimizer, loss)
        add(f"savedmodel_{name}", forward, w.saved_model)
        train = {"signature": "train", "steps": 2, "rtol": 1e-3}
        add(f"savedmodel_{name}_train", step, w.saved_model, **train)
        if api is tf_keras:
            add(f"tf_{name}", forward, w.function_mlir)
            add(f"tf_{name}_train", step, w.saved_model_mlir, **train)
            add(f"tflite_{name}", forward, tflite)
    del found["tflite_video_tf_keras"]  # The converter has no pooling in three dimensions.

    nets = {"diffusion": (Diffusion(), (2, 8, 8, 3)), "experts": (Experts(), (2, 7, 16))}
    clipped = optax.chain(optax.clip_by_global_norm(1), optax.sgd(0.1, 0.9))
    for name, (net, shape) in nets.items():
        model = partial(lambda net, shape: bind(net, normal(*shape)), net, shape)
        descent = partial(lambda model: descending(model(), clipped), model)
        add(f"stablehlo_{name}", model, stablehlo, form="exported")
        add(f"stablehlo_{name}_train", descent, stablehlo, weights_as_arguments=True)
    add("stablehlo_decoding", decoding, stablehlo)
    return found
