#include "policy/match.h"

#include <ctype.h>
#include <strings.h>

#include "base/text.h"
#include "policy/matcher.h"
#include "policy/shape.h"

struct pair {
    struct matcher key, value;
};

struct pairs {
    struct pair *items;
    size_t count;
};

struct match {
    const json_t *methods; /* NULL for any */
    struct matcher path;
    struct pairs query, headers;
};

/* What the readings of one part of a request came to, as a set. */
enum outcome {
    FAILED = -1,
    UNREAD,
    MET,
    MISSED,
    DISPUTED = MET | MISSED
};

static int parse_methods(const json_t *methods, const char *field, struct error *err)
{
    if (!methods)
        return 0;
    if (shape_array(methods, MATCH_ITEMS_MAX, field, err) < 0)
        return -1;
    if (json_array_size(methods) == 0)
        return fail_input(err, "%s is empty; leave it out to match every method", field);
    for (size_t i = 0; i < json_array_size(methods); i++) {
        const char *item = PATH("%s[%zu]", field, i);
        const char *method = shape_text(json_array_get(methods, i), 64, item, err);
        if (!method)
            return -1;
        if (!shape_is_token(method))
            return fail_input(err, "%s must be one method, such as GET", item);
        if (strpbrk(method, "abcdefghijklmnopqrstuvwxyz"))
            return fail_input(err, "%s must be in capitals, or no request would match it", item);
    }
    return 0;
}

static int parse_pairs(struct pairs *pairs, const json_t *list, enum matcher_subject key_subject,
                       const char *field, struct error *err)
{
    if (!list)
        return 0;
    if (shape_array(list, MATCH_ITEMS_MAX, field, err) < 0)
        return -1;
    pairs->count = json_array_size(list);
    pairs->items = must(calloc(pairs->count + 1, sizeof *pairs->items));
    for (size_t i = 0; i < pairs->count; i++) {
        const json_t *value = json_array_get(list, i);
        const char *item = PATH("%s[%zu]", field, i);
        if (shape_object(value, MEMBERS("key", "value"), item, err) < 0 ||
            matcher_parse(&pairs->items[i].key, shape_member(value, "key"), key_subject,
                          PATH("%s.key", item), err) < 0 ||
            matcher_parse(&pairs->items[i].value, shape_member(value, "value"), MATCHER_OF_TEXT,
                          PATH("%s.value", item), err) < 0)
            return -1;
    }
    return 0;
}

struct match *match_parse(const json_t *value, const char *field, struct error *err)
{
    CLEANUP(match_free) struct match *match = NEW(struct match);
    match->methods = shape_member(value, "method");
    if (shape_object(value, MEMBERS("path", "method", "queryString", "headers"), field, err) < 0 ||
        parse_methods(match->methods, PATH("%s.method", field), err) < 0 ||
        matcher_parse(&match->path, shape_member(value, "path"), MATCHER_OF_PATH,
                      PATH("%s.path", field), err) < 0 ||
        parse_pairs(&match->query, shape_member(value, "queryString"), MATCHER_OF_TEXT,
                    PATH("%s.queryString", field), err) < 0 ||
        parse_pairs(&match->headers, shape_member(value, "headers"), MATCHER_OF_HEADER_NAME,
                    PATH("%s.headers", field), err) < 0)
        return NULL;
    return TAKE(match);
}

static void pairs_free(struct pairs *pairs)
{
    for (size_t i = 0; i < pairs->count; i++) {
        matcher_free(&pairs->items[i].key);
        matcher_free(&pairs->items[i].value);
    }
    free(pairs->items);
}

void match_free(struct match **match)
{
    if (!*match)
        return;
    matcher_free(&(*match)->path);
    pairs_free(&(*match)->query);
    pairs_free(&(*match)->headers);
    free(TAKE(*match));
}

static size_t count_regexes(const struct pairs *pairs)
{
    size_t count = 0;
    for (size_t i = 0; i < pairs->count; i++)
        count += (pairs->items[i].key.regex != NULL) + (pairs->items[i].value.regex != NULL);
    return count;
}

size_t match_count_regexes(const struct match *match)
{
    if (!match)
        return 0;
    return (match->path.regex != NULL) + count_regexes(&match->query) +
           count_regexes(&match->headers);
}

