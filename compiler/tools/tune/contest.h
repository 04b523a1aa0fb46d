// Compares builds. A machine's speed drifts, so they take turns, and only a round's ratios count.
#pragma once

#include "compiler/tools/tune/build.h"

enum { MOST_ROUNDS = 7 };

// How sure a gain must be.
typedef struct {
    int rounds, most_lost;
    double largest_ratio; // of the challenger's time to the holder's, in the median round
} Standard;

typedef struct {
    double ratios[MOST_ROUNDS];
    int count;
} Score;

double median_ratio(const Score *score);
bool wins(const Score *score, Standard standard);

// Changes whose effects cannot be told apart, and the steps of each build that they touch.
typedef struct {
    Changes changes;
    Integers held_steps, challenging_steps;
    bool alters_code;
    Score score;
} Duel;

typedef LIST(Duel) Duels;

bool asks_about(const Step *step, const char *key);

// The challenger is the holder with these changes.
Duels arrange_duels(const Build *holder, const Build *challenger, Changes changes);

typedef struct {
    Build *holder, *challenger;
    Duels duels;
    Score whole; // the challenger against the holder

    Build *bystander; // a third build that takes its turns too; or NULL
    Score against_bystander;
} Contest;

// Runs the standard's rounds, or fewer once no duel can meet it any more.
JobResult hold_contest(Laboratory *lab, Contest *contest, Standard standard);
