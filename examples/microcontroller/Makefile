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

BUILD_LIBRARY = $(MAKE) -C $(@D) library CC=$(TOOLS)gcc AR=$(TOOLS)ar CFLAGS="$(FLAGS)"
EMULATE = qemu-system-arm -machine $(BOARD) -display none -monitor none -serial none \
	-chardev stdio,id=out -semihosting-config enable=on,chardev=out -kernel

build/firmware.elf: main.c build/digits/libdigits.a
build/fine_tune.elf: fine_tune.c build/learner/liblearner.a
build/fine_tune.elf: RAM = 64K

build/firmware.elf build/fine_tune.elf: board.c board.h memory.ld
	$(TOOLS)gcc $(FLAGS) -std=c99 -ffreestanding -I$(dir $(filter %.a,$^)) -o $@ \
		$(filter %.c,$^) $(filter %.a,$^) -lm -nostartfiles --specs=nano.specs \
		-Wl,$(SIZES),--gc-sections,--print-memory-usage -T memory.ld

build/digits/libdigits.a: $(DIGITS)
	$(DNNC) $< --name digits --freestanding -o $(@D)
	$(BUILD_LIBRARY)

build/learner/liblearner.a: $(DIGITS)
	$(DNNC) $< --name learner --freestanding -o $(@D) \
		--loss cross-entropy --optimizer sgd --only 'dense.*'
	$(BUILD_LIBRARY)

run: build/firmware.elf
	$(EMULATE) $<

fine-tune: build/fine_tune.elf
	$(EMULATE) $<

size: build/firmware.elf
	$(TOOLS)size -A $<

clean:
	rm -rf build

.PHONY: run fine-tune size clean
