/* Copies of the store, for a backup: taking one, and checking one that comes from elsewhere. */
#pragma once

#include "base/error.h"

/* The store as it was when this was opened. No writer waits for it. */
struct store_view;

struct store_view *store_view_open(const char *path, struct error *err);
void store_view_close(struct store_view **view);
#define auto_store_view CLEANUP(store_view_close) struct store_view *

int store_view_save(struct store_view *view, const char *path, struct error *err);

/*
 * Before store_open, which runs what a file's schema says. Fails with 400 unless it is a sound
 * store of this release or an earlier one, whose schema has nothing that acts by itself.
 */
int store_vet(const char *path, struct error *err);
