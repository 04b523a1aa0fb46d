// Interning of expressions, and what each knows of itself: its flags and its range.
#include "compiler/ir/expr.h"

#include "compiler/ir/tensor.h"

#include <math.h>
#include <string.h>

// With the hash at hand, neither a search nor growing has to visit the expressions that it passes.
typedef struct {
    Expr *e;
    uint64_t hash;
} Slot;

typedef struct {
    Slot *slots;
    size_t count, capacity;
    Table axes[2 * MAX_RANK + 1]; // by position, then extent; the last is for lanes
    Expr *accumulators[TYPE_COUNT];
} Pool;

static Pool *pool(void) {
    static const char key;
    return session_singleton(&key, sizeof(Pool));
}

__extension__ typedef __int128 Wide;

static void set_range(Expr *e, Wide lo, Wide hi) {
    Wide least = type_lowest(e->type);
    Wide most = type_highest(e->type);
    // Sizes and indices describe memory that exists, so they never overflow. Data may, and
    // wrapping.c sees to it that a model's arithmetic stays data wherever that matters.
    bool is_index = e->type == TYPE_I64 && !(e->flags & HAS_DATA);
    if (!is_index && (lo < least || hi > most)) {
        e->flags |= HAS_WRAP;
        return;
    }
    e->lo = (int64_t)MIN(MAX(lo, least), most - (lo < hi));
    e->hi = (int64_t)MAX(MIN(hi, most), least + (lo < hi));
}

static void set_range_of_corners(Expr *e, const Wide corner[4]) {
    set_range(e, MIN(MIN(corner[0], corner[1]), MIN(corner[2], corner[3])),
              MAX(MAX(corner[0], corner[1]), MAX(corner[2], corner[3])));
}

static Wide floor_quotient(Wide a, Wide positive) {
    return (a - (a < 0 ? positive - 1 : 0)) / positive;
}

static void find_quotient_range(Expr *e, const Expr *a, const Expr *b) {
    if (b->lo < 0)
        return;
    Wide small = MAX(b->lo, 1);
    Wide large = MAX(b->hi, 1);
    set_range_of_corners(e, (Wide[]){floor_quotient(a->lo, small), floor_quotient(a->lo, large),
                                     floor_quotient(a->hi, small), floor_quotient(a->hi, large)});
    if (b->lo == 0)
        set_range(e, MIN(e->lo, 0), MAX(e->hi, 0));
}

static void find_range(Expr *e) {
    const Expr *a = e->args[0];
    const Expr *b = e->args[e->count > 1];
    switch (e->op) {
    case OP_ADD: set_range(e, (Wide)a->lo + b->lo, (Wide)a->hi + b->hi); break;
    case OP_SUB: set_range(e, (Wide)a->lo - b->hi, (Wide)a->hi - b->lo); break;
    case OP_MUL:
        set_range_of_corners(e, (Wide[]){(Wide)a->lo * b->lo, (Wide)a->lo * b->hi,
                                         (Wide)a->hi * b->lo, (Wide)a->hi * b->hi});
        break;
    case OP_DIV: find_quotient_range(e, a, b); break;
    case OP_MOD:
        if (b->lo >= 0)
            set_range(e, 0, MAX(0, a->lo >= 0 ? MIN(a->hi, b->hi - 1) : b->hi - 1));
        break;
    case OP_MIN: set_range(e, MIN(a->lo, b->lo), MIN(a->hi, b->hi)); break;
    case OP_MAX: set_range(e, MAX(a->lo, b->lo), MAX(a->hi, b->hi)); break;
    case OP_AND:
        if (b->lo >= 0)
            set_range(e, 0, b->hi);
        break;
    case OP_ROUND_WITHIN:
        if (is_constant(b) && is_constant(e->args[2]))
            set_range(e, (int64_t)b->value.real, (int64_t)e->args[2]->value.real);
        break;
    case OP_AS_DATA: set_range(e, a->lo, a->hi); break;
    case OP_SIZE_PRODUCT: set_range(e, 0, (Wide)1 << 48); break;
    case OP_CAST:
        if (!is_float(a->type) && a->type != TYPE_U64 && a->lo >= e->lo && a->hi <= e->hi)
            set_range(e, a->lo, a->hi);
        break;
    case OP_SELECT:
    case OP_PICK:
        set_range(e, b->lo, b->hi);
        for (int i = 2; i < e->count; i++)
            set_range(e, MIN(e->lo, e->args[i]->lo), MAX(e->hi, e->args[i]->hi));
        break;
    default: break;
    }
}

