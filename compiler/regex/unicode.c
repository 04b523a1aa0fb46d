#include "compiler/regex/unicode.h"

#include "compiler/support/table.h"
#include "compiler/support/text.h"

#include <stdlib.h>
#include <utf8proc.h>

static int compare_ranges(const void *a, const void *b) {
    return ((const CharRange *)a)->first - ((const CharRange *)b)->first;
}

static void extend(CharSet *ordered, CharRange range) {
    if (ordered->count && range.first <= LAST(*ordered).last + 1)
        LAST(*ordered).last = MAX(LAST(*ordered).last, range.last);
    else
        PUSH(*ordered, range);
}

CharSet merged_ranges(CharSet set) {
    if (set.count)
        qsort(set.at, (size_t)set.count, sizeof *set.at, compare_ranges);
    CharSet merged = {0};
    FOR_EACH (range, set)
        extend(&merged, range);
    return merged;
}

CharSet complement_of(CharSet set) {
    set = merged_ranges(set);
    CharSet rest = {0};
    int32_t next = 0;
    FOR_EACH (range, set) {
        if (next < range.first)
            PUSH(rest, (CharRange){next, range.first - 1});
        next = range.last + 1;
    }
    if (next <= LAST_CHARACTER)
        PUSH(rest, (CharRange){next, LAST_CHARACTER});
    return rest;
}

int32_t to_lower_case(int32_t character) {
    return utf8proc_tolower(character);
}

// utf8proc gives the sharp s a capital, which Unicode's table does not.
int32_t to_upper_case(int32_t character) {
    enum { SHARP_S = 0xdf };
    return character == SHARP_S ? character : utf8proc_toupper(character);
}

typedef struct {
    int32_t character, folded;
} Folding;

typedef LIST(Folding) Foldings;

// The characters that stand for another where case is ignored. The Turkish i's stand for none.
static Foldings all_foldings(void) {
    enum { DOTTED_I = 0x130, DOTLESS_I = 0x131 };
    static const char key;
    Foldings *foldings = session_singleton(&key, sizeof(Foldings));
    for (int32_t it = foldings->count ? CASED_CHARACTERS : 0; it < CASED_CHARACTERS; it++) {
        int32_t folded = to_lower_case(to_upper_case(it));
        if (folded != it && it != DOTTED_I && it != DOTLESS_I)
            PUSH(*foldings, (Folding){it, folded});
    }
    return *foldings;
}

static int compare_with_range(const void *character, const void *range) {
    int32_t it = *(const int32_t *)character;
    return (it > ((const CharRange *)range)->last) - (it < ((const CharRange *)range)->first);
}

// Adds the folded forms of the set's characters, and then all that fold to those.
CharSet with_all_cases(CharSet set) {
    Foldings foldings = all_foldings();
    for (int unfolds = 0; unfolds < 2 && set.count; unfolds++) {
        set = merged_ranges(set);
        size_t count = (size_t)set.count;
        FOR_EACH (it, foldings) {
            int32_t ends[] = {it.character, it.folded};
            if (bsearch(&ends[unfolds], set.at, count, sizeof *set.at, compare_with_range))
                PUSH(set, (CharRange){ends[!unfolds], ends[!unfolds]});
        }
    }
    return set;
}

CharSet general_category(const char *name) {
    static const char key;
    Table *known = session_singleton(&key, sizeof(Table));
    if (!table_get_named(known, name)) {
        CharSet *set = NEW(CharSet);
        for (int32_t it = 0; *name && it <= LAST_CHARACTER; it++)
            if (utf8proc_category(it) != UTF8PROC_CATEGORY_CN &&
                starts_with(utf8proc_category_string(it), name))
                extend(set, (CharRange){it, it});
        table_set_named(known, name, set);
    }
    return merged_ranges(*(CharSet *)table_get_named(known, name));
}
