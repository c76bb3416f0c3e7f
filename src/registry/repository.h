/* Reads from one repository of a registry. What may pass is tried again, and all is verified. */
#pragma once

#include "oci/manifest.h"
#include "registry/transport.h"

struct repository {
    const struct transport *transport;
    const json_t *credentials;
    char name[512];
    struct url origin;
    struct buf authorization;
    int64_t pause_ms; /* that the last refusal asked for */
};

/* Needs `transport` and `credentials`. A registry on loopback may speak TLS or not. */
int repository_open(struct repository *repository, const char *host, const char *name,
                    struct error *err);
void repository_close(struct repository *repository);

/* `kind` is "manifests" or "blobs". The answer is left in `into`, and is not verified. */
int repository_read(struct repository *repository, const char *kind, const char *key,
                    struct buf *into, struct error *err);

/* Hears of each further part. A failure ends the download with that error. */
typedef int download_observer(void *context, int64_t more_bytes, struct error *err);

/* Into an empty file. One that breaks off goes on where it stopped. */
int repository_download(struct repository *repository, const struct oci_blob *blob, int fd,
                        download_observer *observe, void *context, struct error *err);
