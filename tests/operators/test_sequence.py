"""Sequences and optionals, as lists, stacks and slabs."""

from support import normal
from text_models import int64, parse, refusal, run_failure, verify


def test_editing_at_positions_from_the_run(tmp_path):
    model = parse("""
        g (seq(float[?,2]) ragged, seq(float[2]) even, float[n,2] x, float[2] v, int64 at)
            => (seq(float[?,2]) a, seq(float[?,2]) b, float[?,2] c, float[?,2] d,
                seq(float[2]) e, float[2] f, float[2,?] h, seq(float[]) mixed, int64 length) {
            a = SequenceInsert (ragged, x, at)
            b = SequenceErase (a, at)
            c = SequenceAt (a, at)
            d = ConcatFromSequence <axis = 0> (b)
            longer = SequenceInsert (even, v, at)
            e = SequenceErase (longer)
            f = SequenceAt (even, at)
            h = ConcatFromSequence <axis = 1, new_axis = 1> (longer)
            listed = SequenceConstruct (x, v, x)
            mixed = SequenceErase (listed, at)
            length = SequenceLength (b)
        }""")
    feed = {
        "ragged": [normal(3, 2), normal(0, 2), normal(1, 2)],
        "even": list(normal(3, 2)),
        "x": normal(4, 2),
        "v": normal(2),
    }
    verify(tmp_path, model, *[feed | {"at": int64(at)} for at in (0, 2, -1, -3)])
    assert "out of range" in run_failure(tmp_path, model, feed | {"at": int64(3)})
    wrong = feed | {"at": int64(0), "ragged": [normal(2, 3)]}
    assert "shape that the model declares" in run_failure(tmp_path, model, wrong)


def test_splitting_and_joining_along_an_inner_axis(tmp_path):
    model = parse("""
        g (float[2,n,3] x, int64 size, int64[k] sizes)
            => (seq(float[]) a, seq(float[]) b, seq(float[]) c, float[2,n,3] y, float[?,?,?] z) {
            a = SplitToSequence <axis = 1> (x, size)
            b = SplitToSequence <axis = -2> (x, sizes)
            c = SplitToSequence <axis = 1, keepdims = 0> (x)
            y = ConcatFromSequence <axis = 1> (b)
            z = ConcatFromSequence <axis = -1, new_axis = 1> (c)
        }""")
    feed = {"x": normal(2, 7, 3), "size": int64(3), "sizes": int64([2, 0, 4, 1])}
    verify(tmp_path, model, feed, {"x": normal(2, 2, 3), "size": int64(5), "sizes": int64([2])})
    assert "do not add up" in run_failure(tmp_path, model, feed | {"sizes": int64([2, 4])})


def test_loops_append_read_and_shrink(tmp_path):
    model = parse("""
        g (int64 n, float[k] x) => (seq(float[k]) pairs, seq(float[k]) sums, seq(float[?]) ragged,
                                    seq(float[k]) rest, seq(float[?]) mapped)
        <bool yes = {1}, int64 last = {-1}, int64 zero = {0}> {
            none = SequenceEmpty ()
            one = SequenceConstruct (x)
            pairs, sums, ragged = Loop (n, yes, none, one, one)
                <body = b (int64 i, bool go, p0, s0, r0) => (go, p2, s1, r1) {
                    latest = SequenceAt (s0, last)
                    sum = Add (latest, x)
                    s1 = SequenceInsert (s0, sum)
                    p1 = SequenceInsert (p0, latest)
                    p2 = SequenceInsert (p1, x)
                    all = ConcatFromSequence <axis = 0> (s0)
                    r1 = SequenceInsert (r0, all, zero)
                }>
            rest = Loop (n, yes, pairs) <body = c (int64 i, bool go, q0) => (go, q1) {
                q1 = SequenceErase (q0, zero)
            }>
            mapped = SequenceMap (ragged, x) <body = m (float[?] u, float[k] v) => (float[?] w) {
                w = Concat <axis = 0> (v, u)
            }>
        }""")
    verify(tmp_path, model, *[{"n": int64(n), "x": normal(k)} for n, k in [(0, 2), (1, 1), (4, 3)]])


def test_mapping_elements_that_keep_their_varying_shapes(tmp_path):
    model = parse("""
        g (seq(float[?,?]) ragged, float[3] v)
            => (seq(float[?,?]) sums, seq(int32[?,?]) wholes, float[?,?] joined) {
            sums, wholes = SequenceMap (ragged, v)
                <body = m (float[?,?] u, float[3] w) => (float[?,?] sum, int32[?,?] whole) {
                    top = ReduceMax <keepdims = 0> (w)
                    sum = Add (u, top)
                    whole = Cast <to = 6> (sum)
                }>
            joined = ConcatFromSequence <axis = 0> (sums)
        }""")
    feeds = [
        {"ragged": [normal(rows, width) for rows in heights], "v": normal(3)}
        for heights, width in [((3, 0, 1, 20), 19), ((2,), 1), ((1, 30, 0, 1, 2, 1), 5)]
    ]
    verify(tmp_path, model, *feeds)


def test_mapping_no_elements_or_empty_ones(tmp_path):
    model = parse("""
        g (seq(float[?]) ragged) => (seq(float[?]) negated) {
            negated = SequenceMap (ragged) <body = m (float[?] u) => (float[?] w) { w = Neg (u) }>
        }""")
    runs = [[], [normal(0), normal(0)], [normal(5), normal(0), normal(70)]]
    verify(tmp_path, model, *[({"ragged": it}, [[-x for x in it]]) for it in runs])


def test_an_inner_loop_reads_a_sequence_that_starts_empty(tmp_path):
    model = parse("""
        g (int64 n, float[2] x) => (seq(float[2]) totals) <bool yes = {1}> {
            none = SequenceEmpty ()
            totals = Loop (n, yes, none) <body = b (int64 i, bool go, s0) => (go, s1) {
                length = SequenceLength (s0)
                total = Loop (length, yes, x) <body = c (int64 j, bool on, t0) => (on, t1) {
                    earlier = SequenceAt (s0, j)
                    t1 = Add (t0, earlier)
                }>
                s1 = SequenceInsert (s0, total)
            }>
        }""")
    verify(tmp_path, model, {"n": int64(4), "x": normal(2)})


def test_optionals_pass_through_branches_and_loops(tmp_path):
    model = parse("""
        g (optional(float[n]) given, float[n] x, int64 count)
            => (float[n] y, optional(float[n]) latest) <bool yes = {1}> {
            has = OptionalHasElement (given)
            y = If (has) <
                then_branch = t () => (sum) { v = OptionalGetElement (given)
                                              sum = Add (v, x) },
                else_branch = e () => (copy) { copy = Identity (x) }>
            none = Optional <type: type_proto = float[n]> ()
            latest = Loop (count, yes, none)
                <body = b (int64 i, bool go, o0) => (go, o1) { o1 = Optional (y) }>
        }""")
    x = normal(3)
    present = {"given": x, "x": x, "count": int64(2)}, [2 * x, 2 * x]
    absent = {"given": None, "x": x, "count": int64(0)}, [x, None]
    verify(tmp_path, model, present, absent)


def test_an_element_of_unknown_rank_is_refused(tmp_path):
    model = parse("g (seq(float[]) s, int64 at) => (float[?] y) { y = SequenceAt (s, at) }")
    assert "rank is not known" in refusal(tmp_path, model)
