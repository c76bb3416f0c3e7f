/* What running sandboxes are using: live on a terminal, and otherwise once. */
#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/signalfd.h>
#include <termios.h>

#include "base/text.h"
#include "base/thread.h"
#include "cli/connection.h"
#include "cli/output.h"
#include "cli/signals.h"

#define INTERVAL_MS 2000
#define INTERVAL_MIN_MS 100
#define INTERVAL_MAX_MS 3600000
/* Between the first two readings, since a rate needs two. */
#define FIRST_INTERVAL_MS 1000

/* The other screen, without a cursor, where a long line is cut and does not wrap. */
#define SCREEN_ENTER "\033[?1049h\033[?25l\033[?7l"
#define SCREEN_LEAVE "\033[?7h\033[?25h\033[?1049l"
#define SCREEN_CLEAR "\033[H\033[J"
/* The head, a blank line, the titles and the foot. */
#define FIXED_LINES 5
/* What the columns after the name take: the figures, then the project, then all. */
#define FIGURES_WIDTH 50
#define PROJECT_WIDTH 16
#define DETAILS_WIDTH 18
#define NAME_WIDTH_MIN 12

static const struct order {
    const char *name;
    char key;
    const char *fields[2]; /* whose sum is compared, the largest first; then the name decides */
} orders[] = {
    {"cpu", 'c', {"cpuPercent", ""}},
    {"memory", 'm', {"memoryBytes", ""}},
    {"network", 'n', {"ingressBytesPerSecond", "egressBytesPerSecond"}},
    {"name", 'a', {"", ""}},
};

static const struct column columns[] = {
    {"NAME", "name"},
    {"PROJECT", "project", CELL_TEXT, true},
    {"ISOLATION", "isolation", CELL_TEXT, true},
    {"VCPUS", "vcpus", CELL_NUMBER, true},
    {"CPU%", "cpuPercent", CELL_NUMBER},
    {"MEMORY", "memoryBytes", CELL_BYTES},
    {"IN/S", "ingressBytesPerSecond", CELL_BYTES},
    {"OUT/S", "egressBytesPerSecond", CELL_BYTES},
    {"AGE", "startedAt", CELL_AGE},
    {0},
};

static void put_rate(json_t *row, const json_t *before, const char *total, const char *rate,
                     double scale)
{
    /* A session that is new since the last reading began at zero. */
    int64_t from = before ? json_int_at(before, "time") : json_int_at(row, "startedAt");
    int64_t elapsed = json_int_at(row, "time") - from;
    int64_t growth = MAX(0, json_int_at(row, total) - json_int_at(before, total));
    if (elapsed > 0)
        json_put_int(row, rate, (int64_t)((double)growth * scale / (double)elapsed + 0.5));
}

static void add_rates(json_t *rows, const json_t *earlier_rows)
{
    auto_json *earlier = json_object();
    size_t i;
    json_t *row;
    json_array_foreach (earlier_rows, i, row)
        json_object_set(earlier, json_text_at(row, "sessionId"), row);
    json_array_foreach (rows, i, row) {
        const json_t *before = json_object_get(earlier, json_text_at(row, "sessionId"));
        put_rate(row, before, "cpuMs", "cpuPercent", 100);
        put_rate(row, before, "ingressBytes", "ingressBytesPerSecond", 1000);
        put_rate(row, before, "egressBytes", "egressBytesPerSecond", 1000);
    }
}

/* Returns {pool, disk, sandboxes}, with rates if there is an `earlier` one, or NULL. */
static json_t *take_reading(struct client *client, const json_t *earlier, struct error *err)
{
    auto_json *status = client_call(client, "GET", "/sandlot/v1/status", NULL, err);
    auto_json *stats = status ? client_call(client, "GET", "/sandlot/v1/stats", NULL, err) : NULL;
    if (!stats)
        return NULL;
    json_t *rows = json_array();
    json_array_extend(rows, json_object_get(stats, "sandboxes"));
    if (earlier)
        add_rates(rows, json_object_get(earlier, "sandboxes"));
    return JSON("{sO* sO* so}", "pool", json_object_get(status, "pool"), "disk",
                json_object_get(status, "disk"), "sandboxes", rows);
}

