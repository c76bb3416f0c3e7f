/* Writes the tree as one tar stream, for tar2sqfs. The files' content is used up. */
#pragma once

#include "oci/meter.h"
#include "oci/tree.h"

int pack_tree(const struct tree *tree, int fd, struct meter *meter, struct error *err);
