/* A bounded number of threads for work that waits. A thread ends when it finds no more to do. */
#pragma once

#include <stdbool.h>

struct job {
    struct job *next;
    void (*run)(struct job *job); /* and frees it */
};

/* Returns false if too many wait already. */
bool workers_add(struct job *job);
