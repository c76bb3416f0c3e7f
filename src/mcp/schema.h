/* One table both makes a tool's JSON Schema and checks its arguments, so the two cannot differ. */
#pragma once

#include "mcp/grant.h"

enum member_type {
    MEMBER_TEXT,   /* of 1 to `max` bytes, without NUL */
    MEMBER_DATA,   /* any text of up to `max` bytes */
    MEMBER_CHOICE, /* one of `choices` */
    MEMBER_INT,    /* from `min` to `max`, if that is not 0 */
    MEMBER_BOOL,
    MEMBER_ENV,
    MEMBER_LIST, /* of objects that have `members`; only in results */
};

enum member_need {
    OPTIONAL,
    REQUIRED,
    IF_SUDO_IS_ALLOWED,
};

/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): in the order that the tables read. */
struct member {
    const char *name; /* NULL ends a table */
    enum member_type type;
    enum member_need need;
    const char *description;
    int64_t min, max;
    const char *const *choices; /* up to a NULL */
    const struct member *members;
};

json_t *schema_describe(const struct member *members, const struct grant *grant);

/* Also removes members that are null, and turns whole numbers such as 5.0 into integers. */
int schema_check(const struct member *members, const struct grant *grant, json_t *arguments,
                 struct error *err);
