#include "unit.h"

#include <string.h>

SUITE(text);

Test(text, identifiers_keep_only_letters_digits_and_single_underscores) {
    cr_expect_str_eq(as_identifier("/layer.1/Conv::out"), "layer_1_Conv_out");
    cr_expect_str_eq(as_identifier("__x__y__"), "x_y");
    cr_expect_str_eq(as_identifier("3d"), "n3d");
    cr_expect_str_eq(as_identifier("\xc3\xa9;"), "unnamed");
    cr_expect_lt(strlen(as_identifier(format("%0999d", 1))), 64);
}

Test(text, no_text_can_leave_a_comment) {
    static const char alphabet[] = "*/\\?\n\r\xff a";
    for (int trial = 0; trial < 5000; trial++) {
        char text[8] = "";
        for (int i = 0; i < COUNT_OF(text) - 1; i++)
            text[i] = alphabet[random_between(0, COUNT_OF(alphabet) - 2)];
        const char *comment = as_comment(text);
        CHECK(!strstr(comment, "*/") && !strstr(comment, "/*") && !strstr(comment, "??") &&
                  !strpbrk(comment, "\\\n\r\xff"),
              "%s became %s", quoted(text), quoted(comment));
    }
}

Test(text, string_literals_escape_quotes_trigraphs_and_raw_bytes) {
    cr_expect_str_eq(quoted("a\"b\\?\n"), "\"a\\042b\\134\\077\\012\"");
    cr_expect_str_eq(as_c_string((char[]){0, '7', -1}, 3), "\"\\0007\\377\"");
    cr_expect_str_eq(quoted(""), "\"\"");
}

Test(text, terminals_get_no_control_characters_but_newlines) {
    cr_expect_str_eq(as_terminal_text("\033[2J\r\177a\n"), "?[2J??a\n");
}

Test(text, grows_and_replaces) {
    Text text = {0};
    for (int i = 0; i < 1000; i++)
        text_printf(&text, "%03d,", i);
    cr_expect_eq(strlen(text_string(&text)), 4000);
    cr_expect(starts_with(text.bytes, "000,001,") && ends_with(text.bytes, "998,999,"));
    cr_expect_str_eq(replace_all("aaa", "a", "aa"), "aaaaaa");
    cr_expect_str_eq(format_bytes(12345678), "12.3 MB");
}

SUITE(containers);

Test(containers, tables_keep_their_entries_as_they_grow) {
    enum { COUNT = 5000 };
    int *keys = NEW_ARRAY(int, COUNT + 1);
    Table by_address = {0};
    Table by_name = {0};
    for (int i = 0; i < COUNT; i++) {
        table_set(&by_address, keys + i, keys + COUNT - i);
        table_set_named(&by_name, format("key %d", i), keys + i);
    }
    for (int i = 0; i < COUNT; i++)
        CHECK(table_get(&by_address, keys + i) == keys + COUNT - i &&
                  table_get_named(&by_name, format("key %d", i)) == keys + i,
              "entry %d is lost", i);
    cr_expect_null(table_get(&by_address, keys + COUNT));
    cr_expect_null(table_get_named(&by_name, "key"));
}

Test(containers, tables_serve_as_sets_and_counters) {
    Table set = {0};
    Table counts = {0};
    cr_expect(table_add(&set, &set));
    cr_expect_not(table_add(&set, &set));
    table_increment(&counts, &set);
    table_increment(&counts, &set);
    cr_expect_eq(table_count(&counts, &set), 2);
    cr_expect_eq(table_count(&counts, &counts), 0);
}

Test(containers, for_each_obeys_break_and_continue) {
    Integers numbers = {0};
    PUSH(numbers, 0);
    while (numbers.count < 100)
        PUSH(numbers, LAST(numbers) + 1);
    int64_t sum = 0;
    FOR_EACH (number, numbers) {
        if (number % 2)
            continue;
        if (number > 6)
            break;
        sum += number;
    }
    cr_expect_eq(sum, 2 + 4 + 6);
}

SUITE(failures);

static void refuse(void *what) {
    unsupported("no %s", (const char *)what);
}

static void refuse_in_node(void *what) {
    with_context("node 'n'", refuse, what);
}

static void recover_then_fail(void *what) {
    fail("after %s", format("%s", attempt(refuse, what)->message));
}

static void square(void *number) {
    *(int64_t *)number = checked_mul(*(int64_t *)number, *(int64_t *)number);
}

Test(failures, carry_their_kind_and_context) {
    const Failure *failure = attempt(refuse_in_node, "strings");
    cr_assert_not_null(failure);
    cr_expect_eq(failure->kind, FAILURE_UNSUPPORTED);
    cr_expect_str_eq(failure->message, "node 'n': no strings");
}

Test(failures, land_in_the_nearest_attempt) {
    const Failure *failure = attempt(recover_then_fail, "maps");
    cr_assert_not_null(failure);
    cr_expect_eq(failure->kind, FAILURE_INVALID);
    cr_expect_str_eq(failure->message, "after no maps");
}

Test(failures, size_arithmetic_fails_rather_than_wraps) {
    int64_t size = 1 << 20;
    cr_expect_null(attempt(square, &size));
    cr_expect_eq(size, (int64_t)1 << 40);
    cr_expect_not_null(attempt(square, &size));
}
