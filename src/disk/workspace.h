/* A workspace is ext4 on a chain of qcow2 layers. Only the top layer is ever written. */
#pragma once

#include "base/error.h"
#include "base/file.h"

/* A workspace records these, since its upper layer must always be mounted as it was written. */
#define WORKSPACE_OVERLAY_OPTIONS "redirect_dir=on,index=off,metacopy=off,xino=on"

/* Part of a template's key. Change it with what workspace_format writes. */
#define WORKSPACE_FORMAT "ext4-1"

/* Formats an empty workspace as a new layer. Returns its descriptor. */
int workspace_format(const char *path, int64_t size, struct error *err);

/* The same for a drive, which is plain ext4 with nothing in it. */
int drive_format(const char *path, int64_t size, struct error *err);

/*
 * Creates a top layer: a copy of `blank`, or if that is NULL one that shows the layers below it.
 * The descriptor is locked. Every copy and mapping of it shares that lock.
 */
int layer_create(const char *path, const char *blank, int64_t size, struct error *err);

/* The same as one over others, for a layer that no crash will need. */
int layer_create_unsynced(const char *path, int64_t size, struct error *err);

int layer_await_readers_only(const char *path, int64_t patience_ms, struct error *err);

/* Waits until no process can write the layer, then makes it durable and read-only. */
int layer_seal(const char *path, int64_t *ret_bytes, struct error *err);