static void describe_variable(Expr *e) {
    static const unsigned flags[] = {
        [VARIABLE_AXIS] = HAS_COUNTER,
        [VARIABLE_ACCUMULATOR] = HAS_ACCUMULATOR | HAS_DATA,
        [VARIABLE_INPUT_DIM] = HAS_INPUT_DIM,
        [VARIABLE_SYMBOL] = HAS_SYMBOL,
        [VARIABLE_LANE] = HAS_COUNTER | IS_VECTOR,
        [VARIABLE_FIXED] = HAS_COUNTER,
        [VARIABLE_MUTABLE] = HAS_MUTABLE | HAS_DATA,
    };
    const Variable *variable = e->variable;
    e->flags = flags[variable->kind] | (variable->is_vector ? IS_VECTOR : 0) |
               (variable->is_data ? HAS_DATA : 0) | (variable->is_half ? IS_HALF : 0);
    if (variable->kind == VARIABLE_AXIS)
        e->axes = 1U << variable->position;
    if (variable->lo || variable->hi) {
        e->lo = variable->lo;
        e->hi = variable->hi;
    }
}

static bool is_size_arithmetic(const Expr *e) {
    enum { DEEPEST = 200 }; // so that a limit on the work also limits the whole depth
    return e->op != OP_LOAD && !is_float(e->type) && e->depth <= DEEPEST &&
           !(e->flags & (HAS_LOAD | HAS_ACCUMULATOR | HAS_COUNTER | HAS_MUTABLE));
}

static void describe(Expr *e) {
    enum { MAX_DEPTH = 5000 }; // walks recurse
    for (int i = 0; i < e->count; i++) {
        e->flags |= e->args[i]->flags;
        e->axes |= e->args[i]->axes;
        e->depth = MAX(e->depth, e->args[i]->depth + 1);
        e->work_depth = MAX(e->work_depth, e->args[i]->work_depth + 1);
    }
    if (is_size_arithmetic(e))
        e->work_depth = 0;
    if (e->depth > MAX_DEPTH)
        unsupported("a formula is nested more than %d deep", MAX_DEPTH);
    if (op_info(e->op)->class == CLASS_LANE_FOLD)
        e->flags &= ~(unsigned)IS_VECTOR;
    if (e->op == OP_AS_DATA)
        e->flags |= HAS_DATA;
    if (e->op == OP_FROM_HALF)
        e->flags &= ~(unsigned)IS_HALF;
    if (!is_float(e->type)) {
        e->lo = type_lowest(e->type);
        e->hi = type_highest(e->type);
    }
    if (e->op == OP_VARIABLE)
        describe_variable(e);
    else if (e->op == OP_LOAD)
        e->flags |= HAS_LOAD | HAS_DATA | (e->tensor->is_mutable ? HAS_MUTABLE : 0) |
                    (e->tensor->storage == STORAGE_LOCAL_HALVES ? IS_HALF : 0);
    else if (is_float(e->type) || e->type == TYPE_U64)
        return;
    else if (e->op == OP_CONST)
        e->lo = e->hi = e->value.whole;
    else if (e->type != TYPE_BOOL)
        find_range(e);
}

// What an expression is made of. `payload` covers the union of value, variable and tensor.
typedef struct {
    Op op;
    Type type;
    Scalar payload;
    int count;
    Expr *const *args;
} Recipe;

