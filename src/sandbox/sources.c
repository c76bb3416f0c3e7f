#include "sandbox/sources.h"

#include <ctype.h>

#include "base/encoding.h"
#include "base/io.h"
#include "base/text.h"
#include "core/pipes.h"
#include "sandbox/processes.h"

/* Clients wait 300 s for a create, and then send it again. */
#define FETCH_MS 240000
#define KILL_MS 10000
#define TEXT_MAX (8 * KIB)
#define COMPLAINT_MAX (32 * KIB)
#define CAUSE_MAX 500
/* A longer user name may be a token. */
#define PLAIN_USER_MAX 15

/*
 * The credentials come on stdin, and reach git through a helper that is named on its command line
 * only, and for the repository's own origin only. A server hands out a commit by its whole name,
 * so an abbreviated one takes the whole history.
 */
static const char git_script[] =
    "url=$1 origin=$2 dir=./$3 depth=${4:+--depth=$4} revision=$5\n"
    "IFS= read -r GIT_USER; IFS= read -r GIT_PASSWORD; exec </dev/null\n"
    "export GIT_USER GIT_PASSWORD GIT_TERMINAL_PROMPT=0 GIT_ASKPASS=\n"
    "helper='!f() { printf \"%s\\n\" \"username=$GIT_USER\" \"password=$GIT_PASSWORD\"; }; f'\n"
    "[ -n \"$GIT_USER\" ] || helper=\n"
    "git() {\n"
    "    command git -c credential.helper= -c \"credential.$origin.helper=$helper\" \\\n"
    "        -c advice.detachedHead=false \"$@\"\n"
    "}\n"
    "clone() { git clone -q $depth \"$@\" -- \"$url\" \"$dir\"; }\n"
    "[ -n \"$revision\" ] || { clone; exit; }\n"
    "named=$(git ls-remote -- \"$url\" \"refs/heads/$revision\" \"refs/tags/$revision\") || exit\n"
    "[ -z \"$named\" ] || { clone \"--branch=$revision\"; exit; }\n"
    "clone --no-checkout && cd \"$dir\" || exit\n"
    "if git fetch -q $depth -- origin \"$revision\" 2>/dev/null; then\n"
    "    revision=FETCH_HEAD\n"
    "elif [ -f .git/shallow ]; then\n"
    "    git fetch -q --unshallow -- origin '+refs/heads/*:refs/remotes/origin/*' || exit\n"
    "fi\n"
    "commit=$(git rev-parse -q --verify \"$revision^{commit}\") ||\n"
    "    { echo \"the repository has no revision $5\" >&2; exit 1; }\n"
    "git checkout -q --detach \"$commit\"\n";

/* The URL may be a signed one, so it comes on stdin, as curl's configuration. */
static const char tarball_script[] =
    "file=$(mktemp) || exit\n"
    "trap 'rm -f \"$file\"' EXIT\n"
    "curl -q -fsSLg --proto =http,https -o \"$file\" -K - && tar -xzf - <\"$file\"\n";

struct source {
    bool is_git;
    const char *url, *revision;
    int64_t depth;
    struct buf origin; /* scheme, host and port */
    const char *path;  /* all that follows them */
    struct buf user, password;
    struct buf folder;
};

static void source_free(struct source *source)
{
    buf_free(&source->origin);
    buf_free(&source->user);
    buf_free(&source->password);
    buf_free(&source->folder);
}

static bool has_control(const char *text)
{
    while (*text && !iscntrl((unsigned char)*text))
        text++;
    return *text;
}

/* One that is absent reads as "". */
static int take_text(const json_t *object, const char *key, const char **ret, struct error *err)
{
    const json_t *value = json_object_get(object, key);
    *ret = json_text_at(object, key);
    if (value && !json_is_null(value) &&
        (!json_is_string(value) || strlen(*ret) > TEXT_MAX || has_control(*ret)))
        return fail_input(err, "source.%s must be one line of at most %d bytes", key,
                          (int)TEXT_MAX);
    return 0;
}

static int split_credentials(const char *text, size_t len, struct source *source, struct error *err)
{
    auto_free char *copy = must(strndup(text, len));
    char *password = copy;
    char *user = strsep(&password, ":");
    if (!percent_decode(user) || has_control(user) ||
        (password && (!percent_decode(password) || has_control(password))))
        return fail_input(err, "source.url has malformed credentials");
    buf_add_text(&source->user, user);
    buf_add_text(&source->password, password ? password : "");
    return 0;
}

