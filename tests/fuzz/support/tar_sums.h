#pragma once

#include "base/buf.h"

/* Copies a tar stream, and mends the sums of its headers. No mutation would get past them. */
void tar_mend_sums(struct bytes in, struct buf *out);
