"""The operators on strings, against ONNX Runtime or else the specification."""

import numpy as np
import pytest
from onnx import helper
from support import check, dnnc, make_model, saved
from text_models import int64, parse, refusal, run_failure, verify

from strings.patterns import faults, full_match, model_of, tokenizer

DOMAINS = {"ai.onnx.ml": 4, "com.microsoft": 1}


def strings(*rows):
    return np.array(rows, object)


def with_domains(text, **weights):
    model = parse(text, weights=weights)
    model.opset_import.extend(helper.make_opsetid(*it) for it in DOMAINS.items())
    return model


def all_outputs(nodes, inputs, **options):
    outputs = [name for node in nodes for name in node.output]
    return make_model(nodes, inputs, outputs, domains=DOMAINS, **options)


def test_moving_and_looking_up(tmp_path):
    model = with_domains(
        """
        moving (string[n, 2] a, string[n, 2] b) => (string[?, ?] all, string[?] kept,
                string[?, ?] tiled, string[?, ?] scattered, int64[2] shape, string[?, ?] mapped,
                int64[?, ?] numbers, string[?, ?] names, float[?, ?, ?] hot, string[?, ?] both) {
            mark = Constant<value_string = "é">()
            same = Equal(a, b)
            marked = Where(same, mark, b)
            renamed = ai.onnx.ml.LabelEncoder<
                keys_strings = ["", "x", "xy"], values_strings = ["none", "", "ü"]>(a)
            all = Concat<axis = 1>(marked, a, renamed, b)
            flipped = Transpose(all)
            every = Slice(flipped, last, first, zero, back)
            flat = Reshape(every, last)
            blank = Constant<value_strings = [""]>()
            is_blank = Equal(flat, blank)
            is_kept = Not(is_blank)
            kept = Compress(flat, is_kept)
            picked = Gather<axis = 1>(all, picks)
            tiled = Tile(picked, twice)
            where = Cast<to = 7>(same)
            scattered = ScatterElements<axis = 1>(all, where, renamed)
            shape = Shape(all)
            mapped = Identity(renamed)
            numbers = ai.onnx.ml.CategoryMapper<
                cats_strings = ["é", "x"], cats_int64s = [7, 1], default_int64 = -3>(all)
            names = ai.onnx.ml.CategoryMapper<cats_strings = ["one"], cats_int64s = [1]>(numbers)
            hot = ai.onnx.ml.OneHotEncoder<cats_strings = ["x", "xy", ""]>(a)
            both = StringConcat(marked, list)
        }""",
        last=int64([-1]),
        first=int64([-100]),
        zero=int64([0]),
        back=int64([-2]),
        picks=int64([5, 0, 2]),
        twice=int64([2, 1]),
        list=strings("-", "+€"),
    )
    a = strings(["x", "xy"], ["", "a\0b"], ["xyz", "ü"])
    b = strings(["x", "xz"], ["", "a\0c"], ["y", "ü"])
    verify(tmp_path, model, {"a": a, "b": b}, {"a": a[1:2, [0, 0]], "b": b[1:2, [0, 0]]})


def test_padding_is_the_empty_string(tmp_path):
    weights = {"list": strings("a", "b"), "pads": int64([1, 2]), "one": strings("c").reshape(())}
    text = "pad () => (string[5] y, string[5] z) { y = Pad(list, pads) z = Pad(list, pads, one) }"
    expected = [strings("", "a", "b", "", ""), strings("c", "a", "b", "c", "c")]
    verify(tmp_path, parse(text, weights=weights), ({}, expected))


def test_control_flow(tmp_path):
    model = parse(
        """
        flow (string[n] x, bool flag) => (string[?] chosen, string[?] named, string total,
                                          string[?] sums, int64[?] lengths) {
            chosen = If(flag) <
                then_branch = yes () => (string[?] doubled) { doubled = StringConcat(x, x) },
                else_branch = no () => (string[?] fixed) { fixed = Identity(first) }>
            named = If(flag) <
                then_branch = yes () => (string[?] one) { one = Identity(first) },
                else_branch = no () => (string[?] other) { other = Identity(second) }>
            start = Constant<value_string = "<">()
            total, sums, lengths = Scan<num_scan_inputs = 1, body =
                step (string before, string item) => (string after, string sum, int64 length) {
                    after = StringConcat(before, item)
                    sum = Identity(after)
                    parts, length = StringSplit<delimiter = "b">(after)
                }>(start, x)
        }""",
        weights={"first": strings("p", "q"), "second": strings("r")},
    )
    # ONNX Runtime's StringConcat adds to what an earlier trip has left in its buffer.
    x = strings("ab", "", "é", "bb")
    sums = strings("<ab", "<ab", "<abé", "<abébb")
    yes = [x + x, strings("p", "q"), sums[-1:].reshape(()), sums, int64([2, 2, 2, 4])]
    no = [strings("p", "q"), strings("r"), strings("<").reshape(()), sums[:0], int64([])]
    flags = np.array(True), np.array(False)
    verify(tmp_path, model, ({"x": x, "flag": flags[0]}, yes), ({"x": x[:0], "flag": flags[1]}, no))


