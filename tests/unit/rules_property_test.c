/* Random rules and requests, against a model of "Rules" in docs/network.md. */
#include "chance.h"

#include <regex.h>

#include "policy/policy.h"

#define REQUESTS_FOR_A_POLICY 40
#define PAIRS_MAX 4
#define TEXT_SIZE 128

enum {
    REFUSED = -2,
    NO_RULE = -1
};

struct model_request {
    const char *method;
    char path[TEXT_SIZE];
    struct header query[PAIRS_MAX], headers[PAIRS_MAX]; /* decoded */
    size_t query_count, header_count;
};

/* The model reads the rules' JSON, and takes regexes to the C library. */
static bool model_test(const json_t *matcher, const char *text, bool ignores_case)
{
    const char *exact = json_string_value(json_object_get(matcher, "exact"));
    const char *start = json_string_value(json_object_get(matcher, "startsWith"));
    const char *pattern = json_string_value(json_object_get(matcher, "regex"));
    int (*compare)(const char *, const char *, size_t) = ignores_case ? strncasecmp : strncmp;
    if (exact || start)
        return compare(text, exact ? exact : start, exact ? TEXT_SIZE : strlen(start)) == 0;
    if (!pattern)
        return true;
    regex_t regex;
    assert_ok(regcomp(&regex, pattern, REG_EXTENDED | REG_NOSUB | (ignores_case ? REG_ICASE : 0)));
    bool matches = regexec(&regex, text, 0, NULL, 0) == 0;
    regfree(&regex);
    return matches;
}

static bool model_pairs_hold(const json_t *conditions, const struct header *pairs, size_t count,
                             bool are_headers)
{
    for (size_t i = 0; i < json_array_size(conditions); i++) {
        const json_t *condition = json_array_get(conditions, i);
        bool holds = false;
        for (size_t k = 0; k < count; k++)
            holds |= model_test(json_object_get(condition, "key"), pairs[k].name, are_headers) &&
                     model_test(json_object_get(condition, "value"), pairs[k].value, false);
        if (!holds)
            return false;
    }
    return true;
}

static bool model_method_holds(const json_t *methods, const char *method)
{
    for (size_t i = 0; i < json_array_size(methods); i++)
        if (text_equal(json_string_value(json_array_get(methods, i)), method))
            return true;
    return !methods;
}

static int model_select(const json_t *rules, const struct model_request *request, const char *path)
{
    for (size_t i = 0; i < json_array_size(rules); i++) {
        const json_t *match = json_object_get(json_array_get(rules, i), "match");
        if (model_method_holds(json_object_get(match, "method"), request->method) &&
            model_pairs_hold(json_object_get(match, "queryString"), request->query,
                             request->query_count, false) &&
            model_pairs_hold(json_object_get(match, "headers"), request->headers,
                             request->header_count, true) &&
            model_test(json_object_get(match, "path"), path, false))
            return (int)i;
    }
    return NO_RULE;
}

/* Three things that an origin may do to a path. Each works in place. */
static void model_decode(char *path)
{
    char *out = path;
    for (const char *in = path; *in;) {
        bool is_escape = *in == '%';
        *out++ = (char)(is_escape ? strtol((char[]){in[1], in[2], 0}, NULL, 16) : *in);
        in += is_escape ? 3 : 1;
    }
    *out = 0;
}

static void model_merge_slashes(char *path)
{
    for (char *twice; (twice = strstr(path, "//"));)
        memmove(twice, twice + 1, strlen(twice));
}

static void model_remove_dots(char *path)
{
    char out[TEXT_SIZE] = "";
    size_t len = 0;
    char copy[TEXT_SIZE];
    TEXT_COPY(copy, path + 1);
    for (char *rest = copy, *segment; (segment = strsep(&rest, "/"));) {
        bool is_up = text_equal(segment, ".."), is_dots = is_up || text_equal(segment, ".");
        if (is_up && len > 0)
            len = (size_t)((char *)memrchr(out, '/', len) - out);
        if (!is_dots || !rest)
            len += (size_t)sprintf(out + len, "/%s", is_dots ? "" : segment);
    }
    out[len] = 0;
    memcpy(path, out, len + 1);
}

static const char *any_method(void)
{
    return ONE_OF("GET", "POST", "PUT");
}

static const char *any_text(void)
{
    return ONE_OF("a", "A", "ab", "b", "ba");
}

static void any_path(char out[TEXT_SIZE], bool is_odd)
{
    size_t len = 0;
    for (size_t segments = 1 + below(is_odd ? 5 : 2); segments > 0; segments--) {
        const char *odd = ONE_OF("..", ".", "", "%2e%2E", "%61", "a%2fb", "..%2fa");
        len += (size_t)sprintf(out + len, "/%s", is_odd && one_in(2) ? odd : any_text());
    }
    sprintf(out + len, "%s", one_in(6) ? "/" : "");
}

/* In the syntax that RE2 and POSIX share. */
static json_t *any_regex(void)
{
    auto_buf pattern = {0};
    buf_add_text(&pattern, ONE_OF("", "^", "^/?"));
    for (size_t atoms = 1 + below(3); atoms > 0; atoms--) {
        buf_add_text(&pattern, ONE_OF("a", "b", "A", "/", ".", "[ab]", "[^/]", "(a|ba)"));
        buf_add_text(&pattern, ONE_OF("", "", "", "*", "+", "?", "{2}"));
    }
    buf_add_text(&pattern, ONE_OF("", "$"));
    return JSON("{ss}", "regex", pattern.data);
}

