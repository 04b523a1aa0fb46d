#include "compiler/ir/tensor.h"

#include "compiler/support/text.h"

#include <inttypes.h>

void dims_push(Dims *dims, Expr *value) {
    if (dims->rank == MAX_RANK)
        unsupported("a tensor would have more than %d axes", MAX_RANK);
    dims->at[dims->rank++] = value;
}

Dims dims_filled(int rank, Expr *value) {
    Dims dims = {0};
    while (dims.rank < rank)
        dims_push(&dims, value);
    return dims;
}

Dims dims_slice(Dims dims, int from, int to) {
    if (from < 0 || from > to || to > dims.rank)
        fail("a tensor of rank %d has too few axes", dims.rank);
    Dims slice = {0};
    for (int axis = from; axis < to; axis++)
        dims_push(&slice, dims.at[axis]);
    return slice;
}

Dims dims_from(Dims dims, int from) {
    return dims_slice(dims, from, dims.rank);
}

Dims dims_join(Dims a, Dims b) {
    for (int axis = 0; axis < b.rank; axis++)
        dims_push(&a, b.at[axis]);
    return a;
}

Dims dims_with(Dims dims, int axis, Expr *value) {
    return dims_insert(dims_remove(dims, axis), axis, value);
}

Dims dims_insert(Dims dims, int axis, Expr *value) {
    return dims_join(dims_join(dims_slice(dims, 0, axis), DIMS(value)), dims_from(dims, axis));
}

Dims dims_remove(Dims dims, int axis) {
    return dims_join(dims_slice(dims, 0, axis), dims_from(dims, axis + 1));
}

Dims dims_move(Dims dims, int from, int to) {
    return dims_insert(dims_remove(dims, from), to, dims.at[from]);
}

bool dims_equal(Dims a, Dims b) {
    for (int axis = 0; a.rank == b.rank && axis < a.rank; axis++)
        if (a.at[axis] != b.at[axis])
            return false;
    return a.rank == b.rank;
}

bool dims_are_static(Dims dims) {
    for (int axis = 0; axis < dims.rank; axis++)
        if (!is_constant(dims.at[axis]))
            return false;
    return true;
}

const char *dims_text(Dims dims) {
    Strings parts = {0};
    for (int axis = 0; axis < dims.rank; axis++)
        PUSH(parts, expr_text(dims.at[axis]));
    return format("[%s]", join(parts, ", "));
}

static Expr *spell_out(Expr *part, void *rewriter) {
    bool is_name = is_variable(part, VARIABLE_SYMBOL) && part->variable->meaning;
    return is_name ? rewrite(rewriter, part->variable->meaning) : part;
}

Expr *spelled_out(Expr *e) {
    Rewriter rewriter = {spell_out, &rewriter, HAS_SYMBOL, {0}};
    return rewrite(&rewriter, e);
}

Expr *element_count(Dims shape) {
    int64_t known = 1;
    Expr *unknown = integer(1);
    for (int axis = 0; axis < shape.rank; axis++) {
        if (is_constant(shape.at[axis]))
            known = checked_mul(known, shape.at[axis]->lo);
        else
            unknown = mul(unknown, shape.at[axis]);
    }
    return times(unknown, known);
}

double typical_count(Dims shape) {
    double count = 1;
    for (int axis = 0; axis < shape.rank; axis++)
        count *= (double)MAX(typical_value(shape.at[axis]), 1);
    return count;
}

static Dims axes_over(Dims shape, int first_position) {
    for (int axis = 0; axis < shape.rank; axis++)
        shape.at[axis] = axis_variable(first_position + axis, shape.at[axis]);
    return shape;
}

Dims index_over(Dims shape) {
    return axes_over(shape, 0);
}

Dims reduction_over(Dims extents) {
    return axes_over(extents, MAX_RANK);
}

Expr *flatten_index(Dims index, Dims shape) {
    Expr *position = integer(0);
    for (int axis = 0; axis < shape.rank; axis++)
        position = add(mul(position, shape.at[axis]), index.at[axis]);
    return position;
}

Dims unflatten_index(Expr *position, Dims shape) {
    Dims index = dims_filled(shape.rank, integer(0));
    int outermost = 0;
    while (outermost < shape.rank && is_value(shape.at[outermost], 1))
        outermost++;
    for (int axis = shape.rank - 1; axis > outermost; axis--) {
        index.at[axis] = modulo(position, shape.at[axis]);
        position = divide(position, shape.at[axis]);
    }
    if (outermost < shape.rank)
        index.at[outermost] = position;
    return index;
}

Expr *index_within(Dims index, Dims shape) {
    Expr *inside = boolean(true);
    for (int axis = 0; axis < shape.rank; axis++)
        inside = both(inside, within(index.at[axis], shape.at[axis]));
    return inside;
}

