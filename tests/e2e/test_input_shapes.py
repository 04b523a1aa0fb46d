"""--shape declares what a model leaves out, or declares too strictly."""

import pytest
from support import check, dnnc, normal, saved
from text_models import parse

LOOSE = """g (float[] x, float[n] y, float[n] z) => (float[] a, float[?] b) {
    a = Softmax(x) b = Concat<axis = 0>(y, z)
}"""


def test_it_gives_a_rank_and_unties_a_label(tmp_path):
    data = [{"x": normal(rows, 3), "y": normal(2), "z": normal(rows)} for rows in (1, 5)]
    check(tmp_path, parse(LOOSE), *data, flags=["--shape", "x=rows,3", "--shape", "z=?"])


@pytest.mark.parametrize(
    ("flag", "status", "cause"),
    [
        ("y=2", 1, "does not give its rank; give it a shape with --shape"),
        ("x", 2, "needs INPUT=AXES"),
        ("w=2", 2, "no such input; it has: x, y, z, s"),
        ("x=-2", 2, "-2 is not a possible size"),
        ("x=" + "1," * 13, 2, "at most 12 axes"),
        ("s=1", 2, "not a tensor"),
    ],
)
def test_what_is_refused(flag, status, cause, tmp_path):
    path = saved(tmp_path, parse(LOOSE.replace("z) =>", "z, seq(float[1]) s) =>")))
    assert cause in dnnc(path, "--shape", flag, "-o", tmp_path / "out", status=status).stderr
