/* The link fails if the firmware does not fit. The Makefile gives the three sizes. */
MEMORY {
    FLASH (rx) : ORIGIN = 0x00000000, LENGTH = flash_bytes
    RAM (rw)   : ORIGIN = 0x20000000, LENGTH = ram_bytes
}

ENTRY(board_reset)

SECTIONS {
    .text : { KEEP(*(.vectors)) *(.text*) } > FLASH
    .weights : { *(.rodata.*_weights) } > FLASH
    .rodata : { *(.rodata*) } > FLASH
    .ARM.exidx : { *(.ARM.exidx*) } > FLASH

    /* The stack comes first, so that an overflow leaves RAM instead of spoiling a result. */
    .stack (NOLOAD) : { . += stack_bytes; stack_top = .; } > RAM
    .data : ALIGN(4) { data_start = .; *(.data*) . = ALIGN(4); data_end = .; } > RAM AT > FLASH
    .bss : ALIGN(4) { bss_start = .; *(.bss* COMMON) . = ALIGN(4); bss_end = .; } > RAM

    data_in_flash = LOADADDR(.data);
}
