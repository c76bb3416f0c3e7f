#include "access/audit.h"

#include <fcntl.h>
#include <stdio.h>

#include "access/audit_table.h"
#include "base/io.h"
#include "base/log.h"

#define SCAN_MAX (16 * MIB)

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

int audit_append(const struct core *core, const struct token *token, const struct project *project,
                 json_t *event, struct error *err)
{
    auto_json *line =
        JSON("{sI ss ss ss ss}", "time", (json_int_t)epoch_ms(), "token", token->name, "tokenId",
             token->id, "project", project->name, "projectId", project->id);
    if (log_request())
        json_put_text(line, "requestId", log_request());
    json_object_update_new(line, event);
    auto_buf text = {0};
    json_append(line, &text);
    buf_add_text(&text, "\n");

    /* A line that a full disk cut short must not swallow the next one. */
    HOLD(&lock);
    auto_fd fd =
        open(HOME_AUDIT_LOG(&core->host.home), O_RDWR | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    off_t size = fd < 0 ? 0 : lseek(fd, 0, SEEK_END);
    char last = '\n';
    if (fd < 0 || (size > 0 && pread(fd, &last, 1, size - 1) < 0) ||
        (last != '\n' && write(fd, "\n", 1) < 0) ||
        io_write_all(fd, buf_bytes(&text), NO_DEADLINE) < 0)
        return fail(err, 503, "unavailable", "cannot write the audit log: %m");
    return 0;
}

void audit_await_writer(void)
{
    HOLD(&lock);
}

bool audit_query_wants(const struct audit_query *query, const json_t *event)
{
    return event && json_int_at(event, "time") >= query->since &&
           (!query->project_ids ||
            json_object_get(query->project_ids, json_text_at(event, "projectId")));
}

static void stream_drop(FILE **stream)
{
    if (*stream)
        fclose(*stream);
}

int audit_read(const struct core *core, struct audit_query *query, json_t *into, struct error *err)
{
    if (in_cluster(core))
        return audit_table_read(core, query, into, err);
    CLEANUP(stream_drop) FILE *log = fopen(HOME_AUDIT_LOG(&core->host.home), "re");
    if (log ? fseeko(log, query->offset, SEEK_SET) < 0 : errno != ENOENT)
        return fail_internal(err, "read the audit log: %m");
    auto_free char *line = NULL;
    size_t capacity = 0;
    for (int64_t end = query->offset + SCAN_MAX;
         query->offset < end && json_array_size(into) < query->limit;) {
        ssize_t len = log ? getline(&line, &capacity, log) : -1;
        if (len <= 0) {
            query->offset = -1;
            break;
        }
        query->offset += len;
        auto_json *event = json_parse_object(bytes_of(line, (size_t)len));
        if (audit_query_wants(query, event))
            json_array_append(into, event);
    }
    return 0;
}
