"""Text encoders, decoders and translators from `transformers`."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import transformers

from models.architectures.network import Network, enliven
from models.cases.folder import Tensors

VOCABULARY = 211

# Each architecture takes those of these settings that it has.
SMALL = {
    "vocab_size": VOCABULARY,
    "pad_token_id": 1,
    **dict.fromkeys(["hidden_size", "d_model", "embedding_size", "word_embed_proj_dim"], 64),
    **dict.fromkeys(["num_hidden_layers", "num_layers", "num_decoder_layers"], 2),
    **dict.fromkeys(["encoder_layers", "decoder_layers", "num_key_value_heads"], 2),
    **dict.fromkeys(["num_attention_heads", "num_heads"], 4),
    **dict.fromkeys(["encoder_attention_heads", "decoder_attention_heads"], 4),
    **dict.fromkeys(["intermediate_size", "d_ff", "ffn_dim", "hidden_dim"], 96),
    **dict.fromkeys(["encoder_ffn_dim", "decoder_ffn_dim", "moe_intermediate_size"], 96),
    **dict.fromkeys(["head_dim", "d_kv"], 16),
}

ENCODERS: dict[str, dict[str, Any]] = {
    "albert": {},
    "bert": {},
    "clip_text_model": {},
    "convbert": {},
    "deberta-v2": {"relative_attention": True, "position_buckets": 8, "pos_att_type": "p2c|c2p"},
    "distilbert": {},
    "fnet": {},
    "longformer": {"attention_window": 4},
    "mobilebert": {"intra_bottleneck_size": 32},
    "modernbert": {"local_attention": 4},
    "mpnet": {},
    "roformer": {},
    "xlm-roberta": {},
    "xlnet": {"d_head": 16, "d_inner": 96},
}
DECODERS: dict[str, dict[str, Any]] = {
    "bloom": {},
    "falcon": {},
    "gemma2": {"sliding_window": 4},
    "gpt_bigcode": {},
    "gpt_neox": {},
    "gptj": {"rotary_dim": 8},
    "mamba": {"intermediate_size": 128, "state_size": 8},
    "mistral": {"sliding_window": 4},
    "mixtral": {"num_local_experts": 4},
    "opt": {},
    "phi3": {},
    "qwen3": {},
}
TRANSLATORS: dict[str, dict[str, Any]] = {
    "bart": {},
    "m2m_100": {},
    "mt5": {},
    "t5": {},
}


def small_model(kind: str, settings: dict[str, Any]) -> Any:
    defaults = transformers.AutoConfig.for_model(kind)
    names = set(defaults.to_dict()) | set(defaults.attribute_map)
    settings = {name: value for name, value in SMALL.items() if name in names} | settings
    config = transformers.AutoConfig.for_model(kind, **settings)
    config.use_cache = False
    return enliven(transformers.AutoModel.from_config(config))


def _tokens(batch: int, length: int, answer: int) -> Tensors:
    random = np.random.default_rng(length)
    mask = np.ones((batch, length), np.int64)
    mask[-1, -3:] = 0
    inputs = {"input_ids": random.integers(3, VOCABULARY, mask.shape), "attention_mask": mask}
    if answer:
        inputs["decoder_input_ids"] = random.integers(3, VOCABULARY, (batch, answer))
    return inputs


def _text_network(kind: str, settings: dict[str, Any], translates: bool) -> Network:
    data_sets = [_tokens(2, 12, 5 * translates), _tokens(3, 37, 9 * translates)]
    names = list(data_sets[0])

    def call(model: Any, *inputs: Any) -> Any:
        return (model(**dict(zip(names, inputs, strict=True))).last_hidden_state,)

    symbolic = {name: {0: "batch", 1: "answer" if "decoder" in name else "text"} for name in names}
    return Network(small_model(kind, settings), call, data_sets, symbolic)


NETWORKS: dict[str, Callable[[], Network]] = {
    kind: partial(_text_network, kind, settings, kind in TRANSLATORS)
    for kind, settings in (ENCODERS | DECODERS | TRANSLATORS).items()
}