static double weight_of(const json_t *row, const struct order *order)
{
    return (double)json_int_at(row, order->fields[0]) + (double)json_int_at(row, order->fields[1]);
}

static int compare_rows(const void *first, const void *second, void *order)
{
    const json_t *a = *(json_t *const *)first, *b = *(json_t *const *)second;
    double lead = weight_of(a, order) - weight_of(b, order);
    if (lead != 0)
        return lead > 0 ? -1 : 1;
    return strcmp(json_text_at(a, "name"), json_text_at(b, "name"));
}

/* Returns copies of the reading's first `limit` rows in that order. */
static json_t *sorted_rows(const json_t *reading, const struct order *order, size_t limit)
{
    const json_t *rows = json_object_get(reading, "sandboxes");
    size_t count = json_array_size(rows);
    auto_free json_t **items = must(calloc(count + 1, sizeof(json_t *)));
    for (size_t i = 0; i < count; i++)
        items[i] = json_array_get(rows, i);
    qsort_r(items, count, sizeof(json_t *), compare_rows, (void *)order);
    json_t *sorted = json_array();
    for (size_t i = 0; i < MIN(count, limit); i++)
        json_array_append_new(sorted, json_copy(items[i]));
    return sorted;
}

static void print_head(const json_t *reading)
{
    const json_t *rows = json_object_get(reading, "sandboxes");
    const json_t *pool = json_object_get(reading, "pool"), *disk = json_object_get(reading, "disk");
    int64_t cpu = 0, memory = 0;
    for (size_t i = 0; i < json_array_size(rows); i++) {
        cpu += json_int_at(json_array_get(rows, i), "cpuPercent");
        memory += json_int_at(json_array_get(rows, i), "memoryBytes");
    }
    auto_buf head = {0};
    buf_printf(&head, "%zu running, using %" PRId64 "%% of a core and ", json_array_size(rows),
               cpu);
    format_bytes(memory, &head);
    buf_printf(&head, "\nPool: %" PRId64 "/%" PRId64 " ready, %" PRId64 " hit, %" PRId64 " missed",
               json_int_at(pool, "ready"), json_int_at(pool, "wanted"), json_int_at(pool, "hits"),
               json_int_at(pool, "misses"));
    buf_add_text(&head, "   Disk: ");
    format_bytes(json_int_at(disk, "freeBytes"), &head);
    buf_add_text(&head, " free of ");
    format_bytes(json_int_at(disk, "totalBytes"), &head);
    if (json_bool_at(disk, "low"))
        buf_printf(&head, ", %sLOW%s", style(STYLE_BAD), style(STYLE_PLAIN));
    printf("%s\n\n", head.data);
}

static int show_once(const struct args *args, struct client *client, const json_t *first,
                     const struct order *order, int64_t interval_ms, struct error *err)
{
    if (json_array_size(json_object_get(first, "sandboxes")) > 0)
        sleep_ms(interval_ms);
    auto_json *reading = take_reading(client, first, err);
    if (!reading)
        return -1;
    json_t *rows = sorted_rows(reading, order, SIZE_MAX);
    json_object_set_new(reading, "sandboxes", rows);
    if (args_value(args, "json")) {
        print_json(reading);
        return 0;
    }
    print_head(reading);
    print_report(args, rows, columns);
    return 0;
}

/* Readings are taken by a thread, so that keys and signals work while the server hangs. */
struct feed {
    struct client client;
    int64_t interval_ms;
    int news_fd;

    pthread_mutex_t lock;
    json_t *reading;    /* the last that succeeded */
    struct error fault; /* of the last try; its status is 0 if there was none */
};

static void *take_readings(void *argument)
{
    struct feed *feed = argument;
    for (int64_t pause = MIN(feed->interval_ms, FIRST_INTERVAL_MS);; pause = feed->interval_ms) {
        sleep_ms(pause);
        struct error err;
        json_t *reading = take_reading(&feed->client, feed->reading, &err);
        HOLD(&feed->lock);
        feed->fault = reading ? (struct error){0} : err;
        if (reading) {
            json_decref(feed->reading);
            feed->reading = reading;
        }
        eventfd_write(feed->news_fd, 1);
    }
    return NULL;
}

