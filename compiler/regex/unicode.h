// Sets of Unicode characters, and their cases.
#pragma once

#include "compiler/support/list.h"

enum { LAST_ASCII = 0x7f, LAST_CHARACTER = 0x10ffff };
enum { CASED_CHARACTERS = 0x20000 }; // no later one has a case

typedef struct {
    int32_t first, last;
} CharRange;

// The ranges may overlap, and be in any order.
typedef LIST(CharRange) CharSet;

CharSet merged_ranges(CharSet set); // in order, and apart
CharSet complement_of(CharSet set);
CharSet with_all_cases(CharSet set);

// A general category, such as L or Nd. It is empty if there is none of that name.
CharSet general_category(const char *name);

// Unicode's simple mappings, of one character to one.
int32_t to_lower_case(int32_t character);
int32_t to_upper_case(int32_t character);
