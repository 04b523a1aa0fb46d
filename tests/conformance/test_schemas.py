"""Every operator version, attribute and input in the onnx package is either handled or refused.

When a new onnx fails this, read what its specification changed, change the builders, and then edit
the rows of compiler/onnx/lower/signature.c.
"""

import copy
import json
import re
from collections import defaultdict

import onnx
import pytest
from onnx import helper
from support import ROOT, dnnc, make_model, normal, saved

REFUSED = {
    "ImageDecoder",
    "ai.onnx.ml.CastMap",
    "ai.onnx.ml.DictVectorizer",
}
# Attributes that no builder names, and why they cannot change a result.
WITHOUT_EFFECT = {
    "broadcast": "operands that may not broadcast have one shape",
    "multi_class": "tells how a classifier was trained",
    "nodes_hitrates": "a hint",
    "output_sequence": "says what the node's outputs say",
}


def name_of(schema):
    return f"{schema.domain}.{schema.name}".removeprefix(".")


@pytest.fixture(scope="module")
def claims():
    return json.loads(dnnc("operators", "--json").stdout)


def gaps(claims):
    """Where dnnc's signatures differ from the package's schemas."""
    rows = {row["name"]: row for row in claims["operators"]}
    newest = defaultdict(int)
    for schema in onnx.defs.get_all_schemas_with_history():
        name, version = name_of(schema), schema.since_version
        newest[schema.domain] = max(newest[schema.domain], version)
        if name in REFUSED:
            continue
        row = rows.get(name, {})
        if version > row.get("newest_version", 0):
            yield f"{name}-{version} is unknown"
            continue
        known = {
            it["name"]
            for it in row["attributes"]
            if it["since"] <= version < it.get("before", version + 1)
        }
        for attribute in known ^ set(schema.attributes) - {"consumed_inputs"}:
            yield f"{name}-{version} differs in the attribute {attribute}"
        most = [it["most"] for it in row["inputs"] if it["since"] <= version][-1]
        # Exporters wrote Split's sizes as an input in the opsets that had only the attribute.
        if most != schema.max_input and (name, most) != ("Split", 2):
            yield f"{name}-{version} takes {schema.max_input} inputs"
    for domain, version in newest.items():
        if claims["opsets"].get(domain) != version:
            yield f"the newest opset of '{domain}' is {version}"


@pytest.mark.quick
def test_every_version_of_every_operator_is_known(claims):
    assert list(gaps(claims)) == []


def test_what_a_new_onnx_adds_is_found(claims):
    older = copy.deepcopy(claims)
    rows = {row["name"]: row for row in older["operators"]}
    older["opsets"][""] -= 1
    older["operators"].remove(rows["SwiGLU"])
    rows["Gemm"]["newest_version"] = 13
    rows["Gelu"]["attributes"] = []
    rows["Trilu"]["inputs"][0]["most"] = 1
    assert set(gaps(older)) >= {
        f"the newest opset of '' is {claims['opsets']['']}",
        "SwiGLU-28 is unknown",
        "Gemm-29 is unknown",
        "Gelu-20 differs in the attribute approximate",
        "Trilu-14 takes 2 inputs",
    }


def test_the_other_operators_are_refused_by_name(tmp_path):
    nodes = []
    for name in sorted(REFUSED):
        domain, _, operator = name.rpartition(".")
        nodes.append(helper.make_node(operator, ["x"], [name], domain=domain))
    model = make_model(nodes, {"x": normal(1)}, sorted(REFUSED))
    message = dnnc(saved(tmp_path, model), "-o", tmp_path / "bundle", status=1).stderr
    assert set(re.findall(r"^  (\S+)$", message, re.MULTILINE)) == REFUSED


def test_a_builder_names_each_attribute_of_a_signature(claims):
    """So a row cannot be brought up to date without its builder. `%s` stands for part of a name."""
    source = "".join(path.read_text() for path in ROOT.glob("compiler/onnx/ops/*/*.c"))
    literals = set(re.findall(r'"((?:\w|%s)*[a-z]\w*(?:%s)?\w*)"', source))
    patterns = [it.replace("%s", r"\w+") for it in literals if "_" in it or "%" not in it]
    is_named = re.compile("|".join(patterns)).fullmatch
    names = {it["name"] for row in claims["operators"] for it in row.get("attributes", [])}
    assert {name for name in names if not is_named(name)} <= set(WITHOUT_EFFECT)


def test_every_element_type_is_known_or_refused(tmp_path):
    for name, number in onnx.TensorProto.DataType.items()[1:]:
        node = helper.make_node("Cast", ["x"], ["y"], to=number)
        model = saved(tmp_path, make_model([node], {"x": normal(1)}, ["y"], opset=28))
        is_refused = name in ("COMPLEX64", "COMPLEX128")
        result = dnnc(model, "--no-validate", "-o", tmp_path / "bundle", status=int(is_refused))
        assert not is_refused or "tensors are not supported" in result.stderr


def test_the_manual_names_the_newest_opset(claims):
    assert f"up to opset {claims['opsets']['']}" in (ROOT / "docs/limits.md").read_text()
