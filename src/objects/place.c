#include "objects/place.h"

#include <stdio.h>

#include "base/encoding.h"
#include "base/file.h"
#include "base/text.h"

#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-"
#define HOST_CHARACTERS "abcdefghijklmnopqrstuvwxyz0123456789-"
#define BUCKET_NAME_MAX 63

bool object_key_is_valid(const char *key)
{
    for (const char *name = key;;) {
        size_t len = strspn(name, NAME_CHARACTERS);
        if (len <= 2 && strspn(name, ".") == len)
            return false;
        if (name[len] != '/')
            return !name[len] && strlen(key) <= OBJECT_KEY_MAX;
        name += len + 1;
    }
}

static bool is_made_of(const char *text, const char *characters)
{
    return *text && !text[strspn(text, characters)];
}

static void cut_last_slash(char *text)
{
    size_t len = strlen(text);
    if (len > 0 && text[len - 1] == '/')
        text[len - 1] = '\0';
}

static int read_query(char *query, const char **ret_endpoint, struct bucket_place *place,
                      struct error *err)
{
    while (query) {
        char *value = strsep(&query, "&");
        const char *name = strsep(&value, "=");
        if (!value || !percent_decode(value) ||
            (!text_equal(name, "endpoint") && !text_equal(name, "region")))
            return fail_input(err, "only endpoint=URL and region=NAME may follow the ?");
        if (text_equal(name, "endpoint"))
            *ret_endpoint = value;
        else if (!is_made_of(value, NAME_CHARACTERS) || !TEXT_COPY(place->region, value))
            return fail_input(err, "the region must be a name such as us-east-1");
    }
    return 0;
}

static int place_at_endpoint(const char *endpoint, const char *name, struct bucket_place *place,
                             struct error *err)
{
    if (url_parse(endpoint, &place->origin, err) < 0)
        return fail_context(err, "endpoint");
    char *path = place->origin.path;
    cut_last_slash(path);
    if (*path && !object_key_is_valid(path + 1))
        return fail_input(err, "the endpoint's path may have only letters, digits and \"._-/\"");
    snprintf(place->path, sizeof place->path, "%s/%s", path, name);
    return 0;
}

static const char *domain_of(const char *region)
{
    static const char *const partitions[][2] = {
        {"cn-", "amazonaws.com.cn"},    {"eusc-", "amazonaws.eu"},
        {"us-iso-", "c2s.ic.gov"},      {"us-isob-", "sc2s.sgov.gov"},
        {"eu-isoe-", "cloud.adc-e.uk"}, {"us-isof-", "csp.hci.ic.gov"},
    };
    for (size_t i = 0; i < ARRAY_LEN(partitions); i++)
        if (text_after(region, partitions[i][0]))
            return partitions[i][1];
    return "amazonaws.com";
}

static int place_at_aws(const char *name, struct bucket_place *place, struct error *err)
{
    if (!is_made_of(place->region, HOST_CHARACTERS))
        return fail_input(err, "the region must be a name such as us-east-1");
    const char *host = PATH("s3.%s.%s", place->region, domain_of(place->region));
    /* AWS's certificate covers only one more label. */
    if (!is_made_of(name, HOST_CHARACTERS))
        return place_at_endpoint(PATH("https://%s", host), name, place, err);
    return url_parse(PATH("https://%s.%s", name, host), &place->origin, err);
}

static int add_to_prefix(const char *folder, struct bucket_place *place, struct error *err)
{
    if (*folder && (!object_key_is_valid(folder) ||
                    !TEXT_COPY(place->prefix, PATH("%s%s/", place->prefix, folder))))
        return fail_input(err,
                          "the prefix must be at most %d letters, digits and \"._-\", in names "
                          "between slashes",
                          OBJECT_KEY_MAX);
    return 0;
}

int bucket_place_parse(const char *url, const char *folder, struct bucket_place *ret,
                       struct error *err)
{
    *ret = (struct bucket_place){.region = "us-east-1"};
    const char *rest = text_after(url, "s3://");
    auto_free char *copy = must(strdup(rest ? rest : ""));
    char *query = copy, *prefix = strsep(&query, "?");
    cut_last_slash(prefix);
    const char *name = strsep(&prefix, "/"), *endpoint = NULL;
    if (!object_key_is_valid(name) || strlen(name) > BUCKET_NAME_MAX)
        return fail_input(err, "it must be like s3://BUCKET[/PREFIX][?endpoint=URL&region=NAME]");
    if (read_query(query, &endpoint, ret, err) < 0 ||
        add_to_prefix(prefix ? prefix : "", ret, err) < 0 || add_to_prefix(folder, ret, err) < 0)
        return -1;
    return endpoint ? place_at_endpoint(endpoint, name, ret, err) : place_at_aws(name, ret, err);
}
