#include "cli/collection.h"

#include "base/log.h"
#include "base/text.h"
#include "cli/connection.h"
#include "cli/values.h"

static int make_request(const struct args *args, json_t *request, struct error *err)
{
    static const struct flag name_value = {.value = "NAME", .field = "name"};
    const struct operation *operation = args->verb->context;
    for (const struct flag *const *table = args->verb->flags; *table; table++)
        if (values_put(request, args, *table, err) < 0)
            return -1;
    if (operation->prepare && operation->prepare(args, request, err) < 0)
        return -1;
    if (text_equal(operation->method, "PATCH") && json_object_size(request) == 0)
        return fail_usage(err, "there is nothing to set");
    if (text_equal(operation->method, "POST") && args->words[0])
        return value_put(request, &name_value, "the name", args->words[0], err);
    return 0;
}

json_t *collection_call(const struct home *home, const struct args *args, struct error *err)
{
    const struct operation *operation = args->verb->context;
    const char *method = operation->method, *name = args->words[0];
    auto_json *request = json_object();
    auto_client client = {0};
    if (make_request(args, request, err) < 0 || connect_server(home, args, &client, err) < 0)
        return NULL;
    const char *all = PATH("/sandlot/v1/%s", operation->collection->many);
    const char *path =
        name && !text_equal(method, "POST") ? API_PATH(PATH("%s/", all), name, "") : all;
    bool has_body = !text_equal(method, "GET") && !text_equal(method, "DELETE");
    return client_call(&client, method, path, has_body ? TAKE(request) : NULL, err);
}

int collection_run(const struct home *home, const struct args *args, struct error *err)
{
    const struct operation *operation = args->verb->context;
    const struct collection *collection = operation->collection;
    auto_json *reply = collection_call(home, args, err);
    if (!reply)
        return -1;
    json_t *result = json_object_get(reply, args->word_count ? collection->one : collection->many);
    if (collection->complete && json_is_object(result))
        collection->complete(result, reply);
    for (size_t i = 0; collection->complete && i < json_array_size(result); i++)
        collection->complete(json_array_get(result, i), reply);
    if (args_value(args, "json") || !text_equal(operation->method, "DELETE"))
        print_report(args, result, args->word_count ? collection->details : collection->columns);
    return 0;
}

int apply_to_each(const struct home *home, const struct args *args, named_action *action,
                  const char *key, struct error *err)
{
    auto_client client = {0};
    if (connect_server(home, args, &client, err) < 0)
        return -1;
    auto_json *done = json_array();
    for (size_t i = 0; i < args->word_count; i++) {
        auto_json *reply = action(&client, args->words[i], err);
        if (reply)
            json_array_append(done, json_object_get(reply, key));
        else
            log_line("%s", err->message);
    }
    if (args_value(args, "json"))
        print_json(done);
    return json_array_size(done) == args->word_count ? 0 : 1;
}
