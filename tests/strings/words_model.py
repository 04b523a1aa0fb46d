"""A model that takes and gives strings. As a script, it saves itself."""

import sys

import onnx
from text_models import parse

WORDS = parse(
    """
    words (string[n] text) => (string[n, ?] words, int64[n] counts) {
        upper = StringNormalizer<case_change_action = "UPPER">(text)
        words, counts = StringSplit(upper)
    }"""
)

if __name__ == "__main__":
    onnx.save(WORDS, sys.argv[1])
