// The instruction sets of the CPU target.
#pragma once

#include "compiler/ir/machine.h"
#include "compiler/support/text.h"

// PROCESSOR_ bits of the runtime, and the C that spells them.
typedef struct {
    int bits;
    const char *text;
} ProcessorFeatures;

typedef struct InstructionSet {
    const char *name;         // as --isa spells it
    const char *architecture; // as a target triple spells it; NULL for any
    const char *header;       // in runtime/simd
    ProcessorFeatures needs;
    ProcessorFeatures byte_dots_need; // besides, and only if a kernel multiplies bytes
    ProcessorFeatures bfloat16_need;  // likewise, if one multiplies bfloat16
    bool is_bare_metal;               // it implies --freestanding
    Machine machine;
} InstructionSet;

typedef LIST(const InstructionSet *) InstructionSets;

// From the best to the worst.
InstructionSets instruction_sets(void);
Strings isa_names(void);

// Fails if there is none of that name.
const InstructionSet *find_isa(const char *name);

// What --isa takes: those names, and those of families.
Strings isa_choices(void);

// The sets that a value of --isa names, from the best to the worst. Fails unless one bundle can
// hold them all.
InstructionSets find_isas(const char *list);

// The best that this processor runs.
const InstructionSet *native_isa(void);

// Whether the set is for another architecture than the one that dnnc runs on.
bool is_foreign(const InstructionSet *set);
