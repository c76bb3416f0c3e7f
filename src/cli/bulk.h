/* Large bodies, to and from the server. A held signal ends each wait. */
#pragma once

#include "client/client.h"

/* As http_read_more, however long it takes. */
int bulk_read_more(struct http_conn *conn, struct error *err);

/* Posts a file, or stdin for "-", and reads the head of a successful response. */
int bulk_upload(struct client *client, const char *route, const char *file, bool silent,
                struct error *err);
