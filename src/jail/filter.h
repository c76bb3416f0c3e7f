/* The system calls that a jailed VMM may make. All others fail with ENOSYS. */
#pragma once

#include "base/buf.h"
#include "base/error.h"

/* Compiles the filter to classic BPF. */
int filter_compile(bool kvm, struct buf *program, struct error *err);