static uint64_t hash_of(Recipe recipe) {
    uint64_t hash =
        hash_word((uint64_t)recipe.op << 8 | recipe.type, (uint64_t)recipe.payload.whole);
    for (int i = 0; i < recipe.count; i++)
        hash = hash_word(hash, (uint64_t)recipe.args[i]->id);
    return hash;
}

static bool is_made_of(const Expr *e, Recipe recipe) {
    return e->op == recipe.op && e->type == recipe.type && e->count == recipe.count &&
           e->value.whole == recipe.payload.whole &&
           (!e->count || !memcmp(e->args, recipe.args, (size_t)e->count * sizeof(Expr *)));
}

// Without a recipe, it finds a free one.
static Slot *find_slot(Pool *p, uint64_t hash, const Recipe *recipe) {
    for (uint64_t place = hash;; place++) {
        Slot *slot = &p->slots[place & (p->capacity - 1)];
        if (!slot->e || (recipe && slot->hash == hash && is_made_of(slot->e, *recipe)))
            return slot;
    }
}

static void grow(Pool *p) {
    const Slot *old = p->slots;
    size_t old_capacity = p->capacity;
    p->slots = NEW_ARRAY(Slot, MAX(4096, 2 * old_capacity));
    p->capacity = MAX(4096, 2 * old_capacity);
    for (size_t i = 0; i < old_capacity; i++)
        if (old[i].e)
            *find_slot(p, old[i].hash, NULL) = old[i];
}

static Expr *intern(Recipe recipe) {
    Pool *p = pool();
    if (4 * p->count >= 3 * p->capacity)
        grow(p);
    uint64_t hash = hash_of(recipe);
    Slot *slot = find_slot(p, hash, &recipe);
    if (slot->e)
        return slot->e;
    Expr *e = allocate(1, sizeof(Expr) + (size_t)recipe.count * sizeof(Expr *));
    *e = (Expr){.op = recipe.op,
                .type = recipe.type,
                .id = session_next_id(),
                .value = recipe.payload,
                .count = recipe.count};
    for (int i = 0; i < recipe.count; i++)
        e->args[i] = recipe.args[i];
    describe(e);
    p->count++;
    *slot = (Slot){e, hash};
    return e;
}

static Scalar pointer_payload(const void *pointer) {
    Scalar payload = {0};
    memcpy(&payload, &pointer, sizeof pointer);
    return payload;
}

Expr *expr_make(Op op, Type type, int count, Expr **args) {
    ASSERT(op_info(op)->arity == count || op_info(op)->arity == VARIADIC);
    Expr *e = intern((Recipe){op, type, {0}, count, args});
    return !is_float(type) && e->lo == e->hi ? constant(type, (Scalar){.whole = e->lo}) : e;
}

Expr *intrinsic(const char *name, Type type, Exprs args) {
    return intern((Recipe){OP_INTRINSIC, type, pointer_payload(name), args.count, args.at});
}

Expr *constant(Type type, Scalar value) {
    return intern((Recipe){OP_CONST, type, scalar_normalize(type, value), 0, NULL});
}

Expr *integer(int64_t value) {
    return constant(TYPE_I64, (Scalar){.whole = value});
}

Expr *boolean(bool value) {
    return constant(TYPE_BOOL, (Scalar){.whole = value});
}

Expr *number(Type type, double value) {
    return constant(type, scalar_cast(type_carrier(type), TYPE_F64, (Scalar){.real = value}));
}

Expr *like(const Expr *model, double value) {
    return number(model->type, value);
}

Expr *lowest(Type type) {
    if (is_float(type))
        return number(type, -INFINITY);
    return constant(type, (Scalar){.whole = is_signed(type) ? type_lowest(type) : 0});
}

Expr *highest(Type type) {
    if (is_float(type))
        return number(type, INFINITY);
    return constant(type, (Scalar){.whole = type == TYPE_U64 ? -1 : type_highest(type)});
}