static json_t *any_matcher(const char *text)
{
    return one_in(3) ? any_regex() : JSON("{ss}", ONE_OF("exact", "startsWith"), text);
}

static json_t *any_conditions(void)
{
    json_t *conditions = json_array();
    for (size_t count = 1 + below(2); count > 0; count--) {
        json_t *condition = json_object();
        size_t parts = 1 + below(3);
        if (parts & 1)
            json_object_set_new(condition, "key", any_matcher(any_text()));
        if (parts & 2)
            json_object_set_new(condition, "value", any_matcher(any_text()));
        json_array_append_new(conditions, condition);
    }
    return conditions;
}

static json_t *any_rule(void)
{
    char path[TEXT_SIZE];
    any_path(path, false);
    json_t *match = json_object();
    if (!one_in(4))
        json_object_set_new(match, "path", any_matcher(path));
    if (one_in(3)) {
        const char *first = any_method();
        json_object_set_new(match, "method", JSON("[ss]", first, any_method()));
    }
    if (one_in(3))
        json_object_set_new(match, "queryString", any_conditions());
    if (one_in(3))
        json_object_set_new(match, "headers", any_conditions());
    return JSON("{so s{si}}", "match", match, "response", "statusCode", 204);
}

static size_t any_pairs(struct header pairs[PAIRS_MAX])
{
    size_t count = below(PAIRS_MAX + 1);
    for (size_t i = 0; i < count; i++) {
        pairs[i].name = any_text();
        pairs[i].value = one_in(8) ? ONE_OF("", "a&b=a", "a b") : any_text();
    }
    return count;
}

static void add_escaped(struct buf *target, const char *before, const char *text)
{
    buf_add_text(target, before);
    for (; *text; text++)
        buf_add_text(target,
                     strchr("&= ", *text) || one_in(6) ? PATH("%%%02x", *text) : PATH("%c", *text));
}

/* Returns the rule that Sandlot gives the request, and describes the request in `target`. */
static int real_select(const struct domain *domain, const struct model_request *request,
                       struct buf *target)
{
    buf_add_text(target, request->path);
    for (size_t i = 0; i < request->query_count; i++) {
        add_escaped(target, i ? "&" : "?", request->query[i].name);
        add_escaped(target, "=", request->query[i].value);
    }
    struct rule_request real = {request->method, target->data, request->headers,
                                request->header_count};
    const struct rule *rule;
    struct error err;
    int result = rules_select(domain->rules, domain->rule_count, &real, &rule, &err);
    assert_true(result == 0 || err.status == 400);

    buf_add_text(target, PATH(" by %s", request->method));
    for (size_t i = 0; i < request->header_count; i++)
        buf_add_text(target, PATH(", %s: %s", request->headers[i].name, request->headers[i].value));
    return result < 0 ? REFUSED : rule ? (int)(rule - domain->rules) : NO_RULE;
}

/* A path that is not refused must meet the same rule however an origin reads it. */
static void check_readings(const json_t *rules, const struct model_request *request, int found,
                           const char *target, const char *policy)
{
    void (*const steps[])(char *) = {model_decode, model_merge_slashes, model_remove_dots};
    char reading[TEXT_SIZE];
    TEXT_COPY(reading, request->path);
    for (int step = 0; step < 4; step++) {
        int expected = model_select(rules, request, reading);
        check(found == expected, "%s meets rule %d, but as %s rule %d, in %s", target, found,
              reading, expected, policy);
        PICK(steps)(reading);
    }
}

static void play(bool has_odd_paths)
{
    unsigned long met = 0, unmet = 0, refused = 0;
    for (unsigned long rounds = chance_begin(300); rounds > 0; rounds--) {
        json_t *rules = json_array();
        for (size_t count = 1 + below(5); count > 0; count--)
            json_array_append_new(rules, any_rule());
        auto_json *source = JSON("{s{so}}", "allow", "a.test", rules);
        auto_buf text = {0};
        json_append(source, &text);
        struct error err;
        auto_policy policy = policy_parse(source, "policy", &err);
        check(policy, "%s in %s", err.message, text.data);

        for (int i = 0; i < REQUESTS_FOR_A_POLICY; i++) {
            struct model_request request = {any_method()};
            any_path(request.path, has_odd_paths);
            request.query_count = any_pairs(request.query);
            request.header_count = any_pairs(request.headers);
            auto_buf target = {0};
            int found = real_select(policy->domains, &request, &target);
            if (found != REFUSED || !has_odd_paths)
                check_readings(rules, &request, found, target.data, text.data);
            ++*(found == REFUSED ? &refused : found == NO_RULE ? &unmet : &met);
        }
    }
    fprintf(stderr, "%lu requests met a rule, %lu none, and %lu were refused\n", met, unmet,
            refused);
    assert_true(met > refused && unmet > refused);
}

static void a_plain_request_meets_the_first_rule_that_matches(void **state)
{
    play(false);
}

static void an_odd_path_is_refused_unless_its_readings_agree(void **state)
{
    play(true);
}

RUN_TESTS(TEST(a_plain_request_meets_the_first_rule_that_matches),
          TEST(an_odd_path_is_refused_unless_its_readings_agree))
