"""scripts/check-includes, which CI runs on the real tree."""

import pytest
from support import ROOT, run


@pytest.mark.parametrize(
    ("path", "header", "complaint"),
    [
        ("compiler/plan/a.c", "compiler/ir/graph.h", ""),
        ("compiler/plan/a.c", "targets/target.h", "compiler/plan may not include targets"),
        ("compiler/onnx/ops/a.c", "targets/target.h", "never sees a pass or a target"),
        ("compiler/ir/a.c", "graph.h", "from the root"),
        ("compiler/new/a.c", "compiler/ir/graph.h", "add compiler/new to the list"),
    ],
)
def test_includes_point_one_way(tmp_path, path, header, complaint):
    for folder in ("bench/driver", "runtime", "targets", path.removesuffix("a.c")):
        (tmp_path / folder).mkdir(parents=True)
    (tmp_path / path).write_text(f'#include "{header}"\n')
    result = run(ROOT / "scripts/check-includes", tmp_path, status=1 if complaint else 0)
    assert complaint in result.stdout
