"""Small, seeded checkpoints of the decoders that onnxruntime-genai's model builder reads."""

from pathlib import Path
from typing import Any

import tokenizers
import torch
import transformers

from models.architectures.language import SMALL, VOCABULARY
from models.architectures.network import enliven

HEAD, WINDOW = SMALL["head_dim"], 4

_LOCAL = {"sliding_window": WINDOW}
_EXPERTS = {"num_local_experts": 4, "num_experts": 4, "num_experts_per_tok": 2}
_DELTA_NET = {
    "layer_types": ["linear_attention", "full_attention"],
    "linear_key_head_dim": 16,
    "linear_value_head_dim": 16,
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 4,
    "shared_expert_intermediate_size": 32,
    "mtp_num_hidden_layers": 0,
    "rope_parameters": {
        "rope_type": "default",
        "rope_theta": 1e4,
        "partial_rotary_factor": 0.5,
        "mrope_section": [2, 1, 1],
        "mrope_interleaved": True,
    },
}
_CONVOLUTIONS = {"layer_types": ["conv", "full_attention"], "num_dense_layers": 1}

DECODERS: dict[str, dict[str, Any]] = {
    "gemma2": _LOCAL,
    "gpt_oss": _LOCAL | _EXPERTS,
    "granitemoehybrid": _EXPERTS
    | {"layer_types": ["attention"] * 2, "position_embedding_type": "rope"},
    "lfm2": _CONVOLUTIONS,
    "lfm2_moe": _CONVOLUTIONS | _EXPERTS,
    "llama": {},
    "mistral": _LOCAL,
    "nemotron": {},
    "phi": {},
    "phi3": {"original_max_position_embeddings": 128},
    "qwen3": {},
    "qwen3_5": _DELTA_NET,
    "qwen3_5_moe": _DELTA_NET | _EXPERTS,
    "smollm3": {},
}


def save_checkpoint(kind: str, folder: Path) -> None:
    defaults = transformers.AutoConfig.for_model(kind)
    sees = hasattr(defaults, "vision_config")
    names = set(defaults.get_text_config().to_dict())
    common = SMALL | {"max_position_embeddings": 128, "bos_token_id": 2, "eos_token_id": 2}
    settings = {name: value for name, value in common.items() if name in names} | DECODERS[kind]
    if sees:
        vision = {"depth": 1, "hidden_size": 32, "num_heads": 2, "out_hidden_size": 64}
        settings = {"text_config": settings, "vision_config": vision}
    maker = transformers.AutoModelForImageTextToText if sees else transformers.AutoModelForCausalLM
    torch.manual_seed(0)
    model = maker.from_config(transformers.AutoConfig.for_model(kind, **settings))
    enliven(model).save_pretrained(folder)
    words = tokenizers.models.WordLevel({str(n): n for n in range(VOCABULARY)}, "0")
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizers.Tokenizer(words))
    tokenizer.save_pretrained(folder)
