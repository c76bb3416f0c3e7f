#pragma once

#include "cli/verbs.h"

/* What the shells' scripts call, with the words so far. The last is the one to complete. */
#define COMPLETE_VERB "__complete"

/* Prints a line for each candidate: the word, a tab and a description. */
int completion_main(char **words);
