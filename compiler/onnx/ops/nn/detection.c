// Choosing among a detector's boxes.
#include "compiler/onnx/ops/common.h"

typedef struct {
    Expr *low[2], *high[2];
} Box;

static Box read_box(const Call *call, Expr *batch, Expr *position) {
    Tensor *boxes = input(call, 0);
    bool is_centred = flag_attribute(call, "center_point_box", false);
    Box box;
    for (int axis = 0; axis < 2; axis++) {
        Expr *a = cast(TYPE_F32, load(boxes, DIMS(batch, position, integer(axis))));
        Expr *b = cast(TYPE_F32, load(boxes, DIMS(batch, position, integer(2 + axis))));
        Expr *half = mul(b, like(b, 0.5));
        box.low[axis] = is_centred ? sub(a, half) : minimum(a, b);
        box.high[axis] = is_centred ? add(a, half) : maximum(a, b);
    }
    return box;
}

static Expr *area(Box box) {
    Expr *zero = number(TYPE_F32, 0);
    return mul(maximum(sub(box.high[0], box.low[0]), zero),
               maximum(sub(box.high[1], box.low[1]), zero));
}

static Expr *overlap_exceeds(Box a, Box b, Expr *threshold) {
    Box common;
    for (int axis = 0; axis < 2; axis++) {
        common.low[axis] = maximum(a.low[axis], b.low[axis]);
        common.high[axis] = minimum(a.high[axis], b.high[axis]);
    }
    Expr *shared = area(common);
    return less(threshold, divide(shared, sub(add(area(a), area(b)), shared)));
}

// An empty tensor counts as absent.
static Expr *setting(const Call *call, int position, Type type) {
    Tensor *given = optional_input(call, position);
    return given && !tensor_is_empty(given) ? cast(type, scalar_input(call, position, NULL)) : NULL;
}

// The best boxes of each batch and class: [batches, classes, limit], filled up with -1.
static Tensor *suppress(const Call *call, Tensor *scores, Expr *limit) {
    Tensor *keys =
        reshape(cast_tensor(TYPE_F32, scores), dims_join(scores->shape, DIMS(integer(1))));
    Expr *batch = index_over(scores->shape).at[0];
    Dims pair = pair_of_items(scores->shape.at[2]);
    Expr *most_overlap = setting(call, 3, TYPE_F32);
    return first_without_clashes(
        keys, limit, setting(call, 4, TYPE_F32),
        overlap_exceeds(read_box(call, batch, pair.at[0]), read_box(call, batch, pair.at[1]),
                        most_overlap ? most_overlap : number(TYPE_F32, 0)));
}

static Tensor *build_non_max_suppression(Call *call) {
    Dims boxes = input_of_rank(call, 0, 3, 3)->shape;
    Tensor *scores = input_of_rank(call, 1, 3, 3);
    same_extent(boxes.at[0], scores->shape.at[0], "the batches of the boxes and of the scores");
    same_extent(boxes.at[2], integer(4), "a box's coordinates and the four it needs");
    Expr *total = same_extent(boxes.at[1], scores->shape.at[2], "the numbers of boxes and scores");
    Expr *wanted = setting(call, 2, TYPE_I64);
    Expr *most = clamp(wanted ? wanted : integer(0), integer(0), integer(MAX_EXTENT));
    Tensor *chosen = suppress(call, scores, as_extent(minimum(most, total), total));
    Tensor *positions = true_positions(map(chosen->shape, at_most(integer(0), element(chosen))));
    Dims shape = DIMS(positions->shape.at[0], integer(3));
    Dims i = index_over(shape);
    Dims at = unflatten_index(load(positions, DIMS(i.at[0])), chosen->shape);
    Dims columns = dims_with(at, 2, load(chosen, at));
    return map(shape, pick(i.at[1], (Exprs){columns.at, columns.rank, 0}));
}

const Operator detection_operators[] = {
    {"NonMaxSuppression", build_non_max_suppression},
    {0},
};
