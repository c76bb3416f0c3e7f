/* Pseudo-terminals for commands. */
#pragma once

#include <sys/types.h>

#define TERMINAL_PATH_SIZE 32

/* Returns the non-blocking master of a terminal that belongs to `owner`, or -1 with errno. */
int terminal_open(uid_t owner, char ret_path[TERMINAL_PATH_SIZE]);

/* The size is the columns in the upper 16 bits, and the rows in the lower. */
void terminal_resize(int master, unsigned size);
