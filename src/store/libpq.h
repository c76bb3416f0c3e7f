/* PostgreSQL's client library. It is not linked, since each keeper and gateway would load it. */
#pragma once

#if __has_include(<postgresql/libpq-fe.h>)
#include <postgresql/libpq-fe.h>
#else
#include <libpq-fe.h>
#endif

#include "base/error.h"

/* clang-format off */
#define LIBPQ_FUNCTIONS(X) \
    X(clear) X(connectdbParams) X(conninfoFree) X(conninfoParse) X(consumeInput) \
    X(errorMessage) X(finish) X(flush) X(getResult) X(getvalue) X(isBusy) X(ntuples) \
    X(parameterStatus) X(resultErrorField) X(resultStatus) X(sendPrepare) X(sendQuery) \
    X(sendQueryPrepared) X(serverVersion) X(setNoticeProcessor) X(setnonblocking) X(socket) \
    X(status) X(transactionStatus)
/* clang-format on */

/* Once it is loaded, pq.clear is PQclear, and so on. */
extern struct libpq {
#define LIBPQ_MEMBER(name) __typeof__(PQ##name) *(name);
    LIBPQ_FUNCTIONS(LIBPQ_MEMBER)
} pq;

int libpq_load(struct error *err);
