#include "compiler/tools/tune/agenda.h"
#include "compiler/tools/tune/contest.h"
#include "unit.h"

SUITE(tuning);

// A step that asks about each of `keys`, whose candidates are [0], [1] and [2].
static void add_step(Build *build, int end, const char *fingerprint, const char *keys, double ms) {
    Step step = {.fingerprint = fingerprint, .end = end, .ms = ms};
    Strings names = split(keys, " ");
    FOR_EACH (key, names) {
        Decision decision = {key};
        for (int value = 0; value < 3; value++)
            add_candidate(&decision.candidates, &value, 1, value);
        PUSH(step.decisions, decision);
    }
    PUSH(build->steps, step);
}

static Changes changes_to(const char *keys) {
    Changes changes = {0};
    Strings names = split(keys, " ");
    FOR_EACH (key, names)
        PUSH(changes, (Change){key});
    return changes;
}

static const char *duels_text(Duels duels) {
    Text text = {0};
    FOR_EACH (duel, duels) {
        FOR_EACH (change, duel.changes)
            text_printf(&text, "%s", change.key);
        FOR_EACH (step, duel.held_steps)
            text_printf(&text, " %d", (int)step);
        text_printf(&text, duel.alters_code ? " against" : " like");
        FOR_EACH (step, duel.challenging_steps)
            text_printf(&text, " %d", (int)step);
        text_printf(&text, "; ");
    }
    return text_string(&text);
}

Test(tuning, duels_compare_the_same_work_however_it_is_fused) {
    Build holder = {0};
    add_step(&holder, 1, "a", "a", 1);
    add_step(&holder, 2, "b", "b", 1);
    add_step(&holder, 3, "c", "c", 1);
    add_step(&holder, 5, "d", "d", 1);
    add_step(&holder, 6, "e", "e", 1);
    add_step(&holder, 7, "a", "a", 1);
    add_step(&holder, 8, "untouched", "f", 1);
    Build challenger = {0};
    add_step(&challenger, 1, "other a", "", 1);
    add_step(&challenger, 3, "b with c", "", 1);
    add_step(&challenger, -1, "pack", "", 1);
    add_step(&challenger, 4, "half of d", "", 1);
    add_step(&challenger, 5, "the rest of d", "", 1);
    add_step(&challenger, 6, "e", "", 1);
    add_step(&challenger, 7, "other a", "", 1);
    add_step(&challenger, 8, "untouched", "", 1);
    cr_assert_str_eq(duels_text(arrange_duels(&holder, &challenger, changes_to("a b c d e"))),
                     "a 0 5 against 0 6; bc 1 2 against 1; d 3 against 2 3 4; e 4 like 5; ");
}

Test(tuning, builds_of_different_nodes_are_compared_whole) {
    Build holder = {0};
    add_step(&holder, 1, "a", "a", 1);
    add_step(&holder, 2, "b", "b", 1);
    Build challenger = {0};
    add_step(&challenger, 1, "extra", "", 1);
    add_step(&challenger, 3, "a with b", "", 1);
    cr_assert_str_eq(duels_text(arrange_duels(&holder, &challenger, changes_to("a b"))),
                     "ab 0 1 against 0 1; ");
}

Test(tuning, a_win_is_both_steady_and_large_enough) {
    Standard standard = {.rounds = 5, .most_lost = 1, .largest_ratio = 0.97};
    cr_assert(wins(&(Score){{0.9, 3, 0.95, 0.96, 0.99}, 5}, standard));
    cr_assert(!wins(&(Score){{0.5, 1.01, 0.5, 1, 0.5}, 5}, standard));
    cr_assert(!wins(&(Score){{0.1, 0.98, 0.98, 0.98, 0.1}, 5}, standard));
    cr_assert(!wins(&(Score){{0.5, 0.5}, 2}, standard));
}

Test(tuning, the_slowest_steps_come_first_and_none_changes_twice) {
    Build holder = {0};
    add_step(&holder, 1, "", "shared", 2);
    add_step(&holder, 2, "", "own shared", 10);
    add_step(&holder, 3, "", "negligible", 0.001);
    add_step(&holder, 4, "", "alone", 1);
    Agenda agenda = {0};
    Text text = {0};
    for (Changes changes; (changes = next_changes(&agenda, &holder, &(Tuning){0}, "")).count;) {
        FOR_EACH (change, changes) {
            text_printf(&text, " %s%d", change.key, change.choice.values[0]);
            mark_tried(&agenda, change);
        }
        text_printf(&text, ";");
    }
    cr_assert_str_eq(text_string(&text), " shared1 alone1; own1 alone2; shared2; own2;");
}
