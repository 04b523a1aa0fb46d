"""Real models of Keras and scikit-learn, trained here on the digits in a few seconds each."""

from pathlib import Path

import skl2onnx
from sklearn.ensemble import RandomForestClassifier

from models.cases.folder import MODEL_FILE, write_data_sets
from models.inputs.digits import load_split
from models.networks import keras_networks


def write_keras_cnn(folder: Path) -> None:
    keras_networks.export(keras_networks.trained_digits_cnn(), folder)
    _, held_out = load_split()
    images = held_out.images.transpose(0, 2, 3, 1)
    write_data_sets(folder, [{"image": images[:1]}, {"image": images[1:6, :, 1:]}])


def write_keras_lstm(folder: Path) -> None:
    keras_networks.export(keras_networks.trained_digits_lstm(), folder)
    _, held_out = load_split()
    rows = held_out.images[:, 0]
    write_data_sets(folder, [{"rows": rows[:1]}, {"rows": rows[1:6, :7]}])


def write_random_forest(folder: Path) -> None:
    training, held_out = load_split()
    pixels = training.images.reshape(-1, 64)
    forest = RandomForestClassifier(random_state=0).fit(pixels, training.labels)
    (folder / MODEL_FILE).write_bytes(skl2onnx.to_onnx(forest, pixels[:1]).SerializeToString())
    unseen = held_out.images.reshape(-1, 64)
    write_data_sets(folder, [{"X": unseen[:1]}, {"X": unseen[1:38]}])