static enum outcome outcome_add(enum outcome outcome, int result)
{
    return result < 0 ? FAILED : outcome | (result ? MET : MISSED);
}

static bool is_upper_case(const char *text)
{
    while (*text && !islower((uint8_t)*text))
        text++;
    return !*text;
}

/* Some frameworks take "delete" for DELETE. */
static enum outcome test_method(const json_t *methods, const char *sent)
{
    enum outcome outcome = methods ? MISSED : MET;
    for (size_t i = 0; i < json_array_size(methods); i++) {
        const char *method = json_string_value(json_array_get(methods, i));
        if (text_equal(method, sent))
            return MET;
        if (strcasecmp(method, sent) == 0 && is_upper_case(method))
            outcome = DISPUTED;
    }
    return outcome;
}

static enum outcome test_path(const struct matcher *matcher, const char *target,
                              struct path_readings *paths, struct error *err)
{
    if (matcher->kind == MATCHER_ANY)
        return MET;
    if (paths->count == 0 && !path_readings_find(target, paths))
        return fail_input(err, "the request's path can be read in too many ways to check");
    enum outcome outcome = UNREAD;
    for (size_t i = 0; i < paths->count && outcome != FAILED; i++) {
        struct bytes path = buf_bytes(&paths->items[i].text);
        outcome = outcome_add(outcome, paths->items[i].is_decoded
                                           ? matcher_test_decoded_path(matcher, path, err)
                                           : matcher_test(matcher, path, err));
    }
    return outcome;
}

static int test_pair(const struct pair *pair, struct bytes key, struct bytes value,
                     struct error *err)
{
    int result = matcher_test(&pair->key, key, err);
    return result == 1 ? matcher_test(&pair->value, value, err) : result;
}

static int test_query_reading(const struct pairs *pairs, const char *target, unsigned quirks,
                              struct error *err)
{
    int result = 1;
    for (size_t i = 0; i < pairs->count && result == 1; i++) {
        auto_query query = query_open(target, quirks);
        result = 0;
        while (result == 0 && query_next(&query))
            result =
                test_pair(&pairs->items[i], buf_bytes(&query.key), buf_bytes(&query.value), err);
    }
    return result;
}

static enum outcome test_query(const struct pairs *pairs, const char *target, struct error *err)
{
    unsigned possible = pairs->count > 0 ? query_quirks(target) : 0;
    enum outcome outcome = UNREAD;
    for (unsigned quirks = 0; quirks <= possible && outcome != FAILED; quirks++)
        if ((quirks & possible) == quirks)
            outcome = outcome_add(outcome, test_query_reading(pairs, target, quirks, err));
    return outcome;
}

static int test_headers(const struct pairs *pairs, const struct rule_request *request,
                        struct error *err)
{
    int result = 1;
    for (size_t i = 0; i < pairs->count && result == 1; i++) {
        result = 0;
        for (size_t k = 0; k < request->header_count && result == 0; k++)
            result = test_pair(&pairs->items[i], bytes_of_text(request->headers[k].name),
                               bytes_of_text(request->headers[k].value), err);
    }
    return result;
}

int match_test(const struct match *match, const struct rule_request *request,
               struct path_readings *paths, struct error *err)
{
    /* A part that every reading misses settles it, whatever is disputed in the others. */
    enum outcome method = test_method(match->methods, request->method);
    int headers = method == MISSED ? 0 : test_headers(&match->headers, request, err);
    if (headers != 1)
        return headers;
    enum outcome path = test_path(&match->path, request->target, paths, err);
    if (path == FAILED || path == MISSED)
        return path == FAILED ? -1 : 0;
    enum outcome query = test_query(&match->query, request->target, err);
    if (query == FAILED || query == MISSED)
        return query == FAILED ? -1 : 0;

    if (method == MET && path == MET && query == MET)
        return 1;
    return fail_input(err,
                      "the request's %s is ambiguous: which rule of the network policy it meets "
                      "depends on how the origin reads it",
                      path == DISPUTED    ? "path"
                      : query == DISPUTED ? "query"
                                          : "method");
}
