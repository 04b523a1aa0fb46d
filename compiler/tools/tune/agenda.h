// Which candidates to try next. Kernels are independent, so one build tries a candidate for as many
// keys as it can without changing any step twice.
#pragma once

#include "compiler/tools/tune/build.h"

// What one run of the tuner has learnt. A zeroed agenda has tried nothing.
typedef struct {
    Table questions; // by key
} Agenda;

// None when nothing is left. What earlier runs have tried on this device comes last.
Changes next_changes(Agenda *agenda, const Build *holder, const Tuning *tuning, const char *device);

void mark_tried(Agenda *agenda, Change change);
void try_again(Agenda *agenda, Change change);

// A change left the kernels as they were. After a few such, its key is given up.
void mark_futile(Agenda *agenda, Change change);

// Takes all of the steps, or none if one is taken already.
bool claim_steps(bool *claimed, Integers steps);