Expr *new_variable(Variable description) {
    Variable *variable = NEW(Variable);
    *variable = description;
    return intern((Recipe){OP_VARIABLE, variable->type, pointer_payload(variable), 0, NULL});
}

static Expr *counter(VariableKind kind, int position, Expr *extent) {
    Table *known = &pool()->axes[position];
    if (!table_get(known, extent))
        table_set(known, extent,
                  new_variable((Variable){.kind = kind,
                                          .type = TYPE_I64,
                                          .name = "lane",
                                          .hi = MAX(extent->hi, 2) - 1,
                                          .most = plus(extent, -1),
                                          .position = position}));
    return table_get(known, extent);
}

Expr *axis_variable(int position, Expr *extent) {
    return is_value(extent, 1) ? integer(0) : counter(VARIABLE_AXIS, position, extent);
}

Expr *lane_variable(Expr *count) {
    if (is_variable(count, VARIABLE_FIXED))
        count->variable->counts_lanes = true;
    return counter(VARIABLE_LANE, 2 * MAX_RANK, count);
}

Expr *accumulator(Type type) {
    Expr **known = &pool()->accumulators[type];
    if (!*known)
        *known =
            new_variable((Variable){.kind = VARIABLE_ACCUMULATOR, .type = type, .name = "total"});
    return *known;
}

// Reads the element now, if the tensor's values and the place are both known.
static Expr *known_element(const Tensor *tensor, Dims index) {
    int64_t position = 0;
    for (int axis = 0; axis < index.rank; axis++) {
        const Expr *at = index.at[axis];
        if (!is_constant(at) || at->lo < 0 || at->lo >= tensor->shape.at[axis]->lo)
            return NULL;
        position = position * tensor->shape.at[axis]->lo + at->lo;
    }
    return constant(tensor->type, scalar_read(tensor->type, tensor->data, position));
}

Expr *load_if(Expr *guard, Tensor *tensor, Dims index) {
    if (index.rank != tensor->shape.rank)
        fail("a tensor has rank %d where rank %d is needed", tensor->shape.rank, index.rank);
    if (is_false(guard) || tensor_is_empty(tensor))
        return number(tensor->type, 0);
    Expr *known = has_visible_values(tensor) ? known_element(tensor, index) : NULL;
    if (known)
        return choose(guard, known, like(known, 0));
    Expr *args[MAX_RANK + 1];
    for (int axis = 0; axis < index.rank; axis++) {
        ASSERT(index.at[axis]->type == TYPE_I64);
        args[axis] = index.at[axis];
    }
    args[index.rank] = guard;
    return intern((Recipe){OP_LOAD, tensor->type, pointer_payload(tensor), index.rank + 1, args});
}

Expr *load(Tensor *tensor, Dims index) {
    return load_if(boolean(true), tensor, index);
}

Dims load_index(const Expr *load) {
    Dims index = {.rank = load->count - 1};
    memcpy(index.at, load->args, (size_t)index.rank * sizeof(Expr *));
    return index;
}

Expr *load_guard(const Expr *load) {
    return load->args[load->count - 1];
}

bool is_constant(const Expr *e) {
    return e->op == OP_CONST;
}

bool is_value(const Expr *e, int64_t value) {
    return is_constant(e) &&
           (is_float(e->type) ? e->value.real == (double)value : e->value.whole == value);
}

bool is_true(const Expr *e) {
    return is_value(e, 1);
}

bool is_false(const Expr *e) {
    return is_value(e, 0);
}

bool is_variable(const Expr *e, VariableKind kind) {
    return e->op == OP_VARIABLE && e->variable->kind == kind;
}

Expr *logistic_operand(const Expr *e) {
    const Expr *sum = e->op == OP_DIV && is_value(e->args[0], 1) ? e->args[1] : NULL;
    bool fits = sum && sum->op == OP_ADD && is_value(sum->args[1], 1) && sum->args[0]->op == OP_EXP;
    return fits ? sum->args[0]->args[0] : NULL;
}

bool uses_axis(const Expr *e, int position) {
    return e->axes >> position & 1;
}
