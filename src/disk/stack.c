#include "disk/stack.h"

#include "disk/qcow2.h"

/* A page each for the header, the table of counts, its first block and the L1 table. */
#define FIXED_BYTES (4 * SPARSE_PAGE)
#define COPY_MAX (16 * MIB)

int stack_open(const int *fds, size_t count, struct stack *stack, struct error *err)
{
    *stack = (struct stack){must(calloc(count, sizeof *stack->layers)), count};
    for (size_t i = 0; i < count; i++) {
        if (qcow2_open(fds[i], &stack->layers[i], err) < 0)
            return -1;
        if (stack->layers[i].size != stack->layers[0].size)
            return fail_input(err, "the layers are of disks of different sizes");
    }
    stack->size = stack->layers[0].size;
    return 0;
}

void stack_close(struct stack *stack)
{
    for (size_t i = 0; i < stack->count; i++)
        qcow2_close(&stack->layers[i]);
    free(stack->layers);
}

/* One L2 table as the run shows it. */
struct view {
    uint64_t entries[L2_ENTRIES], scratch[L2_ENTRIES];
    struct qcow2_reader *owners[L2_ENTRIES];
};

/* Returns 0 if no layer has that table. */
static int load_view(struct stack *stack, int64_t table, struct view *view, struct error *err)
{
    bool found = false;
    for (struct qcow2_reader *it = stack->layers; it < stack->layers + stack->count; it++) {
        if (!it->l1[table])
            continue;
        if (qcow2_read_table(it, table, view->scratch, err) < 0)
            return -1;
        for (int64_t i = 0; i < L2_ENTRIES; i++) {
            if (found && !view->scratch[i])
                continue;
            view->entries[i] = view->scratch[i];
            view->owners[i] = it;
        }
        found = true;
    }
    return found;
}

static int find_data(struct qcow2_reader *layer, off_t from, off_t to, struct extent *ret,
                     struct error *err)
{
    int found = sparse_find(&layer->file, (struct extent){from, to}, ret);
    return found < 0 ? fail_internal(err, "look for holes in a layer: %m") : found;
}

int stack_walk(struct stack *stack, cluster_visitor *visit, void *context, struct error *err)
{
    auto_free struct view *view = NEW(struct view);
    for (int64_t table = 0; table < L1_ENTRIES(stack->size); table++) {
        int loaded = load_view(stack, table, view, err);
        if (loaded < 0)
            return -1;
        for (int64_t i = 0; loaded && i < L2_ENTRIES; i++) {
            if (!view->entries[i])
                continue;
            struct qcow2_reader *owner = view->owners[i];
            off_t at = (off_t)view->entries[i];
            int has_data = view->entries[i] == ENTRY_ZEROS
                               ? 0
                               : find_data(owner, at, at + CLUSTER, &(struct extent){0}, err);
            if (has_data < 0 ||
                visit(context, table * L2_ENTRIES + i, has_data ? owner : NULL, at, err) < 0)
                return -1;
        }
    }
    return 0;
}

struct merge {
    struct qcow2_writer *writer;
    bool is_bottom;
    /* A copy that waits, in case the next one continues it. */
    int from_fd;
    off_t from, to, len;
};

static int flush_copy(struct merge *merge, struct error *err)
{
    while (merge->len > 0) {
        ssize_t n = copy_file_range(merge->from_fd, &merge->from, merge->writer->fd, &merge->to,
                                    (size_t)merge->len, 0);
        if (n <= 0)
            return n < 0 ? fail_internal(err, "copy clusters: %m")
                         : fail_input(err, "it is cut short");
        merge->len -= n;
    }
    return 0;
}

static int copy(struct merge *merge, int from_fd, struct extent data, off_t to, struct error *err)
{
    if (from_fd != merge->from_fd || data.start != merge->from + merge->len ||
        to != merge->to + merge->len || merge->len >= COPY_MAX) {
        if (flush_copy(merge, err) < 0)
            return -1;
        merge->from_fd = from_fd;
        merge->from = data.start;
        merge->to = to;
    }
    merge->len += data.end - data.start;
    return 0;
}

static int merge_cluster(void *context, int64_t index, struct qcow2_reader *layer, off_t offset,
                         struct error *err)
{
    struct merge *merge = context;
    if (!layer && merge->is_bottom)
        return 0;
    off_t to = layer ? qcow2_add(merge->writer, index) : qcow2_add_zeros(merge->writer, index);
    if (to < 0)
        return fail_internal(err, "write a table: %m");
    /* The kernel would fill in the holes. */
    int found = 0;
    struct extent data = {.end = offset};
    while (layer && (found = find_data(layer, data.end, offset + CLUSTER, &data, err)) > 0)
        if (copy(merge, layer->file.fd, data, to + data.start - offset, err) < 0)
            return -1;
    return found;
}

int stack_merge(struct stack *stack, bool is_bottom, int fd, struct error *err)
{
    auto_qcow2_writer writer = {0};
    struct merge merge = {.writer = &writer, .is_bottom = is_bottom, .from_fd = -1};
    if (qcow2_begin(&writer, fd, stack->size) < 0)
        return fail_internal(err, "begin a layer: %m");
    if (stack_walk(stack, merge_cluster, &merge, err) < 0 || flush_copy(&merge, err) < 0)
        return -1;
    return qcow2_finish(&writer) < 0 ? fail_internal(err, "write the tables: %m") : 0;
}

struct tally {
    bool is_bottom;
    int64_t bytes, table_page;
};

static int measure_cluster(void *context, int64_t index, struct qcow2_reader *layer, off_t offset,
                           struct error *err)
{
    struct tally *tally = context;
    if (!layer && tally->is_bottom)
        return 0;
    int64_t table_page = 8 * index / SPARSE_PAGE;
    if (table_page != tally->table_page)
        tally->bytes += SPARSE_PAGE;
    tally->table_page = table_page;
    int found = 0;
    struct extent data = {.end = offset};
    while (layer && (found = find_data(layer, data.end, offset + CLUSTER, &data, err)) > 0)
        tally->bytes += data.end - data.start;
    return found;
}

int64_t stack_measure(struct stack *stack, bool is_bottom, struct error *err)
{
    struct tally tally = {is_bottom, FIXED_BYTES, -1};
    return stack_walk(stack, measure_cluster, &tally, err) < 0 ? -1 : tally.bytes;
}
