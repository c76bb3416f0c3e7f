/* One connection to PostgreSQL. Every wait has a deadline, and a link that fails closes itself. */
#pragma once

#include "store/db.h"
#include "store/libpq.h"
#include "store/statements.h"

struct pg_link {
    PGconn *conn; /* NULL while it is closed */
    struct statements statements;
    unsigned prepared_count;
};

/* No message ever has the URL's password. */
int pg_check_url(const char *url, struct error *err);

int pg_link_open(struct pg_link *link, const char *url, struct error *err);
void pg_link_close(struct pg_link *link);
/* For a link that was idle: closes it if the server has hung up meanwhile. */
void pg_link_check(struct pg_link *link);
bool pg_link_in_transaction(const struct pg_link *link);

/* The result is the caller's to clear. */
PGresult *pg_link_query(struct pg_link *link, const char *sql, struct db_values args,
                        struct error *err);
/* Several statements without values, in one round trip. */
int pg_link_run(struct pg_link *link, const char *sql, struct error *err);
/* The same for a migration, which may take long, within a transaction. */
int pg_link_migrate(struct pg_link *link, const char *sql, struct error *err);
