/* Takes all rows of one machine's store to a cluster's. */
#pragma once

#include "store/db.h"

/*
 * From SQLite into a transaction of a store of the same version, and checks each table's count.
 * Fails with 409 if that store has any row.
 */
int store_transfer(struct db *from, struct db *to, int64_t *ret_rows, struct error *err);
