// The table of instruction sets. A row and the header that it names are all that a set needs: the
// flag's choices, the default and the files of a bundle follow from them. The build and the lint
// read the headers' names from this file. runtime/simd/bundle_isa.h says what a header must hold.
#include "targets/cpu/isa.h"

#include "runtime/cpu/bundle_processor.h"

#if defined(__x86_64__)
#define HOST_ARCHITECTURE "x86_64"
#elif defined(__aarch64__)
#define HOST_ARCHITECTURE "aarch64"
#else
#define HOST_ARCHITECTURE "another"
#endif

#define FEATURES(bits)                                                                             \
    { bits, #bits }

typedef struct {
    const char *architecture, *header;
    ProcessorFeatures needs, bfloat16_need;
    bool is_bare_metal;
    Machine machine;
    // An extension with dot products of bytes, which makes a second set of the same machine.
    struct {
        const char *suffix, *header;
        ProcessorFeatures needs;
    } byte_dots;
} Row;

// The better of two sets comes first.
static const Row rows[] = {
    {.machine = {"avx512", .lanes = 16, .registers = 32, .l1_bytes = 32 << 10, .l2_bytes = 1 << 20,
                 .dot_group = 2, .has_saturating_dots = true, .splits_rows = true,
                 .dots_bfloat16 = true},
     .architecture = "x86_64",
     .header = "bundle_avx512.h",
     .bfloat16_need = FEATURES(PROCESSOR_AVX512_BF16),
     .needs = FEATURES(PROCESSOR_AVX512),
     .byte_dots = {"+vnni", "bundle_avx512_vnni.h", FEATURES(PROCESSOR_AVX512_VNNI)}},

    {.machine = {"avx2", .lanes = 8, .registers = 16, .l1_bytes = 32 << 10, .l2_bytes = 512 << 10,
                 .dot_group = 2, .has_saturating_dots = true, .splits_rows = true},
     .architecture = "x86_64",
     .header = "bundle_avx2.h",
     .needs = FEATURES(PROCESSOR_AVX2 | PROCESSOR_F16C),
     .byte_dots = {"+vnni", "bundle_avx2_vnni.h", FEATURES(PROCESSOR_AVX_VNNI)}},

    {.machine = {"sse2", .lanes = 4, .registers = 15, .l1_bytes = 32 << 10, .l2_bytes = 256 << 10,
                 .step_hint = "FOUR_AT_ONCE",
                 .dot_group = 2}, // without FMA, each product needs the sixteenth register
     .architecture = "x86_64",
     .header = "bundle_sse2.h",
     .needs = FEATURES(PROCESSOR_ANY)},

    {.machine = {"neon", .lanes = 4, .registers = 32, .l1_bytes = 32 << 10, .l2_bytes = 512 << 10,
                 .dot_group = 2, .dots_signed_bytes = true},
     .architecture = "aarch64",
     .header = "bundle_neon.h",
     .needs = FEATURES(PROCESSOR_ANY),
     .byte_dots = {"+dotprod", "bundle_neon_dotprod.h", FEATURES(PROCESSOR_DOTPROD)}},

    // V8 has 15 registers on x86-64, but does all of a step's loads before its products. So tiles
    // of more than eight sums spill, and take up to a fifth longer.
    {.machine = {"wasm", .lanes = 4, .registers = 12, .l1_bytes = 32 << 10, .l2_bytes = 256 << 10,
                 .dot_group = 2},
     .architecture = "wasm32",
     .header = "bundle_wasm.h",
     .needs = FEATURES(PROCESSOR_ANY)},

    {.machine = {"portable", .lanes = 1, .registers = 16, .l1_bytes = 32 << 10,
                 .l2_bytes = 256 << 10},
     .header = "bundle_portable.h",
     .needs = FEATURES(PROCESSOR_ANY)},

    {.machine = {"cortex-m", .lanes = 1, .registers = 14, .l1_bytes = 32 << 10,
                 .l2_bytes = 256 << 10, .dot_group = 2, .has_slow_floats = true,
                 .is_single_issue = true, .haste = 2},
     .header = "bundle_cortex_m.h",
     .is_bare_metal = true,
     .needs = FEATURES(PROCESSOR_ANY)},
};

// A family is all the sets of an architecture.
static const struct {
    const char *name, *architecture;
} families[] = {{"x86", "x86_64"}, {"arm", "aarch64"}};

static InstructionSet *plain_set(const Row *row) {
    InstructionSet *set = NEW(InstructionSet);
    *set = (InstructionSet){row->machine.name,
                            row->architecture,
                            row->header,
                            row->needs,
                            .bfloat16_need = row->bfloat16_need,
                            .is_bare_metal = row->is_bare_metal,
                            .machine = row->machine};
    return set;
}

static InstructionSet *with_byte_dots(const Row *row) {
    InstructionSet *set = plain_set(row);
    set->name = format("%s%s", set->name, row->byte_dots.suffix);
    set->header = row->byte_dots.header;
    set->byte_dots_need = row->byte_dots.needs;
    set->machine.dot_group = 4;
    set->machine.has_saturating_dots = false;
    return set;
}

InstructionSets instruction_sets(void) {
    InstructionSets sets = {0};
    for (int i = 0; i < COUNT_OF(rows); i++) {
        if (rows[i].byte_dots.header)
            PUSH(sets, with_byte_dots(&rows[i]));
        PUSH(sets, plain_set(&rows[i]));
    }
    return sets;
}

Strings isa_names(void) {
    InstructionSets sets = instruction_sets();
    Strings names = {0};
    FOR_EACH (set, sets)
        PUSH(names, set->name);
    return names;
}

const InstructionSet *find_isa(const char *name) {
    InstructionSets sets = instruction_sets();
    FOR_EACH (set, sets)
        if (same_text(set->name, name))
            return set;
    fail_as(FAILURE_USAGE, "unknown instruction set '%s'; choose one of: %s", name,
            join(isa_choices(), ", "));
}

Strings isa_choices(void) {
    Strings names = isa_names();
    for (int i = 0; i < COUNT_OF(families); i++)
        PUSH(names, families[i].name);
    return names;
}

static const char *family_of(const InstructionSet *set) {
    for (int i = 0; set->architecture && i < COUNT_OF(families); i++)
        if (same_text(set->architecture, families[i].architecture))
            return families[i].name;
    return set->name;
}

InstructionSets find_isas(const char *list) {
    Strings names = split(list, ",");
    if (!names.count || !same_text(join(names, ","), list))
        fail_as(FAILURE_USAGE, "--isa needs names with one comma between each two, not '%s'", list);
    FOR_EACH (name, names)
        if (!holds_text(isa_choices(), name))
            find_isa(name);
    InstructionSets all = instruction_sets();
    InstructionSets sets = {0};
    FOR_EACH (set, all) {
        if (!holds_text(names, set->name) && !holds_text(names, family_of(set)))
            continue;
        if (sets.count && !same_text(family_of(set), family_of(LAST(sets))))
            fail_as(FAILURE_USAGE,
                    "--isa %s: one bundle cannot hold both %s and %s; a list takes sets of one "
                    "family, x86 or arm",
                    list, LAST(sets)->name, set->name);
        PUSH(sets, set);
    }
    if (sets.count < names.count)
        fail_as(FAILURE_USAGE, "--isa %s names a set twice", list);
    return sets;
}

bool is_foreign(const InstructionSet *set) {
    return set->architecture && !same_text(set->architecture, HOST_ARCHITECTURE);
}

const InstructionSet *native_isa(void) {
    InstructionSets sets = instruction_sets();
    FOR_EACH (set, sets)
        if (!is_foreign(set) && !missing_feature(set->needs.bits | set->byte_dots_need.bits))
            return set;
    fail_as(FAILURE_BUG, "no instruction set suits this processor");
}
