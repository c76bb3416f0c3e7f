#include "egress/journal.h"

#include <fcntl.h>
#include <stdio.h>

#include "base/file.h"
#include "base/io.h"
#include "base/text.h"

#define LOG_MAX (1000 * 1000)
#define USED_MAX 4096
#define APPEND (O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC)

static void put_text(json_t *entry, const char *key, char *text, size_t size)
{
    text[size - 1] = '\0';
    text_make_printable(text);
    if (*text)
        json_put_text(entry, key, text);
}

#define PUT_TEXT(entry, event, member)                                                             \
    put_text(entry, #member, (event)->member, sizeof(event)->member)

static json_t *describe(struct event *event, int64_t number)
{
    static const char *const verdicts[VERDICTS] = {"allowed", "denied", "failed", "closed",
                                                   "reset"};
    static const char *const protocols[PROTOCOLS] = {"tcp", "tls", "postgres", "http",
                                                     "udp", "dns", "icmp",     "other"};
    json_t *entry = JSON("{sI sI ss ss}", "seq", (json_int_t)number, "time", (json_int_t)epoch_ms(),
                         "verdict", verdicts[event->verdict % VERDICTS], "protocol",
                         protocols[event->protocol % PROTOCOLS]);
    PUT_TEXT(entry, event, name);
    if (address_is_set(event->address))
        json_put_text(entry, "address", ADDRESS_TEXT(event->address));
    if (event->port)
        json_put_int(entry, "port", event->port);
    PUT_TEXT(entry, event, rule);
    PUT_TEXT(entry, event, detail);
    if (event->verdict == VERDICT_CLOSED || event->verdict == VERDICT_RESET) {
        json_put_int(entry, "sent", event->sent);
        json_put_int(entry, "received", event->received);
    }
    return entry;
}

static void add_line(struct buf *out, json_t *value)
{
    json_append(value, out);
    json_decref(value);
    buf_add_text(out, "\n");
}

static void write_log(struct journal *journal, const struct buf *line)
{
    if (journal->log_len > 0 && journal->log_len + line->len > LOG_MAX) {
        fd_drop(&journal->log_fd);
        if (rename(journal->log_path, PATH("%s.old", journal->log_path)) < 0)
            unlink(journal->log_path);
        journal->log_len = 0;
    }
    if (journal->log_len == 0)
        journal->log_fd = open(journal->log_path, APPEND, 0600);
    if (journal->log_fd < 0)
        return;
    journal->log_len += line->len;
    io_write_all(journal->log_fd, buf_bytes(line), NO_DEADLINE);
}

static json_t *describe_need(const struct event *event)
{
    char name[HOST_NAME_SIZE];
    bool named =
        name_normalise(bytes_of(event->name, strnlen(event->name, sizeof event->name)), name);
    if (event->need == NEEDS_ADDRESS && address_to_ipv4(event->address, &(uint32_t){0}))
        return JSON("{ss+ ss*}", "cidr", ADDRESS_TEXT(event->address), "/32", "name",
                    named ? name : NULL);
    return JSON("{ss}", "domain", event->need == NEEDS_DOMAIN && named ? name : "*");
}

void journal_note(struct journal *journal, const struct event *event)
{
    if (!journal->used)
        journal->used = json_object();
    auto_buf line = {0};
    add_line(&line, describe_need(event));
    if (json_object_get(journal->used, line.data) || json_object_size(journal->used) > USED_MAX)
        return;
    json_object_set_new(journal->used, line.data, json_true());
    if (json_object_size(journal->used) > USED_MAX)
        add_line(&line, JSON("{sb}", "overflow", true));
    auto_fd fd = open(journal->used_path, APPEND, 0600);
    io_write_all(fd, buf_bytes(&line), NO_DEADLINE);
}

void journal_add(struct journal *journal, struct event *event)
{
    auto_buf line = {0};
    add_line(&line, describe(event, ++journal->last_number));
    journal->verdicts[event->verdict % VERDICTS]++;
    if (event->need != NEEDS_NO_RULE)
        journal_note(journal, event);
    write_log(journal, &line);
}
