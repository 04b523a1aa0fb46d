// A binary tree of periods. Each keeps sorted stretches, and those that touch are joined.
#include "compiler/plan/occupancy.h"

#include <stdlib.h>
#include <string.h>

typedef struct Period {
    int first, last;
    Stretches throughout; // taken for all of this period, but not for all of its parent
    Stretches sometimes;  // those, and all that its descendants hold
    struct Period *halves;
} Period;

struct Occupancy {
    Period whole;
    Stretches answer;
};

Occupancy *new_occupancy(int last_step) {
    Occupancy *occupancy = NEW(Occupancy);
    occupancy->whole.last = last_step;
    return occupancy;
}

static void join_in(Stretches *sorted, Stretch added) {
    int from = 0;
    for (int bound = sorted->count; from < bound;) {
        int middle = from + (bound - from) / 2;
        if (sorted->at[middle].stop < added.start)
            from = middle + 1;
        else
            bound = middle;
    }
    int to = from;
    for (; to < sorted->count && sorted->at[to].start <= added.stop; to++)
        added =
            (Stretch){MIN(added.start, sorted->at[to].start), MAX(added.stop, sorted->at[to].stop)};
    int later = sorted->count - to;
    if (to == from)
        PUSH(*sorted, added);
    memmove(sorted->at + from + 1, sorted->at + to, (size_t)later * sizeof(Stretch));
    sorted->at[from] = added;
    sorted->count = from + 1 + later;
}

static void occupy_period(Period *period, int first, int last, Stretch stretch) {
    if (last < period->first || period->last < first)
        return;
    join_in(&period->sometimes, stretch);
    if (first <= period->first && period->last <= last) {
        join_in(&period->throughout, stretch);
        return;
    }
    if (!period->halves) {
        int middle = period->first + (period->last - period->first) / 2;
        period->halves = NEW_ARRAY(Period, 2);
        period->halves[0] = (Period){period->first, middle};
        period->halves[1] = (Period){middle + 1, period->last};
    }
    for (int half = 0; half < 2; half++)
        occupy_period(&period->halves[half], first, last, stretch);
}

void occupy(Occupancy *occupancy, int first, int last, Stretch stretch) {
    if (stretch.start < stretch.stop)
        occupy_period(&occupancy->whole, first, last, stretch);
}

static void gather(const Period *period, int first, int last, Stretches *found) {
    if (last < period->first || period->last < first)
        return;
    bool is_covered = first <= period->first && period->last <= last;
    FOR_EACH (stretch, is_covered ? period->sometimes : period->throughout)
        PUSH(*found, stretch);
    for (int half = 0; half < 2 && !is_covered && period->halves; half++)
        gather(&period->halves[half], first, last, found);
}

static int compare_starts(const void *left, const void *right) {
    const Stretch *a = left;
    const Stretch *b = right;
    return (a->start > b->start) - (a->start < b->start);
}

Stretches occupied(Occupancy *occupancy, int first, int last) {
    Stretches *answer = &occupancy->answer;
    answer->count = 0;
    gather(&occupancy->whole, first, last, answer);
    if (answer->count)
        qsort(answer->at, (size_t)answer->count, sizeof(Stretch), compare_starts);
    return *answer;
}
