"""RNN, GRU and LSTM."""

import numpy as np
from support import normal, reference
from text_models import parse, run_failure, verify

HIDDEN, FEATURES = 5, 3
GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}


def weights(kind, directions):
    width = GATES[kind] * HIDDEN
    shapes = {"w": (width, FEATURES), "r": (width, HIDDEN), "b": (2 * width,), "p": (3 * HIDDEN,)}
    return {f"{kind}_{name}": 0.5 * normal(directions, *shape) for name, shape in shapes.items()}


def layers(text, directions, inputs, results):
    """A model of up to three layers, each of whose weights is named after its kind."""
    declared = ", ".join(f"float[] {name}" for name in results.split())
    constants = {name: w for kind in GATES for name, w in weights(kind, directions).items()}
    return parse(f"g ({inputs}) => ({declared}) {{ {text} }}", weights=constants)


def test_both_directions_with_lengths_and_every_option(tmp_path):
    common = f'hidden_size = {HIDDEN}, direction = "bidirectional", clip = 1.5'
    model = layers(
        f"""
        a, ah = RNN <{common}, activations = ["Softsign", "LeakyRelu"], activation_alpha = [0.3]>
            (x, RNN_w, RNN_r, RNN_b, lengths, h)
        b, bh = GRU <{common}, linear_before_reset = 1,
                     activations = ["HardSigmoid", "ScaledTanh", "Sigmoid", "Elu"],
                     activation_alpha = [0.3, 1.2, 0.7], activation_beta = [0.4, 0.8]>
            (x, GRU_w, GRU_r, GRU_b, lengths, h)
        c, ch, cc = LSTM <{common}> (x, LSTM_w, LSTM_r, LSTM_b, lengths, h, h, LSTM_p)
        """,
        2,
        f"float[t,n,{FEATURES}] x, int32[n] lengths, float[2,n,{HIDDEN}] h",
        "a ah b bh c ch cc",
    )

    def feed(steps, *lengths):
        batch = len(lengths)
        x, h = normal(steps, batch, FEATURES), normal(2, batch, HIDDEN)
        return {"x": x, "lengths": np.array(lengths, np.int32), "h": h}

    verify(tmp_path, model, feed(4, 4, 1, 3), feed(1, 1), feed(3, 0, 2))
    assert "sequence length" in run_failure(tmp_path, model, feed(2, 3))


def test_reverse_with_defaults(tmp_path):
    common = f'hidden_size = {HIDDEN}, direction = "reverse"'
    model = layers(
        f"""
        "", a = RNN <{common}> (x, RNN_w, RNN_r)
        b = GRU <{common}> (x, GRU_w, GRU_r, GRU_b)
        c, "", d = LSTM <{common}, input_forget = 1> (x, LSTM_w, LSTM_r)
        """,
        1,
        f"float[t,n,{FEATURES}] x",
        "a b c d",
    )
    verify(tmp_path, model, {"x": normal(6, 2, FEATURES)})


def test_batch_first_is_a_transposition(tmp_path):
    def lstm(layout):
        node = f"""y, yh, yc = LSTM <hidden_size = {HIDDEN}, direction = "bidirectional",
                                     layout = {layout}> (x, LSTM_w, LSTM_r, LSTM_b, "", h, h)"""
        return layers(node, 2, f"float[?,?,{FEATURES}] x, float[?,?,{HIDDEN}] h", "y yh yc")

    feed = {"x": normal(4, 3, FEATURES), "h": normal(2, 3, HIDDEN)}
    expected = [np.moveaxis(y, -2, 0) for y in reference(lstm(0), feed)]
    verify(tmp_path, lstm(1), ({name: v.swapaxes(0, 1) for name, v in feed.items()}, expected))
