"""A model's metadata reaches C and `inspect` unchanged, whatever it holds."""

import json

import pytest
from onnx import helper
from support import dnnc, run, saved
from text_models import parse

HOSTILE = '*/ "); \\\n#error ??/ %s %n bundle_create @NAME@ </script> \x1b[2J é'
PROPERTIES = {HOSTILE: f"before\0{HOSTILE}\0", "vocabulary": "字\n'" * 3000, "empty": ""}
FIELDS = {
    "producer_name": HOSTILE,
    "producer_version": "1.2",
    "domain": "",
    "description": "two\nlines",
    "graph_name": "g",
    "graph_description": "a graph",
}
VERSION = 2**62 + 1  # which a double cannot hold

PROGRAM = r"""
#include "net.h"
#include <stdio.h>
int main(void) {
    const net_metadata *it = net_get_metadata();
    printf("%s|%s|%s|%s|%s|%s|%lld", it->producer_name, it->producer_version, it->domain,
           it->description, it->graph_name, it->graph_description, (long long)it->version);
    for (int i = 0; i < it->property_count; i++) {
        printf("|%s|", it->properties[i].key);
        fwrite(it->properties[i].value, 1, it->properties[i].value_bytes + 1, stdout);
    }
    return 0;
}
"""


@pytest.fixture
def path(tmp_path):
    model = parse("g (float[2] x) => (float[2] y) { y = Neg(x) }")
    model.producer_name, model.producer_version = HOSTILE, FIELDS["producer_version"]
    model.doc_string, model.graph.doc_string = FIELDS["description"], FIELDS["graph_description"]
    model.model_version = VERSION
    helper.set_model_props(model, PROPERTIES)
    return saved(tmp_path, model)


@pytest.mark.parametrize("flags", [[], ["-t", "opencl"], ["--freestanding"]], ids=str)
def test_c_gets_every_byte(path, flags, tmp_path):
    dnnc(path, "--name", "net", "-O0", *flags, "-o", tmp_path)
    (tmp_path / "main.c").write_text(PROGRAM)
    strict = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror"]
    run("cc", *strict, "main.c", "net_metadata.c", cwd=tmp_path)
    pairs = [f"{key}|{value}\0" for key, value in PROPERTIES.items()]
    assert run(tmp_path / "a.out").stdout == "|".join([*FIELDS.values(), str(VERSION), *pairs])


def test_inspect_shows_it_as_text(path, tmp_path):
    properties = [{"key": key, "value": value} for key, value in PROPERTIES.items()]
    for flags in [], ["--declared"]:
        report = json.loads(dnnc("inspect", path, "--json", *flags).stdout)
        assert report["metadata"] == FIELDS | {"version": VERSION, "properties": properties}
        assert ("kernel_sets" in report) == (not flags)
    text = dnnc("inspect", path).stdout
    assert '"two\\nlines"' in text
    assert "\x1b" not in text and "\ufffd" not in text and len(text) < 2000
    dnnc("inspect", path, "--html", tmp_path / "page.html")
    assert (tmp_path / "page.html").read_text().count("</script>") == 2
