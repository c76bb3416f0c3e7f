/* The disk that a run of layers shows; only for jailed processes. A damaged layer fails with 400.
 */
#pragma once

#include "disk/reader.h"

struct stack {
    struct qcow2_reader *layers; /* bottom first */
    size_t count;
    int64_t size;
};

void stack_close(struct stack *stack);
#define auto_stack CLEANUP(stack_close) struct stack

/* Of at least one layer. */
int stack_open(const int *fds, size_t count, struct stack *stack, struct error *err);

/* `layer` has the cluster at `offset`. It is NULL for one that is marked as zeros or is a hole. */
typedef int cluster_visitor(void *context, int64_t index, struct qcow2_reader *layer, off_t offset,
                            struct error *err);

/* Visits, in the disk's order, each cluster that some layer decides. */
int stack_walk(struct stack *stack, cluster_visitor *visit, void *context, struct error *err);

/*
 * Writes one layer that can stand for the run to the empty `fd`. It takes no more room than they
 * do. Zeros need no mark in a layer that has nothing below it.
 */
int stack_merge(struct stack *stack, bool is_bottom, int fd, struct error *err);

/* About how much of the host's disk that layer would take. */
int64_t stack_measure(struct stack *stack, bool is_bottom, struct error *err);
