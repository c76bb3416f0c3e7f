/* Brings a request into the one form that is both matched and sent on, or refuses it. */
#pragma once

#include "broker/exchange.h"

/*
 * Afterwards the target is a path (or "*"), the host is the SNI's, and no field is left that the
 * next hop would drop. HTTP/2's :authority comes in as one more Host field.
 */
int screen_request(struct exchange *exchange, struct error *err);
