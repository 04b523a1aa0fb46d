// Runs a command, then prints its milliseconds from start to exit and its peak resident bytes.
// A process's peak starts at its parent's size, so the parent must be as small as this one.
#define _DEFAULT_SOURCE
#include <stdio.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static double now_ms(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return 1e3 * (double)now.tv_sec + 1e-6 * (double)now.tv_nsec;
}

int main(int count, char **arguments) {
    if (count < 2)
        return 2;
    const double start = now_ms();
    const pid_t child = fork();
    if (child == 0) {
        execv(arguments[1], arguments + 1);
        perror(arguments[1]);
        _exit(1);
    }
    int status = 0;
    struct rusage usage;
    if (child < 0 || wait4(child, &status, 0, &usage) < 0 || status)
        return 1;
    printf("%f %ld\n", now_ms() - start, 1024 * usage.ru_maxrss);
    return 0;
}
