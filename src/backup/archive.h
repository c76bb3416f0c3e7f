/* A snapshot as one file, with its image. disk/archive.h has the format. */
#pragma once

#include "core/core.h"

/* Takes the next bytes of an export. */
typedef int archive_sink(void *context, struct bytes data, struct error *err);

/* All is verified before the first bytes go out. After a later failure they are no whole file. */
int archive_export(struct core *core, const struct snapshot *snapshot, archive_sink *sink,
                   void *context, struct error *err);

/* Gives the next bytes of an import, which last until the next call. Returns 0 at the end. */
typedef int archive_source(void *context, struct bytes *ret, struct error *err);

/* Makes a snapshot that belongs to no sandbox. A failure leaves nothing. */
int archive_import(struct core *core, const struct project *project, archive_source *source,
                   void *context, struct snapshot *ret, struct error *err);