static int split_url(struct source *source, struct error *err)
{
    static const char host_characters[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-._:[]";
    const char *url = source->url;
    const char *authority = text_after(url, text_after(url, "https") ? "https://" : "http://");
    if (!authority || strpbrk(url, " \"\\"))
        return fail_input(err, "source.url must be an http or https URL");
    source->path = authority + strcspn(authority, "/?#");
    const char *at = memrchr(authority, '@', (size_t)(source->path - authority));
    const char *host = at ? at + 1 : authority;
    if (host == source->path || host + strspn(host, host_characters) != source->path)
        return fail_input(err, "source.url has a malformed host");
    buf_add(&source->origin, url, (size_t)(authority - url));
    buf_add(&source->origin, host, (size_t)(source->path - host));
    return at ? split_credentials(authority, (size_t)(at - authority), source, err) : 0;
}

static int name_folder(struct source *source, struct error *err)
{
    /* It would stay on the disk in the remote's URL, and may hold a token. */
    if (strpbrk(source->path, "?#"))
        return fail_input(err, "source.url of a repository cannot have a query or a fragment");
    auto_free char *copy = must(strdup(source->path));
    const char *name = "";
    for (char *rest = copy, *part; (part = strsep(&rest, "/"));) {
        size_t len = strlen(part);
        if (len >= strlen(".git") && text_equal(part + len - strlen(".git"), ".git"))
            part[len - strlen(".git")] = '\0';
        name = *part ? part : name;
    }
    if (!name[strspn(name, ".")])
        return fail_input(err, "source.url must end in the repository's name");
    buf_add_text(&source->folder, name);
    return 0;
}

static void override(struct buf *value, const char *text)
{
    if (*text)
        buf_clear(value);
    buf_add_text(value, text);
}

static int decode_git(const json_t *object, struct source *source, struct error *err)
{
    const char *user, *password;
    if (take_text(object, "username", &user, err) < 0 ||
        take_text(object, "password", &password, err) < 0 ||
        take_text(object, "revision", &source->revision, err) < 0)
        return -1;
    override(&source->user, user);
    override(&source->password, password);
    /* Git sends no password without a name. */
    if (source->password.len > 0 && source->user.len == 0)
        buf_add_text(&source->user, "git");

    /* Git would take these for an option, a refspec or a pattern. */
    const char *revision = source->revision;
    if (strspn(revision, "-+") > 0 || strpbrk(revision, " :*?[\\^~"))
        return fail_input(err, "source.revision must be a branch, a tag or a commit");
    const json_t *depth = json_object_get(object, "depth");
    source->depth = json_integer_value(depth);
    if (depth && !json_is_null(depth) && (source->depth < 1 || source->depth > INT32_MAX))
        return fail_input(err, "source.depth must be an integer from 1 to %d", INT32_MAX);
    return name_folder(source, err);
}

static bool is_known(const struct source *source, const char *key)
{
    static const char *const of_git[] = {"depth", "revision", "username", "password"};
    for (size_t i = 0; source->is_git && i < ARRAY_LEN(of_git); i++)
        if (text_equal(key, of_git[i]))
            return true;
    return text_equal(key, "type") || text_equal(key, "url") || text_after(key, "__");
}

static int decode(const json_t *object, struct source *ret, struct error *err)
{
    const char *type = json_text_at(object, "type"), *key;
    ret->is_git = text_equal(type, "git");
    if (!ret->is_git && !text_equal(type, "tarball"))
        return fail_input(err, "source.type must be git or tarball");
    json_t *value;
    json_object_foreach ((json_t *)object, key, value)
        if (!is_known(ret, key))
            return fail_input(err, "unknown field \"source.%.64s\"", key);
    if (take_text(object, "url", &ret->url, err) < 0 || split_url(ret, err) < 0)
        return -1;
    return ret->is_git ? decode_git(object, ret, err) : 0;
}

int source_check(const json_t *source, struct error *err)
{
    CLEANUP(source_free) struct source decoded = {0};
    return decode(source, &decoded, err);
}

/* Returns the shell's arguments. */
static json_t *compose(const struct source *source, struct buf *input)
{
    if (!source->is_git) {
        buf_printf(input, "url = \"%s\"\n", source->url);
        return JSON("[ss]", "-c", tarball_script);
    }
    buf_printf(input, "%s\n%s\n", buf_text(&source->user), buf_text(&source->password));
    const char *origin = buf_text(&source->origin);
    return JSON("[sss s+ s s o s]", "-c", git_script, "sh", origin, source->path, origin,
                buf_text(&source->folder),
                source->depth ? json_sprintf("%d", (int)source->depth) : json_string(""),
                source->revision);
}

static int start(struct core *core, const struct session *session, const struct source *source,
                 struct frame_reader *ret_link, struct error *err)
{
    auto_buf input = {0};
    auto_json *args = compose(source, &input);
    /* The sandbox's own PATH may be for its program alone. */
    auto_json *env = JSON("{ss}", "PATH", "/usr/local/bin:/usr/bin:/bin");
    struct process_wish wish = {.command = "/bin/sh",
                                .args = args,
                                .env = env,
                                .attach_stdin = true,
                                .timeout_ms = FETCH_MS};
    json_t *request = process_compose(core, session, &wish, NULL, err);
    if (!request || pipe_open(core, session, request, ret_link, err) < 0)
        return -1;
    auto_buf frames = {0};
    pipe_add_input(&frames, buf_bytes(&input));
    pipe_add_end_of_input(&frames);
    /* If the process has ended already, its output says why. */
    io_write_all(ret_link->fd, buf_bytes(&frames), deadline_in(KEEPER_REPLY_MS));
    return 0;
}

static void mask(struct buf *text, const struct buf *secret)
{
    for (size_t i = 0; secret->len > 0 && i < text->len; i++) {
        /* The text may have been cut in the middle of one. */
        size_t len = MIN(secret->len, text->len - i);
        if ((len == secret->len || text->len == COMPLAINT_MAX) &&
            memcmp(text->data + i, secret->data, len) == 0)
            memset(text->data + i, '*', len);
    }
}

/* Git passes on what the server says, and that may be what it was sent. */
static int fail_with_complaint(const struct source *source, struct buf *complaint, int exit_code,
                               struct error *err)
{
    if (complaint->len == 0)
        return fail_input(err, "exit code %d", exit_code);
    mask(complaint, &source->password);
    if (source->password.len == 0 || source->user.len > PLAIN_USER_MAX)
        mask(complaint, &source->user);
    char *cause = text_trim(complaint->data + complaint->len - MIN(complaint->len, CAUSE_MAX));
    text_make_printable(cause);
    return fail_input(err, "%s", cause);
}

static int await_end(struct frame_reader *link, const struct source *source, int64_t deadline,
                     struct error *err)
{
    auto_buf complaint = {0};
    struct pipe_output output;
    int event;
    /* The guest is to kill it at the deadline, but may go on sending output instead. */
    while (((event = pipe_next(link, deadline + KILL_MS, &output, err)) == PIPE_STDOUT ||
            event == PIPE_STDERR) &&
           monotonic_ms() < deadline + KILL_MS)
        buf_add(&complaint, output.data.at, MIN(output.data.len, COMPLAINT_MAX - complaint.len));
    if (event == PIPE_EXITED && output.exit_code == 0)
        return 0;
    if (event == PIPE_QUIET || monotonic_ms() >= deadline)
        return fail_input(err, "it took more than %d seconds", FETCH_MS / 1000);
    return event < 0 ? -1 : fail_with_complaint(source, &complaint, output.exit_code, err);
}

int source_fetch(struct core *core, const struct session *session, const json_t *source,
                 struct error *err)
{
    CLEANUP(source_free) struct source decoded = {0};
    if (decode(source, &decoded, err) < 0)
        return -1;
    auto_link link = link_over(-1);
    int64_t deadline = deadline_in(FETCH_MS);
    if (start(core, session, &decoded, &link, err) == 0 &&
        await_end(&link, &decoded, deadline, err) == 0)
        return 0;
    /* With any other status, a client would try again or resume. */
    struct error cause = *err;
    /* The sandbox's network log goes with it. */
    auto_json *policy = json_parse_object(bytes_of_text(session->network_policy));
    bool is_restricted = !text_equal(json_text_at(policy, "mode"), "allow-all");
    return fail_input(err, "cannot fetch the %s source from %.100s: %.550s%s",
                      decoded.is_git ? "git" : "tarball", buf_text(&decoded.origin), cause.message,
                      is_restricted ? " (the sandbox's network policy applies to its source)" : "");
}
