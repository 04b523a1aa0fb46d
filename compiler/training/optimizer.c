// The actions that see all parameters as one array: the norm, the sums, and the update. The runtime
// works out the coefficients, so the same formulas serve any schedule, and Adam as well as AdamW.
#include "compiler/tensorlib/views.h"
#include "compiler/training/parts.h"

#include <float.h>

static Expr *bounded_field(const char *name, Type type, int64_t most, int64_t typical) {
    Node *node = append_node(NODE_DIM);
    node->dim.value = new_variable((Variable){.kind = VARIABLE_FIXED,
                                              .type = type,
                                              .name = format("run->trainer.%s", name),
                                              .is_external = true});
    node->dim.symbol = new_variable((Variable){
        .kind = VARIABLE_SYMBOL, .type = type, .name = name, .hi = most, .typical = typical});
    return node->dim.symbol;
}

Expr *trainer_field(const char *name, Type type) {
    return bounded_field(name, type, type == TYPE_I64 ? MAX_EXTENT : 0, 1);
}

static void begin_branch(Expr *condition) {
    Node *node = append_node(NODE_IF);
    Region *otherwise = enter_region();
    leave_region();
    node->branch = (IfNode){condition, {enter_region(), otherwise}};
}

void begin_actions(Expr *action, int first, int last) {
    begin_branch(first == last
                     ? equal(action, integer(first))
                     : both(at_most(integer(first), action), at_most(action, integer(last))));
}

Tensor *new_variable_at(Training *training, const char *name, Dims shape, int slot,
                        int64_t offset) {
    Tensor *variable = new_tensor(TYPE_F32, shape);
    variable->name = name;
    variable->storage = STORAGE_STATE;
    variable->layout.is_fixed = true;
    PUSH(training->placements, (Placement){variable, slot, offset});
    int64_t stop = offset + round_up(tensor_bytes(variable)->lo, RESULT_BYTES);
    training->slot_bytes[slot] = MAX(training->slot_bytes[slot], stop);
    return variable;
}

static double given_or(const double *given, double fallback) {
    return given ? *given : fallback;
}

void describe_optimizer(Training *training, const TrainingOptions *options) {
    static const char *const names[] = {"adam", "sgd", "adam", "adamw"};
    bundle_training_program *program = &training->program;
    bool is_adam = options->optimizer != OPTIMIZER_SGD;
    program->info.optimizer = names[options->optimizer];
    program->info.moment_count = is_adam ? 2 : 1;
    program->decouples_decay = options->optimizer == OPTIMIZER_ADAMW;
    program->defaults = (bundle_settings){
        .learning_rate = given_or(options->learning_rate, 1e-3),
        .momentum = given_or(options->momentum, is_adam ? 0.9 : 0),
        .second_momentum = 0.999,
        .epsilon = 1e-8,
        .weight_decay = given_or(options->weight_decay, program->decouples_decay ? 0.01 : 0),
        .clip = given_or(options->clip, 0)};
}

static Expr *coefficient(const char *name) {
    return trainer_field(name, TYPE_F32);
}

static void begin_work(Expr *action, int kind, const char *label, const char *origin) {
    begin_actions(action, kind, kind);
    *cursor() = (Cursor){cursor()->region, label};
    PUSH(cursor()->origins, origin);
}

// A moment whose gradient has become zero would end among the subnormal numbers, and stay there.
// Many processors are a hundred times slower on those.
static Expr *flushed(Expr *x) {
    return choose(less(unary(OP_ABS, x), like(x, 0x1p10 * FLT_MIN)), like(x, 0), x);
}

// The share of a moment that stays, and the share of what is new.
static void update_moment(Tensor *moment, const char *kept, const char *taken, Expr *news) {
    Expr *past = mul(coefficient(kept), element(moment));
    overwrite(moment, flushed(add(past, mul(coefficient(taken), news))));
}

