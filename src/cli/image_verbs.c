/* Verbs that manage a project's images. */
#include "cli/bulk.h"
#include "cli/collection.h"
#include "cli/connection.h"
#include "cli/images.h"
#include "cli/sandboxes.h"
#include "registry/credentials.h"

static int list(const struct home *home, const struct args *args, struct error *err)
{
    static const struct column columns[] = {
        {"NAME", "name"},
        {"SIZE", "sizeBytes", CELL_BYTES},
        {"AGE", "createdAt", CELL_AGE},
        {"SHARED", "shared"},
        {"IMAGE", "image"},
        {0},
    };
    auto_client client = {0};
    if (connect_server(home, args, &client, err) < 0)
        return -1;
    auto_json *reply = client_call(&client, "GET", IMAGES_PATH, NULL, err);
    if (reply)
        print_report(args, json_object_get(reply, "images"), columns);
    return reply ? 0 : -1;
}

static int print_outcome(struct client *client, const struct args *args, struct error *err)
{
    auto_json *image = image_follow(client, args_value(args, "silent"), err);
    if (!image)
        return -1;
    if (args_value(args, "json"))
        print_json(image);
    else
        print_line(json_text_at(image, "image"));
    return 0;
}

/* Takes `body`, which is NULL if a word of it was no text. */
static int post(struct client *client, const struct args *args, const char *path, json_t *body,
                struct error *err)
{
    if (!body)
        return fail_usage(err, "the image's name is not UTF-8");
    if (client_send(client, (struct client_request){"POST", path, body}, err) < 0)
        return -1;
    return print_outcome(client, args, err);
}

static int pull(const struct home *home, const struct args *args, struct error *err)
{
    const char *reference = args->words[0];
    auto_client client = {0};
    if (connect_server(home, args, &client, err) < 0)
        return -1;
    auto_json *listed = client_call(&client, "GET", IMAGES_PATH, NULL, err);
    auto_json *credentials =
        listed ? credentials_for_pull(reference, json_text_at(listed, "registry"), err) : NULL;
    if (!credentials)
        return -1;
    return post(&client, args, IMAGES_PATH "/pull",
                json_pack("{ss sO}", "reference", reference, "credentials", credentials), err);
}

static int import(const struct home *home, const struct args *args, struct error *err)
{
    auto_client client = {0};
    if (connect_server(home, args, &client, err) < 0 ||
        bulk_upload(&client, API_PATH(IMAGES_PATH "/import?name=", args->words[1], ""),
                    args->words[0], args_value(args, "silent"), err) < 0)
        return -1;
    return print_outcome(&client, args, err);
}

static int commit(const struct home *home, const struct args *args, struct error *err)
{
    auto_client client = {0};
    auto_buf id = {0};
    if (connect_server(home, args, &client, err) < 0 ||
        find_snapshot(&client, args->words[0], &id, err) < 0)
        return -1;
    return post(&client, args, IMAGES_PATH "/commit",
                json_pack("{ss ss}", "snapshotId", id.data, "name", args->words[1]), err);
}

static int update(const struct home *home, const struct args *args, struct error *err)
{
    auto_client client = {0};
    if (connect_server(home, args, &client, err) < 0)
        return -1;
    return post(&client, args, IMAGES_PATH "/update", json_object(), err);
}

static json_t *remove_image(struct client *client, const char *name, struct error *err)
{
    return client_call(client, "DELETE", API_PATH(IMAGES_PATH "?reference=", name, ""), NULL, err);
}

static int remove_each(const struct home *home, const struct args *args, struct error *err)
{
    return apply_to_each(home, args, remove_image, "image", err);
}

static const struct verb image_ls = {
    .name = "ls",
    .aliases = {"list"},
    .summary = "List the images that the project can use without a pull",
    .flags = {json_flags},
    .run = list,
};

static const struct verb image_pull = {
    .name = "pull",
    .words = "IMAGE",
    .summary = "Fetch an image from its registry, and get it ready for sandboxes",
    .details = "The server is given the credentials that `docker login` has for that registry.\n",
    .flags = {silent_flags, json_flags},
    .min_words = 1,
    .max_words = 1,
    .run = pull,
};

static const struct verb image_import = {
    .name = "import",
    .aliases = {"load"},
    .words = "FILE IMAGE",
    .summary = "Take in a `docker save` or OCI archive under that name; - reads stdin",
    .flags = {silent_flags, json_flags},
    .min_words = 2,
    .max_words = 2,
    .run = import,
};

static const struct verb image_commit = {
    .name = "commit",
    .words = "NAME|SNAPSHOT IMAGE",
    .summary = "Make an image of a snapshot's files",
    .details = "A stopped sandbox's name stands for its current snapshot.\n",
    .flags = {silent_flags, json_flags},
    .min_words = 2,
    .max_words = 2,
    .run = commit,
};

static const struct verb image_update = {
    .name = "update",
    .summary = "Refresh the default image and the kernel; snapshots keep their image",
    .flags = {silent_flags, json_flags},
    .run = update,
};

static const struct verb image_rm = {
    .name = "rm",
    .aliases = {"delete", "remove"},
    .words = "IMAGE...",
    .summary = "Delete images' names; what was built on them keeps its files",
    .flags = {json_flags},
    .min_words = 1,
    .max_words = ANY_NUMBER,
    .run = remove_each,
};

const struct verb verb_image = {
    .name = "image",
    .aliases = {"images"},
    .summary = "Manage the images that sandboxes start from",
    .verbs = (const struct verb *const[]){&image_ls, &image_pull, &image_import, &image_commit,
                                          &image_update, &image_rm, NULL},
};