def test_cases_tokens_and_splits(tmp_path):
    def normalizer(name, **attributes):
        attributes = {"locale": "C.UTF-8", "is_case_sensitive": 0} | attributes
        return helper.make_node("StringNormalizer", ["x"], [name], **attributes)

    def split(name, **attributes):
        return helper.make_node("StringSplit", ["x"], [name, f"{name}_counts"], **attributes)

    nodes = [
        normalizer("lower", case_change_action="LOWER"),
        normalizer("upper", case_change_action="UPPER", stopwords=["ÉTÉ", ""]),
        normalizer("ascii", case_change_action="LOWER", locale="C"),
        normalizer("exact", stopwords=["ÉTÉ", ""], is_case_sensitive=1),
        tokenizer("characters", tokenexp=".", mark=1),
        tokenizer("singles", separators=[""]),
        tokenizer("long", tokenexp=r"\pL+", mincharnum=3),
        tokenizer("pieces", separators=[",,", " ", "^a"], pad_value=""),
        split("blanks", maxsplit=1),
        split("commas", delimiter=",,", maxsplit=2),
        split("dots", delimiter="é."),
    ]
    cased = [
        *range(0x20, 0x7F),
        *range(0xA1, 0x180),
        *range(0x391, 0x3CF),
        *range(0x400, 0x460),
        0x23A,
        0x2C65,
    ]
    letters = "".join(chr(it) for it in [*cased, 0x212A, 0x1E9E, 0x10400, 0x10428])
    x = strings(letters, "", "été", "ÉTÉ", "  a b  ab ", ",,a,,,b,,,,", "aé.b\U0010ffff", "ȺȺȺ")
    model = all_outputs(nodes, {"x": x}, shapes={"x": ["n"]})
    check(tmp_path, model, {"x": x}, {"x": strings("", "")})


def test_constants_and_hashes(tmp_path):
    """Known strings take other paths through the compiler, such as loops that it unrolls."""
    model = with_domains(
        """
        known (int64[n] ids) => (string[?] upper, string[?, ?] tokens, string[?] parts,
                int64 count, bool matches, string numeral, float real, string nothing,
                string[?] stack, uint32[?] hashes, int32[n] signed, uint32 one) {
            upper = StringNormalizer<case_change_action = "UPPER", locale = "C.UTF-8",
                                     is_case_sensitive = 1, stopwords = ["a"]>(list)
            tokens = com.microsoft.Tokenizer<
                mark = 1, mincharnum = 1, pad_value = "", tokenexp = "b+">(list)
            parts, count = StringSplit(empty)
            matches = RegexFullMatch<pattern = "7">(digit)
            real = Cast<to = 1>(digit)
            numeral = CastLike(real, empty)
            nothing = StringConcat(empty, empty)
            stack = Loop(three, "") <body = trip (int64 i, bool go) => (bool again, string item) {
                again = Identity(go)
                item = Cast<to = 8>(i)
            }>
            hashes = com.microsoft.MurmurHash3<seed = 7>(list)
            signed = com.microsoft.MurmurHash3<positive = 0>(ids)
            one = com.microsoft.MurmurHash3(real)
        }""",
        list=strings("a", "", "bé", "abba", "eleven bytes", "ÿÿÿb"),
        empty=strings("").reshape(()),
        digit=strings("7").reshape(()),
        three=int64(3),
    )
    verify(tmp_path, model, {"ids": int64([0, -1, 2**40 + 5])})


def test_any_white_space_splits(tmp_path):
    """ONNX Runtime splits only at spaces, though the specification says white space."""
    model = parse("split (string[1] x) => (string[1, ?] y, int64[1] n) { y, n = StringSplit(x) }")
    x = strings("\ta\nb\u3000\xa0c\r\n")
    verify(tmp_path, model, ({"x": x}, [strings(["a", "b", "c"]), int64([3])]))


