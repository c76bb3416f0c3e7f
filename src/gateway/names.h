/* The addresses that the guest was lately given, each with the name that it had asked for. */
#pragma once

#include "base/buf.h"
#include "policy/name.h"

void names_note(const char *name, uint32_t address);

/* Gives the name an address of its own, which leads to it and to nothing else. */
uint32_t names_stand_in(const char *name);
bool names_is_stand_in(uint32_t address);

/* The name that last got this address, or "". */
void names_find(uint32_t address, char ret_name[HOST_NAME_SIZE]);
/* Adds the last few names that got it. */
void names_list(uint32_t address, struct strings *into);
bool names_gave(const char *name, uint32_t address);
