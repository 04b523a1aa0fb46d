// Choices that an estimate makes, unless a measurement has made them.
#pragma once

#include "compiler/ir/graph.h"
#include "compiler/ir/machine.h"

enum { MOST_PARAMETERS = MAX_RANK, MOST_CANDIDATES = 24 };

typedef struct {
    int values[MOST_PARAMETERS];
    int count;
    double cycles;
} Candidate;

typedef LIST(Candidate) Candidates; // the best MOST_CANDIDATES in order, and then the rest

// One that takes infinitely long is left out.
void add_candidate(Candidates *candidates, const int *values, int count, double cycles);

bool same_values(const Candidate *a, const Candidate *b);
int find_candidate(Candidates candidates, const Candidate *wanted); // -1 if it is not there
const char *candidate_text(const Candidate *candidate);

// Tuning files outlive releases. If a question's values change their meaning, rename the question.
typedef struct Decision {
    const char *key; // the machine, the question and the node's shapes; alike nodes share it
    Candidates candidates;
    int chosen;
} Decision;

// Chooses the tuned values if they are among the candidates, and otherwise the first candidate.
const Decision *tuned_decision(const Node *node, const Machine *machine, const char *question,
                               Candidates candidates);
const int *chosen_values(const Decision *decision);

// What the tuning file has for the question, which may be any values at all; or NULL.
const Candidate *tuned_choice(const Node *node, const Machine *machine, const char *question);

// ---- What has been measured

typedef struct {
    const char *key;
    Candidate choice;                    // without values, the estimate decides
    const char *device;                  // on which it was last tuned; or NULL
    Candidates tried;                    // there
    bool has_new_choice, has_new_trials; // since the file was read
} TuningEntry;

// Plain data, which any session may read.
typedef struct Tuning {
    const char *path;
    LIST(TuningEntry *) entries;
    Table by_key;
    bool has_been_reported;
} Tuning;

TuningEntry *entry_for(Tuning *tuning, const char *key); // adds an empty one if need be

// Begins a compilation's decisions. `tuning` may be NULL.
void use_tuning(Tuning *tuning);

// Tells the user, once for each Tuning, of the choices for which the compilation had no use.
void report_unused_choices(void);

// A line for each of the compilation's distinct decisions, with its candidates.
const char *dump_decisions(void);