def test_casts(tmp_path):
    random = np.random.default_rng(0)
    special = [0, -0.0, 1, -1.5, 0.1, 1e-4, 9.9999999e-5, 1e8, 12345678, 99999999.5, 1e-45, np.inf]
    ties = [1234567.25, 1234567.75, 100000005, 100000015, 5e-324, 1.7976931348623157e308]
    inputs = {
        "singles": np.concatenate(
            [np.float32([*special, -np.inf, np.nan]), np.frombuffer(random.bytes(800), "f4")]
        ),
        "doubles": np.concatenate([special, ties, np.frombuffer(random.bytes(1600), "f8")]),
        "signed": int64([0, -1, 10, 2**63 - 1, -(2**63)]),
        "unsigned": np.array([2**64 - 1, 9], np.uint64),
        "small": np.int8([-128, 7]),
        "flags": np.array([True, False]),
        "reals": strings(
            *["0.1", "-2.5E-3", " +1e22", "7.", ".5", "0", "-INF", "NaN", "+inf", "0.000125"]
        ),
        "long": strings("3.14159265358979323846264", "1" + "0" * 30, "0." + "0" * 30 + "7"),
        "wholes": strings(
            "0", " -12", "+7", "100.5", "9223372036854775807", "-9223372036854775808"
        ),
    }
    targets = {"reals": 11, "long": 1, "wholes": 7}
    nodes = [helper.make_node("Cast", [it], [f"{it}_cast"], to=targets.get(it, 8)) for it in inputs]
    model = all_outputs(nodes, inputs, shapes={name: [None] for name in inputs})
    check(tmp_path, model, inputs, flags=["--rtol", 0, "--atol", 0])


@pytest.mark.parametrize(
    ("to", "text", "cause"),
    [
        (1, "1.5x", "not a number"),
        (7, "", "not an integer"),
        (7, "9223372036854775808", "64 bits"),
        (13, "18446744073709551616", "64 bits"),
    ],
)
def test_text_that_is_no_number(tmp_path, to, text, cause):
    x = {"x": strings("1", text)}
    model = all_outputs([helper.make_node("Cast", ["x"], ["y"], to=to)], x)
    assert cause in run_failure(tmp_path, model, x)


def test_random_patterns(tmp_path):
    assert list(faults(tmp_path, seed=0, count=25)) == []


def test_a_long_near_match_is_read_once(tmp_path):
    """Read again from each letter, this would take hours."""
    x = strings("a" * 3_000_000 + " b@c")
    nodes = [tokenizer("y", tokenexp=r"\w+@\w+"), tokenizer("z", separators=["a+b|a"])]
    check(tmp_path, model_of(nodes), ({"x": x}, [strings(["b@c"]), strings([" b@c"])]))


def test_near_matches_hide_no_match(tmp_path):
    patterns = ["a+b|a", "(aa)*b|a", "(ab)+c|(ba)+ |b", "a[^c]*c|[ab]", r"\ba[ab]*c|ab|b\b"]
    nodes = [tokenizer(f"tokens {it}", tokenexp=it) for it in patterns]
    nodes += [tokenizer(f"long {it}", tokenexp=it, mincharnum=2) for it in patterns[1:4]]
    nodes += [tokenizer("pieces", separators=patterns[2:4])]
    letters = np.random.default_rng(0).choice([*"aaaabbbc "], (300, 24))
    check(tmp_path, model_of(nodes), {"x": strings(*map("".join, letters))})


@pytest.mark.parametrize(
    ("node", "cause"),
    [
        (full_match(r"(a)\1", "y"), "backreferences"),
        (full_match("(?=a)", "y"), "lookaround"),
        (full_match(r"\p{Greek}", "y"), "lacks scripts"),
        (full_match(".*a.{30}", "y"), "too large"),
        (full_match("((a{999}){999}){999}", "y"), "too large"),
        (full_match("(" * 1000, "y"), "too deep"),
        (tokenizer("y", separators=[" *"]), "empty string"),
        (
            helper.make_node(
                "StringNormalizer", ["x"], ["y"], case_change_action="LOWER", locale="tr_TR"
            ),
            "locale",
        ),
        (helper.make_node("Unique", ["x"], ["y"]), "holds strings"),
        (helper.make_node("SequenceConstruct", ["x"], ["y"]), "holds strings"),
        (helper.make_node("Optional", ["x"], ["y"]), "optional of strings"),
        (helper.make_node("Concat", ["x", "i"], ["y"], axis=0), "must be a tensor of strings"),
        (
            helper.make_node("ScatterElements", ["x", "i", "x"], ["y"], reduction="add"),
            "arithmetic",
        ),
    ],
)
def test_refusals(tmp_path, node, cause):
    assert cause in refusal(tmp_path, all_outputs([node], {"x": strings("a"), "i": int64([0])}))


def test_strings_are_no_state(tmp_path):
    model = saved(tmp_path, parse("keep (string[1] x) => (string[1] y) { y = Identity(x) }"))
    assert "not strings" in dnnc(model, "--state", "x=y", "-o", tmp_path / "out", status=1).stderr
