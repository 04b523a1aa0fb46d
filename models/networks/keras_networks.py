"""The Keras models, and their export with Keras's own `Model.export`."""

from pathlib import Path
from typing import Any

import keras

from models.cases.folder import MODEL_FILE
from models.inputs import samples
from models.inputs.digits import load_split


def export(model: Any, folder: Path, batch: int | None = None) -> None:
    """Writes the ONNX file and, for timing Keras itself, model.keras. No batch means any."""
    (port,) = model.inputs
    signature = [keras.InputSpec(shape=(batch, *port.shape[1:]), dtype=port.dtype, name=port.name)]
    model.export(str(folder / MODEL_FILE), format="onnx", input_signature=signature, verbose=False)
    model.save(folder / "model.keras")


def seeded_mobilenet_v1() -> Any:
    """Seeded and calibrated as seeded_weights.py does for PyTorch."""
    keras.utils.set_random_seed(0)
    image = keras.Input((samples.IMAGE_SIDE, samples.IMAGE_SIDE, 3), name="image")
    model = keras.applications.MobileNet(weights=None, input_tensor=image, dropout=0.0)
    for layer in model.layers:
        if isinstance(layer, keras.layers.BatchNormalization):
            layer.momentum = 0.0  # A single training pass then sets the statistics.
            layer.gamma.assign(keras.random.uniform(layer.gamma.shape, 0.8, 1.2))
            layer.beta.assign(keras.random.uniform(layer.beta.shape, 0.5, 1.5))
    model(samples.signed_photographs(len(samples.PHOTOGRAPHS)), training=True)
    return model


def trained_digits_cnn() -> Any:
    """Global pooling lets it take an image of any size."""
    keras.utils.set_random_seed(0)
    layers = [
        keras.Input((None, None, 1), name="image"),
        keras.layers.Conv2D(16, 3, padding="same", activation="relu"),
        keras.layers.BatchNormalization(momentum=0.9),
        keras.layers.MaxPooling2D(),
        keras.layers.SeparableConv2D(32, 3, padding="same", activation="relu"),
        keras.layers.GlobalAveragePooling2D(),
        keras.layers.Dense(10, activation="softmax"),
    ]
    training, _ = load_split()
    return _fit(layers, training.images.transpose(0, 2, 3, 1), training.labels)


def trained_digits_lstm() -> Any:
    """Reads a digit one row of pixels at a time, for any number of rows."""
    keras.utils.set_random_seed(0)
    layers = [
        keras.Input((None, 8), name="rows"),
        keras.layers.LSTM(32, return_sequences=True),
        keras.layers.LSTM(32),
        keras.layers.Dense(10, activation="softmax"),
    ]
    training, _ = load_split()
    return _fit(layers, training.images[:, 0], training.labels)


def _fit(layers: list[Any], inputs: Any, labels: Any) -> Any:
    model = keras.Sequential(layers)
    model.compile(keras.optimizers.Adam(1e-2), "sparse_categorical_crossentropy")
    model.fit(inputs, labels, epochs=10, verbose=0)
    return model
