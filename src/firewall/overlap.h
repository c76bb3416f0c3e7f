#pragma once

#include "policy/name.h"

/* Makes the pattern for the names that two normalised patterns both match, if there are any. */
bool overlap_find(const char *a, const char *b, char out[HOST_NAME_SIZE]);
