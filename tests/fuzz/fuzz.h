// What the fuzz targets share.
#pragma once

#include <signal.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/time.h>
#include <unistd.h>

// NOLINTBEGIN(readability-identifier-naming): libFuzzer chooses these names
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t most, unsigned seed);
size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t most);
// NOLINTEND(readability-identifier-naming)

#define EXPECT(condition) ((condition) ? (void)0 : report("expected " #condition))

static inline _Noreturn void report(const char *finding) {
    fprintf(stderr, "FINDING: %s\n", finding);
    abort();
}

static inline void report_hang(int signal_number) {
    (void)signal_number;
    static const char message[] = "FINDING: a hang\n";
    write(STDERR_FILENO, message, sizeof message - 1);
    abort();
}

// libFuzzer's own timeout is in wall time, and so mistakes a busy machine for a hang.
static inline void limit_processor_seconds(int seconds) {
    signal(SIGVTALRM, report_hang);
    setitimer(ITIMER_VIRTUAL, &(struct itimerval){.it_value.tv_sec = seconds}, NULL);
}

enum { HANG_SECONDS = 10 };
