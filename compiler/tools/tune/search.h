// The tuner's search. The holder is the fastest build so far. Trials challenge its kernels with
// other candidates; every few trials their gains are built together, and that build replaces the
// holder only if the whole model is faster. The file never holds any other choices than a holder's.
#pragma once

#include "compiler/tools/tune/build.h"

typedef struct {
    int builds, tried, failed; // the last two count candidates
    int choices;               // that apply to the model
    double time_ratio;         // to the untuned build; 0 if the earlier choices were not even timed
    bool is_complete;          // no candidate is left
} Findings;

// The laboratory has its untuned build. Saves `tuning` whenever it learns something.
Findings search_choices(Laboratory *lab, Tuning *tuning);