// A process may own only some of the parameters. So the runtime says how many to update, and moves
// the slots' addresses to the first.
static void add_update(Training *training) {
    enum { LINE = RESULT_BYTES / sizeof(float) };
    int64_t learned = training->program.learned_count;
    Dims shape =
        DIMS(times(bounded_field("updated_lines", TYPE_I64, learned / LINE, learned / LINE), LINE));
    for (int i = 0; i < training->program.info.moment_count; i++)
        training->slot_bytes[SLOT_FIRST_MOMENTS + i] = learned * type_bytes(TYPE_F32);
    Tensor *gradients = new_variable_at(training, "all", shape, SLOT_GRADIENTS, 0);
    Tensor *values = new_variable_at(training, "all", shape, SLOT_VALUES, 0);
    Tensor *first = new_variable_at(training, "first_moments", shape, SLOT_FIRST_MOMENTS, 0);
    Expr *scaled = mul(coefficient("scale"), element(gradients));
    Expr *decay = coefficient("decay");
    Expr *gradient =
        add(scaled, mul(decay, load_if(differ(decay, like(decay, 0)), values, index_over(shape))));
    update_moment(first, "momentum", "gradient_share", gradient);
    Expr *direction = element(first);
    if (training->program.info.moment_count == 2) {
        Tensor *second = new_variable_at(training, "second_moments", shape, SLOT_SECOND_MOMENTS, 0);
        update_moment(second, "second_momentum", "square_share", mul(gradient, gradient));
        Expr *root = mul(unary(OP_SQRT, element(second)), coefficient("second_correction"));
        direction = divide(direction, add(root, coefficient("epsilon")));
    }
    Expr *shrunk = mul(coefficient("shrinkage"), element(values));
    overwrite(values, sub(shrunk, mul(coefficient("rate"), direction)));
}

static void add_measures(Training *training, Tensor *gradients, Tensor *const *results) {
    enum { STREAMS = 4 }; // which memory serves faster than one. They divide a parameter's room
    int64_t learned = training->program.learned_count;
    Dims part = DIMS(integer(learned / STREAMS));
    Expr *scale = coefficient("scale");
    Expr *squares = NULL;
    for (int i = 0; i < STREAMS; i++) {
        Expr *place = plus(reduction_over(part).at[0], i * (learned / STREAMS));
        Expr *scaled = mul(scale, load(gradients, DIMS(place)));
        squares = squares ? multiply_add(scaled, scaled, squares) : mul(scaled, scaled);
    }
    overwrite(results[RESULT_SQUARES], element(reduce(OP_ADD, NO_DIMS, part, squares)));
    Dims rest = DIMS(integer(training->program.total_count - learned));
    if (is_value(rest.at[0], 0))
        return;
    Tensor *statistics = new_variable_at(training, "next_statistics", rest, SLOT_GRADIENTS,
                                         learned * type_bytes(TYPE_F32));
    Expr *size = unary(OP_ABS, load(statistics, reduction_over(rest)));
    overwrite(results[RESULT_LARGEST], element(reduce(OP_MAX, NO_DIMS, rest, size)));
}

void add_optimizer(Training *training, Expr *action, Tensor *const *results) {
    Dims shape = DIMS(integer(training->program.learned_count));
    Tensor *gradients = new_variable_at(training, "all", shape, SLOT_GRADIENTS, 0);
    Tensor *sums = new_variable_at(training, "sums", shape, SLOT_SUMS, 0);
    training->slot_bytes[SLOT_SUMS] = training->slot_bytes[SLOT_VALUES];
    Expr *total = add(element(sums), element(gradients));
    begin_work(action, ACTION_MEASURE, "norm", "the gradient's norm");
    add_measures(training, gradients, results);
    leave_region();
    begin_work(action, ACTION_ADD_TO_SUMS, "accumulate", "the sum of gradients");
    overwrite(sums, total);
    leave_region();
    begin_work(action, ACTION_ADD_SUMS, "accumulate", "the sum of gradients");
    overwrite(gradients, total);
    leave_region();
    begin_work(action, ACTION_UPDATE, training->program.info.optimizer, "the optimiser");
    add_update(training);
    leave_region();
}