Tensor *new_tensor(Type type, Dims shape) {
    const int64_t most_elements = (int64_t)1 << 40;
    double least_count = 1; // an empty axis does not excuse the others, whose strides must fit
    Tensor *tensor = NEW(Tensor);
    *tensor = (Tensor){.id = session_next_id(), .type = type, .shape = shape};
    for (int axis = 0; axis < shape.rank; axis++) {
        ASSERT(shape.at[axis]->type == TYPE_I64 &&
               !(shape.at[axis]->flags & (HAS_LOAD | HAS_COUNTER)));
        if (shape.at[axis]->hi < 0)
            fail("the shape %s has a negative extent", dims_text(shape));
        tensor->layout.order[axis] = axis;
        least_count *= (double)MAX(shape.at[axis]->lo, 1);
    }
    if (least_count > (double)most_elements)
        unsupported("a tensor of shape %s has more than %" PRId64 " elements", dims_text(shape),
                    most_elements);
    return tensor;
}

Tensor *literal(Type type, Dims shape, const void *data) {
    Tensor *tensor = new_tensor(type, shape);
    tensor->is_constant = tensor->layout.is_fixed = true;
    tensor->storage = STORAGE_WEIGHTS;
    tensor->data = data;
    return tensor;
}

static bool *hiding(void) {
    static const char key;
    return session_singleton(&key, sizeof(bool));
}

bool hide_weights(bool hides) {
    bool before = *hiding();
    *hiding() = hides;
    return before;
}

bool weights_are_hidden(void) {
    return *hiding();
}

bool has_visible_values(const Tensor *tensor) {
    return tensor->data && (tensor->type == TYPE_I64 || tensor->type == TYPE_BOOL || !*hiding());
}

bool tensor_is_empty(const Tensor *tensor) {
    for (int axis = 0; axis < tensor->shape.rank; axis++)
        if (is_value(tensor->shape.at[axis], 0))
            return true;
    return false;
}

int64_t static_count(const Tensor *tensor) {
    return dims_are_static(tensor->shape) ? element_count(tensor->shape)->lo : -1;
}

Expr *tensor_bytes(const Tensor *tensor) {
    int64_t known = type_bytes(tensor->type);
    Expr *unknown = NULL;
    for (int axis = 0; axis < tensor->shape.rank; axis++) {
        Expr *extent = tensor->shape.at[axis];
        if (is_constant(extent))
            known = checked_mul(known, extent->lo);
        else
            unknown = unknown ? binary(OP_SIZE_PRODUCT, unknown, extent) : extent;
    }
    Expr *bytes =
        unknown && known ? binary(OP_SIZE_PRODUCT, unknown, integer(known)) : integer(known);
    int64_t gaps = tensor->layout.spaced_axes ? GAP * type_bytes(tensor->type) : 0;
    for (int i = 0; i < tensor->layout.spaced_axes; i++)
        gaps = checked_mul(gaps, tensor->shape.at[tensor->layout.order[i]]->lo);
    return plus(bytes, gaps);
}

int innermost_axis(const Tensor *tensor) {
    for (int i = tensor->shape.rank - 1; i >= 0; i--)
        if (!is_value(tensor->shape.at[tensor->layout.order[i]], 1))
            return tensor->layout.order[i];
    return -1;
}

bool is_local(const Tensor *tensor) {
    return tensor->storage == STORAGE_LOCAL || tensor->storage == STORAGE_LOCAL_HALVES;
}

Tensor *tensor_owner(Tensor *tensor) {
    return tensor->whole ? tensor_owner(tensor->whole) : tensor;
}

Expr *tensor_offset(const Tensor *tensor, Dims index) {
    if (tensor->whole) {
        for (int axis = 0; axis < index.rank; axis++)
            index.at[axis] = add(index.at[axis], tensor->origin.at[axis]);
        return tensor_offset(tensor->whole, index);
    }
    Dims shape = tensor->shape;
    Expr *place = NULL;
    if (tensor->layout.has_panels) {
        int axis = tensor->layout.panel_axis;
        place = modulo(index.at[axis], integer(CACHE_PANEL));
        index.at[axis] = divide(index.at[axis], integer(CACHE_PANEL));
        shape.at[axis] = divide(shape.at[axis], integer(CACHE_PANEL));
    }
    Expr *offset = integer(0);
    Expr *gaps = integer(0);
    for (int i = 0; i < index.rank; i++) {
        offset =
            add(mul(offset, shape.at[tensor->layout.order[i]]), index.at[tensor->layout.order[i]]);
        gaps = i < tensor->layout.spaced_axes ? offset : gaps;
    }
    return add(place ? add(times(offset, CACHE_PANEL), place) : offset, times(gaps, GAP));
}
