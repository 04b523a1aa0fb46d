"""The networks of the training benchmark: their optimisers, and their forms in Keras.

PyTorch's forms are in models/training/networks.py. Keras's have the same layers, with weights of
their own.
"""

from typing import Any

LEARNING_RATE = 1e-4
MOMENTUM = 0.9

OPTIMIZERS = {"resnet18": "sgd", "mobilenet_v2": "sgd", "bert": "adamw", "lstm": "adamw"}


def _resnet18(layers: Any, images: Any) -> Any:
    def convolve(x: Any, filters: int, size: int, stride: int) -> Any:
        x = layers.Conv2D(filters, size, stride, "same", use_bias=False)(x)
        return layers.BatchNormalization()(x)

    x = layers.MaxPooling2D(3, 2, "same")(layers.ReLU()(convolve(images, 64, 7, 2)))
    for filters in (64, 64, 128, 128, 256, 256, 512, 512):
        stride = 1 if x.shape[-1] == filters else 2
        branch = convolve(layers.ReLU()(convolve(x, filters, 3, stride)), filters, 3, 1)
        x = layers.ReLU()(branch + (x if stride == 1 else convolve(x, filters, 1, 2)))
    return layers.Dense(1000)(layers.GlobalAveragePooling2D()(x))


def _mobilenet_v2(_: Any, images: Any) -> Any:
    import keras

    return keras.applications.MobileNetV2(weights=None, classifier_activation=None)(images)


def _bert(layers: Any, tokens: Any) -> Any:
    import keras

    width = 256
    places = keras.ops.zeros_like(tokens) + keras.ops.arange(tokens.shape[1], dtype=tokens.dtype)
    x = layers.Embedding(30522, width)(tokens) + layers.Embedding(512, width)(places)
    x = layers.Dropout(0.1)(layers.LayerNormalization()(x))
    for _ in range(4):
        attended = layers.MultiHeadAttention(4, width // 4, dropout=0.1)(x, x)
        x = layers.LayerNormalization()(x + layers.Dropout(0.1)(attended))
        mixed = layers.Dense(width)(layers.Dense(4 * width, "gelu")(x))
        x = layers.LayerNormalization()(x + layers.Dropout(0.1)(mixed))
    return layers.Dense(2)(layers.Dropout(0.1)(layers.Dense(width, "tanh")(x[:, 0])))


def _lstm(layers: Any, sequences: Any) -> Any:
    return layers.Dense(10)(layers.LSTM(256)(layers.LSTM(256, return_sequences=True)(sequences)))


KERAS_FORMS = {"resnet18": _resnet18, "mobilenet_v2": _mobilenet_v2, "bert": _bert, "lstm": _lstm}
