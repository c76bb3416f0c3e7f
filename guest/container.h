/* What the agent does differently where it shares the host's kernel. See wire/layout.h. */
#pragma once

#include "base/error.h"

extern bool in_container;

/* Sets `in_container` from the arguments. */
void container_detect(char **argv);

/* Puts programs in the shim that say why they cannot work here. Returns -1 with errno. */
int container_add_refusals(void);

/* A sandbox may have more vCPUs than the host has cores. Then this is not -1, and is to be polled.
 */
int container_cpu_questions_fd(void);
void container_answer_cpu_question(void);
