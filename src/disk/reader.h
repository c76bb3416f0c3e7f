/*
 * Reads a hostile qcow2 file; only for jailed processes. It takes what engines write into layers,
 * with the leaks and stale reference counts of a crash, and fails with 400 at anything else.
 */
#pragma once

#include "base/error.h"
#include "disk/format.h"
#include "disk/sparse.h"

struct qcow2_reader {
    struct sparse_file file;
    int64_t file_bytes;
    int64_t size; /* of the disk */
    uint64_t l1_offset, count_table_offset;
    uint64_t *l1; /* offsets of L2 tables, or 0 */
};

/* Checks every table. No part of the file serves twice, so a small one cannot show a large disk. */
int qcow2_open(int fd, struct qcow2_reader *reader, struct error *err);
/* After a failure too. */
void qcow2_close(struct qcow2_reader *reader);

/* Of a table that is in `l1`. Each entry becomes an offset, ENTRY_ZEROS, or 0 for what is below. */
int qcow2_read_table(const struct qcow2_reader *reader, int64_t table, uint64_t ret[L2_ENTRIES],
                     struct error *err);

int qcow2_read(const struct qcow2_reader *reader, void *into, int64_t len, uint64_t offset,
               struct error *err);
