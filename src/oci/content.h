/* A tar entry's content on its way to the spool, plain or in any of GNU's four sparse formats. */
#pragma once

#include "oci/meter.h"
#include "oci/spool.h"
#include "wire/tar.h"

/* Gives a sparse file its real name and type. The reader must have `extras`. */
int content_identify(const struct tar_reader *reader, struct tar_entry *entry, struct error *err);

/* Holes are charged to the meter, as they cost time to pack. */
int content_spool(struct tar_reader *reader, struct spool *spool, struct meter *meter,
                  struct span *ret, struct error *err);
