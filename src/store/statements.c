#include "store/statements.h"

#include <search.h>
#include <string.h>

#include "base/scope.h"

struct statement {
    const char *text;
    void *prepared;
    void (*drop)(void *prepared);
    char copy[];
};

static int compare(const void *a, const void *b)
{
    return strcmp(((const struct statement *)a)->text, ((const struct statement *)b)->text);
}

void *statements_find(const struct statements *statements, const char *text)
{
    struct statement **found = tfind(&(struct statement){text}, &statements->tree, compare);
    return found ? (*found)->prepared : NULL;
}

void statements_add(struct statements *statements, const char *text, void *prepared,
                    void (*drop)(void *prepared))
{
    size_t size = strlen(text) + 1;
    struct statement *statement = must(malloc(sizeof *statement + size));
    *statement = (struct statement){statement->copy, prepared, drop};
    memcpy(statement->copy, text, size);
    must(tsearch(statement, &statements->tree, compare));
}

static void statement_free(void *pointer)
{
    struct statement *statement = pointer;
    statement->drop(statement->prepared);
    free(statement);
}

void statements_clear(struct statements *statements)
{
    tdestroy(TAKE(statements->tree), statement_free);
}