static void cut_text(json_t *row, const char *field, int width)
{
    const char *text = json_text_at(row, field);
    if (strlen(text) > (size_t)width)
        json_object_set_new(row, field, json_sprintf("%.*s~", width - 1, text));
}

/* A narrow screen loses the details first, then the project, then the end of the name. */
static void fit_rows(json_t *rows, int width)
{
    size_t i;
    json_t *row;
    int longest = 0, room = width - FIGURES_WIDTH;
    json_array_foreach (rows, i, row)
        longest = MAX(longest, (int)strnlen(json_text_at(row, "name"), (size_t)width));
    json_array_foreach (rows, i, row) {
        cut_text(row, "name", MAX(room, NAME_WIDTH_MIN));
        cut_text(row, "project", PROJECT_WIDTH - 2);
        if (room - longest < PROJECT_WIDTH)
            json_object_del(row, "project");
        if (room - longest < PROJECT_WIDTH + DETAILS_WIDTH) {
            json_object_del(row, "isolation");
            json_object_del(row, "vcpus");
        }
    }
}

static void draw(const struct args *args, struct feed *feed, const struct order *order)
{
    struct winsize size = {0};
    ioctl(STDOUT_FILENO, TIOCGWINSZ, &size);
    int width = size.ws_col ? size.ws_col : 80, height = size.ws_row ? size.ws_row : 24;
    HOLD(&feed->lock);
    auto_json *rows = sorted_rows(feed->reading, order, (size_t)MAX(1, height - FIXED_LINES));
    size_t hidden =
        json_array_size(json_object_get(feed->reading, "sandboxes")) - json_array_size(rows);
    fit_rows(rows, width);
    fputs(SCREEN_CLEAR, stdout);
    print_head(feed->reading);
    print_report(args, rows, columns);
    text_make_printable(feed->fault.message);
    if (feed->fault.status) {
        printf("%sNot up to date: %s", style(STYLE_BAD), feed->fault.message);
    } else {
        printf("%s%sBy %s. Sort: c cpu, m memory, n network, a name. q quits", style(STYLE_DIM),
               hidden > 0 ? PATH("%zu more. ", hidden) : "", order->name);
    }
    fputs(style(STYLE_PLAIN), stdout);
    fflush(stdout);
}

struct screen {
    bool has_keys;
    struct termios mode; /* as it was found */
};

static void screen_enter(struct screen *screen)
{
    screen->has_keys = tcgetattr(STDIN_FILENO, &screen->mode) == 0;
    struct termios mode = screen->mode;
    mode.c_lflag &= ~(tcflag_t)(ICANON | ECHO);
    mode.c_cc[VMIN] = 1;
    mode.c_cc[VTIME] = 0;
    if (screen->has_keys)
        tcsetattr(STDIN_FILENO, TCSADRAIN, &mode);
    fputs(SCREEN_ENTER, stdout);
}

static void screen_leave(struct screen *screen)
{
    fputs(SCREEN_LEAVE, stdout);
    fflush(stdout);
    if (screen->has_keys)
        tcsetattr(STDIN_FILENO, TCSAFLUSH, &screen->mode);
}

/* Returns false to quit. A sequence such as an arrow's is read whole, and means nothing. */
static bool read_keys(const struct order **order)
{
    char keys[64];
    ssize_t count = read(STDIN_FILENO, keys, sizeof keys);
    for (ssize_t k = 0; k < count && keys[k] != '\033'; k++) {
        if (keys[k] == 'q')
            return false;
        for (size_t i = 0; i < ARRAY_LEN(orders); i++)
            if (orders[i].key == keys[k])
                *order = &orders[i];
    }
    return count > 0;
}

