// All that the firmware needs of its board. board.c also starts the processor and calls main.
#ifndef BOARD_H
#define BOARD_H

void board_print(const char *text);
void board_print_number(unsigned number);

#endif
