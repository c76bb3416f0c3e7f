/* A zstd file that is sent as it is made. Until its first bytes, a failure is an ordinary error. */
#pragma once

#include "http/conn.h"

/* In an export, an import or a backup. */
#define ARCHIVE_PAUSE_MS 120000

struct download {
    struct http_conn *conn;
    bool has_begun;
};

/* An archive_sink, whose context is the download. */
int download_send(void *context, struct bytes data, struct error *err);

/* Takes the result of making it, and gives the handler's. `title` is for the log. */
int download_end(const struct download *download, const char *title, int result,
                 const struct error *err);
