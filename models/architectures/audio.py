"""Speech encoders and codecs from `transformers`."""

from collections.abc import Callable
from functools import partial
from typing import Any

from models.architectures.language import small_model
from models.architectures.network import Network, normal

FRONT = {"conv_dim": [32] * 7, "num_conv_pos_embeddings": 16, "num_conv_pos_embedding_groups": 4}
ENCODERS: dict[str, dict[str, Any]] = {
    "hubert": FRONT | {"feat_extract_norm": "layer", "do_stable_layer_norm": True},
    "wav2vec2": FRONT,
    "wav2vec2-conformer": FRONT,
    "wavlm": FRONT,
}


def _sound_network(model: Any, call: Callable[..., Any]) -> Network:
    data_sets = [normal(2, 4000), normal(1, 9173)]
    symbolic = {"sound": {0: "batch", 1: "samples"}}
    return Network(model, call, [{"sound": it} for it in data_sets], symbolic)


def _encoder(kind: str, settings: dict[str, Any]) -> Network:
    model = small_model(kind, settings)
    return _sound_network(model, lambda net, sound: (net(sound).last_hidden_state,))


def _codec(kind: str, settings: dict[str, Any]) -> Network:
    model = small_model(kind, settings)
    for weights in model.parameters():
        if weights.ndim == 3 and weights.shape[0] > 1:
            weights.data *= 0.5  # so many sines in a row would make each rounding error grow
    return _sound_network(model, lambda net, sound: (net.decoder(net.encoder(sound[:, None])),))


NETWORKS: dict[str, Callable[[], Network]] = {
    **{kind: partial(_encoder, kind, settings) for kind, settings in ENCODERS.items()},
    "encodec": partial(_codec, "encodec", {"num_filters": 4, "codebook_size": 16}),
    "dac": partial(_codec, "dac", {"encoder_hidden_size": 4, "decoder_hidden_size": 32}),
}