/* Returns the signal if it ends us, or 0. */
static int take_signal(int signal_fd, struct screen *screen)
{
    struct signalfd_siginfo signal;
    if (read(signal_fd, &signal, sizeof signal) != sizeof signal || signal.ssi_signo == SIGWINCH)
        return 0;
    if (signal.ssi_signo != SIGTSTP)
        return (int)signal.ssi_signo;
    screen_leave(screen);
    raise(SIGSTOP);
    screen_enter(screen);
    return 0;
}

static int show_live(const struct args *args, struct feed *feed, const struct order *order,
                     struct error *err)
{
    sigset_t signals = signals_held();
    sigaddset(&signals, SIGWINCH);
    sigaddset(&signals, SIGTSTP);
    pthread_sigmask(SIG_BLOCK, &signals, NULL);
    auto_fd signal_fd = signalfd(-1, &signals, SFD_CLOEXEC);
    if (signal_fd < 0 || (feed->news_fd = eventfd(0, EFD_CLOEXEC)) < 0 ||
        thread_start(take_readings, feed, NULL) < 0)
        return fail_internal(err, "start watching: %m");
    /* A frame in one write does not flicker. */
    static char frame[64 * KIB];
    setvbuf(stdout, frame, _IOFBF, sizeof frame);

    struct screen screen = {0};
    screen_enter(&screen);
    int ended_by = 0;
    while (!ended_by) {
        draw(args, feed, order);
        struct pollfd fds[] = {{screen.has_keys ? STDIN_FILENO : -1, POLLIN, 0},
                               {signal_fd, POLLIN, 0},
                               {feed->news_fd, POLLIN, 0}};
        poll(fds, ARRAY_LEN(fds), -1);
        if (fds[0].revents && !read_keys(&order))
            break;
        if (fds[1].revents)
            ended_by = take_signal(signal_fd, &screen);
        if (fds[2].revents)
            eventfd_read(feed->news_fd, &(eventfd_t){0});
    }
    screen_leave(&screen);
    /* The feed may be in a call, so the libraries' exit handlers must not run. */
    _exit(ended_by ? 128 + ended_by : 0);
}

static const struct order *order_named(const char *name)
{
    for (size_t i = 0; i < ARRAY_LEN(orders); i++)
        if (!name || text_equal(orders[i].name, name))
            return &orders[i];
    return NULL;
}

static int top(const struct home *home, const struct args *args, struct error *err)
{
    bool is_live = is_capable_terminal(STDOUT_FILENO) && !args_value(args, "json");
    const struct order *order = order_named(args_value(args, "sort"));
    const char *interval = args_value(args, "interval");
    int64_t interval_ms = is_live ? INTERVAL_MS : FIRST_INTERVAL_MS;
    if (!order)
        return fail_usage(err, "--sort must be cpu, memory, network or name");
    if (interval && (!text_to_duration_ms(interval, &interval_ms) ||
                     interval_ms < INTERVAL_MIN_MS || interval_ms > INTERVAL_MAX_MS))
        return fail_usage(err, "--interval needs a time from 100ms to 1h, such as 5s");

    auto_client client = {0};
    auto_json *first =
        connect_server(home, args, &client, err) < 0 ? NULL : take_reading(&client, NULL, err);
    if (!first)
        return -1;
    if (!is_live)
        return show_once(args, &client, first, order, interval_ms, err);
    struct feed feed = {client_copy(&client), interval_ms, .lock = PTHREAD_MUTEX_INITIALIZER,
                        .reading = first};
    client_close(&client);
    return show_live(args, &feed, order, err);
}

const struct verb verb_top = {
    .name = "top",
    .summary = "Watch the CPU, memory and traffic of running sandboxes",
    .details =
        "On a terminal it is live: c, m, n and a sort, and q quits. Otherwise it prints one\n"
        "table. It covers every project that the token reaches, unless --project names one.\n",
    .flags = {(const struct flag[]){
                  {"sort", 0, "ORDER", "cpu, memory, network or name (cpu)"},
                  {"interval", 0, "TIME", "between readings (2s, or 1s for one table)"},
                  {0}},
              json_flags},
    .run = top,
};
