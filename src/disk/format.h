/* The one form of qcow2 that Sandlot's layers have: version 3, 64 KiB clusters, 16-bit counts. */
#pragma once

#include "base/scope.h"

#define QCOW2_MAGIC "QFI\xfb"
#define QCOW2_VERSION 3
#define QCOW2_COUNT_ORDER 4
#define QCOW2_HEADER_SIZE 104

#define CLUSTER_BITS 16
#define CLUSTER (INT64_C(1) << CLUSTER_BITS)
#define L2_ENTRIES (CLUSTER / 8)
#define COUNTS_PER_BLOCK (CLUSTER / 2)
#define L1_ENTRIES(size) howmany(size, L2_ENTRIES *CLUSTER)

/* In a table entry: its cluster has one reference, and so may be written in place. */
#define ENTRY_COPIED (UINT64_C(1) << 63)
#define ENTRY_OFFSET UINT64_C(0x00ffffffffff0000)
#define ENTRY_ZEROS UINT64_C(1)
