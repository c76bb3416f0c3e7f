/*
 * Writes new qcow2 files. No header names a backing file; chains come from the database. A file
 * that a VMM has had is hostile, and only the jailed disk tool reads one.
 */
#pragma once

#include "base/bytes.h"

#define QCOW2_SIZE_MAX (16 * 1024 * GIB)

/* Writes a disk of `size` bytes to the empty `fd`, with the content of `raw_fd` unless it is -1. */
int qcow2_write(int fd, int64_t size, int raw_fd);

/* The most that a well-formed file for such a disk can grow to. */
int64_t qcow2_file_size_max(int64_t size);

/* Takes clusters in the disk's order, and leaves no gap in the file. Calls fail with errno. */
struct qcow2_writer {
    int fd;
    int64_t size;
    int64_t clusters;    /* that the file has so far */
    int64_t count_block; /* the first one's cluster; the L1 table follows it */
    int64_t table;       /* which L2 table is being filled, or -1 */
    uint64_t *l1, *l2;   /* as they are in the file */
};

void qcow2_writer_free(struct qcow2_writer *writer);
#define auto_qcow2_writer CLEANUP(qcow2_writer_free) struct qcow2_writer

int qcow2_begin(struct qcow2_writer *writer, int fd, int64_t size);

/* Returns where in the file the caller is to put the cluster's bytes. */
off_t qcow2_add(struct qcow2_writer *writer, int64_t index);

/* The cluster reads as zeros, whatever lies below. */
int qcow2_add_zeros(struct qcow2_writer *writer, int64_t index);

int qcow2_finish(struct qcow2_writer *writer);
