// Lets the bench driver run on QEMU's mps2-an386, so that `dnnc verify` can check a freestanding
// bundle there. newlib does files and arguments by semihosting; this is what it lacks.
#define _DEFAULT_SOURCE
#include <malloc.h>
#include <stdint.h>
#include <stdlib.h>
#include <time.h>

void newlib_start(void) __asm__("_start");

static void reset(void) {
    *(volatile uint32_t *)0xE000ED88 |= 0xFU << 20; // turns the FPU on
    __asm__ volatile("dsb\nisb" ::: "memory");
    newlib_start();
}

static void fault(void) {
    _Exit(1);
}

__attribute__((section(".vectors"), used)) static const struct {
    uint32_t stack;
    void (*handlers[3])(void);
} vectors = {0x20400000, {reset, fault, fault}};

int posix_memalign(void **memory, size_t alignment, size_t bytes) {
    *memory = memalign(alignment, bytes);
    return !*memory;
}

// The board counts at 25 MHz. With `-icount shift=0`, a nanosecond is one instruction.
int clock_gettime(clockid_t clock, struct timespec *now) {
    const uint32_t ticks = *(volatile uint32_t *)0x40028018;
    *now = (struct timespec){ticks / 25000000, (long)(ticks % 25000000 * 40)};
    (void)clock;
    return 0;
}
