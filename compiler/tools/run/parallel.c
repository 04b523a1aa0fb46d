#define _GNU_SOURCE
#include "compiler/tools/run/parallel.h"

#include "compiler/support/terminal.h"

#include <sched.h>
#include <unistd.h>

static int usable_processors(void) {
    enum { MOST = 16 }; // a C compiler may take some hundred megabytes
#ifdef __linux__
    cpu_set_t set;
    if (!sched_getaffinity(0, sizeof set, &set))
        return MIN(CPU_COUNT(&set), MOST);
#endif
    return (int)MIN(MAX(sysconf(_SC_NPROCESSORS_ONLN), 1), MOST);
}

void run_in_parallel(Processes processes) {
    int *ids = NEW_ARRAY(int, processes.count);
    int most = usable_processors();
    int started = 0;
    int running = 0;
    bool has_failed = false;
    while (running || (started < processes.count && !has_failed)) {
        if (running < most && started < processes.count && !has_failed) {
            const Process *next = &processes.at[started];
            show_progress("%s (%d of %d)", next->doing, started + 1, processes.count);
            ids[started++] = start_process(next->command, next->log_path);
            running++;
            continue;
        }
        int id = ANY_PROCESS;
        int status = wait_for_process(&id);
        for (int i = 0; i < started; i++) {
            if (ids[i] != id || processes.at[i].has_run)
                continue;
            processes.at[i].has_run = true;
            processes.at[i].status = status;
            has_failed = has_failed || status;
            running--;
        }
    }
    clear_progress();
}
