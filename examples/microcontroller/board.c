// Start-up and output for any Cortex-M. Output and exit go through semihosting, so they need a
// debugger or an emulator. A vendor's start-up code and a UART would take the place of this file.
#include "board.h"

#include <stdint.h>

// From memory.ld.
extern uint32_t data_in_flash[], data_start[], data_end[], bss_start[], bss_end[], stack_top[];

int main(void);
void board_reset(void);

enum { SEMIHOSTING_PRINT = 0x04, SEMIHOSTING_EXIT = 0x18 };
enum { EXIT_NORMALLY = 0x20026, EXIT_WITH_ERROR = 0x20023 };

static void ask_debugger(uint32_t operation, uintptr_t argument) {
    register uint32_t r0 __asm__("r0") = operation;
    register uintptr_t r1 __asm__("r1") = argument;
    __asm__ volatile("bkpt 0xab" : "+r"(r0) : "r"(r1) : "memory");
}

void board_print(const char *text) {
    ask_debugger(SEMIHOSTING_PRINT, (uintptr_t)text);
}

void board_print_number(unsigned number) {
    char text[11] = "";
    char *first = text + sizeof text - 1;
    do
        *--first = (char)('0' + number % 10);
    while (number /= 10);
    board_print(first);
}

static void stop(uint32_t reason) {
    for (;;)
        ask_debugger(SEMIHOSTING_EXIT, reason);
}

static void on_fault(void) {
    board_print("The processor faulted.\n");
    stop(EXIT_WITH_ERROR);
}

void board_reset(void) {
#ifdef __ARM_FP
    *(volatile uint32_t *)0xE000ED88 |= 0xFU << 20; // CPACR: the FPU is off after a reset
    __asm__ volatile("dsb\nisb" ::: "memory");
#endif
    const uint32_t *from = data_in_flash;
    for (uint32_t *to = data_start; to < data_end; to++)
        *to = *from++;
    for (uint32_t *to = bss_start; to < bss_end; to++)
        *to = 0;
    stop(main() ? EXIT_WITH_ERROR : EXIT_NORMALLY);
}

__attribute__((section(".vectors"), used)) static const struct {
    uint32_t *stack;
    void (*reset)(void), (*non_maskable)(void), (*hard_fault)(void);
} vectors = {stack_top, board_reset, on_fault, on_fault};
