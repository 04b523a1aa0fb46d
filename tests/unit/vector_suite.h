// Meson builds the vector tests once for each instruction set, with its ISA_HEADER and SUITE_NAME.
#pragma once

#include ISA_HEADER

#include "runtime/cpu/bundle_processor.h"
#include "targets/cpu/isa.h"
#include "unit.h"

// These let SUITE_NAME expand before Criterion pastes it.
#define EXPANDED_SUITE(suite) SUITE(suite)
#define EXPANDED_TEST(suite, name) Test(suite, name)
#define ISA_TEST(name) EXPANDED_TEST(SUITE_NAME, name)

// Skips the test if this processor cannot run the set.
static inline const InstructionSet *require_processor(void) {
    InstructionSets sets = instruction_sets();
    FOR_EACH (set, sets) {
        if (!ends_with(ISA_HEADER, set->header))
            continue;
        const char *missing = missing_feature(set->needs.bits | set->byte_dots_need.bits);
        if (missing)
            cr_skip_test("this processor lacks %s", missing);
        return set;
    }
    fail_as(FAILURE_BUG, "no row names %s", ISA_HEADER);
}
