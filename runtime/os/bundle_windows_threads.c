// bundle_os_threads.h for Windows.
#include "runtime/os/bundle_os_threads.h"
#include "runtime/os/bundle_windows.h"

#ifdef _WIN32

#include <process.h>

_Static_assert(sizeof(SRWLOCK) == sizeof(bundle_os_mutex) &&
                   sizeof(CONDITION_VARIABLE) == sizeof(bundle_os_condition),
               "each is one pointer");

static unsigned __stdcall enter_windows_thread(void *argument) {
    const bundle_os_thread *thread = argument;
    thread->function(thread->argument);
    return 0;
}

bool bundle_os_start_thread(bundle_os_thread *thread) {
    thread->handle = (HANDLE)_beginthreadex(NULL, THREAD_STACK_BYTES, enter_windows_thread, thread,
                                            STACK_SIZE_PARAM_IS_A_RESERVATION, NULL);
    return thread->handle;
}

void bundle_os_join_thread(bundle_os_thread *thread) {
    WaitForSingleObject(thread->handle, INFINITE);
    CloseHandle(thread->handle);
}

void bundle_os_yield(void) {
    SwitchToThread();
}

// The mask covers one group of up to 64 processors. It is empty if the process spans several.
int64_t bundle_os_processors(void) {
    DWORD_PTR allowed = 0;
    DWORD_PTR present;
    GetProcessAffinityMask(GetCurrentProcess(), &allowed, &present);
    int64_t count = 0;
    for (; allowed; allowed >>= 1)
        count += allowed & 1;
    return count ? count : GetActiveProcessorCount(ALL_PROCESSOR_GROUPS);
}

int bundle_os_process(void) {
    return 0;
}

void bundle_os_create_monitor(bundle_os_monitor *monitor) {
    InitializeSRWLock((SRWLOCK *)&monitor->mutex);
    for (int i = 0; i < MONITORED_EVENTS; i++)
        InitializeConditionVariable((CONDITION_VARIABLE *)&monitor->conditions[i]);
}

void bundle_os_destroy_monitor(bundle_os_monitor *monitor) {
    (void)monitor;
}

void bundle_os_lock(bundle_os_monitor *monitor) {
    AcquireSRWLockExclusive((SRWLOCK *)&monitor->mutex);
}

void bundle_os_unlock(bundle_os_monitor *monitor) {
    ReleaseSRWLockExclusive((SRWLOCK *)&monitor->mutex);
}

void bundle_os_wait(bundle_os_monitor *monitor, bundle_os_event event) {
    SleepConditionVariableSRW((CONDITION_VARIABLE *)&monitor->conditions[event],
                              (SRWLOCK *)&monitor->mutex, INFINITE, 0);
}

void bundle_os_wake_all(bundle_os_monitor *monitor, bundle_os_event event) {
    WakeAllConditionVariable((CONDITION_VARIABLE *)&monitor->conditions[event]);
}

#endif
