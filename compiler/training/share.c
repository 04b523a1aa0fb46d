// The training of one part of a split graph: the same variables, at offsets of its own.
#include "compiler/training/parts.h"

static void place(Training *training, Tensor *variable, int slot, int64_t offset) {
    PUSH(training->placements, (Placement){variable, slot, offset});
}

void share_training(Graph *part, const Training *whole, Integers parameters, bool takes_labels,
                    bool adds_micro_batches) {
    enum { LINE = RESULT_BYTES / sizeof(float) };
    int64_t size = type_bytes(TYPE_F32);
    Training *training = part->training = NEW(Training);
    *training = (Training){.takes_labels = takes_labels && whole->takes_labels,
                           .action = whole->action,
                           .results = whole->results,
                           .program = whole->program};
    bundle_training_program *program = &training->program;
    // An unused line comes first, so that the optimiser has something to work on in any part.
    program->learned_count = program->total_count = LINE;
    FOR_EACH (position, parameters) {
        Learnable parameter = whole->parameters.at[position];
        parameter.offset = program->total_count;
        place(training, parameter.value, SLOT_VALUES, parameter.offset * size);
        place(training, parameter.gradient, SLOT_GRADIENTS, parameter.offset * size);
        PUSH(training->parameters, parameter);
        program->total_count += round_up(static_count(parameter.value), LINE);
        if (!parameter.is_statistic)
            program->learned_count = program->total_count;
    }
    for (int i = 0; i < RESULT_COUNT; i++)
        place(training, whole->results[i], SLOT_RESULTS, (int64_t)i * RESULT_BYTES);
    training->slot_bytes[SLOT_VALUES] = program->total_count * size;
    training->slot_bytes[SLOT_GRADIENTS] = program->total_count * size;
    training->slot_bytes[SLOT_RESULTS] = whole->slot_bytes[SLOT_RESULTS];
    *cursor() = (Cursor){part->body};
    add_optimizer(training, training->action, training->results);
    // See add_gradients in runtime/split/bundle_micro_batches.c.
    training->slot_bytes[SLOT_SUMS] *= adds_micro_batches ? 2 : 1;
}
