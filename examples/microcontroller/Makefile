DNNC ?= $(or $(wildcard ../../build/dnnc),dnnc)
DIGITS ?= ../../models/digits/model.onnx

# The chip, and a board of QEMU's that has one.
CPU = -mcpu=cortex-m4 -mfloat-abi=hard
FLASH = 64K
RAM = 16K
STACK = 2K
BOARD = mps2-an386

TOOLS = arm-none-eabi-
FLAGS = $(CPU) -mthumb -Os -Wall -Wextra -pedantic
SIZES = --defsym=flash_bytes=$(FLASH),--defsym=ram_bytes=$(RAM),--defsym=stack_bytes=$(STACK)

build/firmware.elf: main.c board.c board.h memory.ld build/digits/libdigits.a
	$(TOOLS)gcc $(FLAGS) -std=c99 -ffreestanding -Ibuild/digits -o $@ main.c board.c \
		build/digits/libdigits.a -lm -nostartfiles --specs=nano.specs \
		-Wl,$(SIZES),--gc-sections,--print-memory-usage -T memory.ld

build/digits/libdigits.a: $(DIGITS)
	$(DNNC) $< --name digits --freestanding -o $(@D)
	$(MAKE) -C $(@D) library CC=$(TOOLS)gcc AR=$(TOOLS)ar CFLAGS="$(FLAGS)"

run: build/firmware.elf
	qemu-system-arm -machine $(BOARD) -display none -monitor none -serial none \
		-chardev stdio,id=out -semihosting-config enable=on,chardev=out -kernel $<

size: build/firmware.elf
	$(TOOLS)size -A $<

clean:
	rm -rf build

.PHONY: run size clean
