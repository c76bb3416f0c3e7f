#include "broker/exchange.h"

#include <nghttp2/nghttp2.h>
#include <stdio.h>

#include "base/text.h"
#include "policy/shape.h"

#define ATTEMPTS_MAX 3

struct exchange *exchange_new(struct exchanges *all)
{
    struct exchange *exchange = NEW(struct exchange);
    exchange->all = all;
    all->count++;
    return exchange;
}

static void move_to(struct exchange *exchange, enum exchange_place place)
{
    if (exchange->place == EXCHANGE_WAITING)
        TAILQ_REMOVE(&exchange->all->waiting, exchange, queue);
    exchange->place = place;
    if (place == EXCHANGE_WAITING)
        TAILQ_INSERT_TAIL(&exchange->all->waiting, exchange, queue);
}

void exchange_release(struct exchange *exchange)
{
    move_to(exchange, EXCHANGE_HERE);
    if (!exchange->abandoned)
        return;
    exchange->all->count--;
    message_free(&exchange->request);
    message_free(&exchange->response);
    buf_free(&exchange->host);
    buf_free(&exchange->interims);
    free(exchange);
}

void exchange_abandon(struct exchange **pointer)
{
    struct exchange *exchange = TAKE(*pointer);
    if (!exchange)
        return;
    exchange->abandoned = true;
    if (exchange->place != EXCHANGE_CARRIED)
        exchange_release(exchange);
}

void exchange_enqueue(struct exchange *exchange)
{
    move_to(exchange, EXCHANGE_WAITING);
}

void exchange_carry(struct exchange *exchange)
{
    exchange->attempts++;
    move_to(exchange, EXCHANGE_CARRIED);
}

const char *exchange_forward_url(const struct exchange *exchange)
{
    const struct rule *rule = exchange->rule;
    return rule && rule->action == RULE_FORWARD ? rule->forward_url : NULL;
}

bool exchange_is_cancelled(const struct exchange *exchange)
{
    return exchange->abandoned && !(exchange->request.ended && exchange->response.ended);
}

bool exchange_forbids_body(const struct exchange *exchange)
{
    return exchange->status == 204 || exchange->status == 304 ||
           text_equal(exchange->method, "HEAD");
}

void exchange_report(const struct exchange *exchange, bool refused, const char *problem)
{
    const struct broker_flow *flow = exchange->all->flow;
    const char *method = shape_is_token(exchange->method) ? exchange->method : NULL;
    flow->host->report(flow->flow,
                       &(struct broker_event){method, exchange->rule, refused, problem});
}

/* Ends a response of our own, whose body is in place. */
static void conclude(struct exchange *exchange, int status, const char *type)
{
    struct message *response = &exchange->response;
    exchange->status = status;
    if (type) {
        fields_drop(&response->fields, "content-type");
        fields_add(&response->fields, "Content-Type", type);
    }
    if (status != 204 && status != 304) {
        char length[24];
        snprintf(length, sizeof(length), "%zu", response->body.len);
        fields_add(&response->fields, "Content-Length", length);
    }
    if (exchange_forbids_body(exchange))
        response->body.len = 0;
    response->has_head = response->ended = true;
}

void exchange_answer(struct exchange *exchange, const struct rule *rule)
{
    for (size_t i = 0; i < rule->header_count; i++)
        fields_add(&exchange->response.fields, rule->headers[i].name, rule->headers[i].value);
    exchange->response.body = rule->body;
    conclude(exchange, rule->status, rule->content_type);
}

static void answer_with_problem(struct exchange *exchange, int status, const char *problem)
{
    struct message *response = &exchange->response;
    message_free(response);
    buf_printf(&response->store, "sandlot: %s\n", problem);
    response->body = buf_bytes(&response->store);
    conclude(exchange, status, "text/plain; charset=utf-8");
}

void exchange_refuse(struct exchange *exchange, const struct error *err)
{
    exchange_report(exchange, err->status < 500, err->message);
    answer_with_problem(exchange, err->status, err->message);
}

void exchange_got_head(struct exchange *exchange)
{
    struct message *response = &exchange->response;
    message_drop_hop_by_hop(response);
    if (exchange->status < 200 || exchange->status == 204)
        fields_drop(&response->fields, "content-length");
    response->has_head = exchange->status >= 200 || exchange->is_tunnel;
    if (response->has_head)
        return;
    /* They are hints, so those of an upstream that never stops can be dropped. */
    if (exchange->interims.len < FIELDS_SIZE_MAX) {
        buf_add_uint(&exchange->interims, 4, (uint64_t)exchange->status);
        buf_add_uint(&exchange->interims, 4, response->fields.len);
        buf_add(&exchange->interims, response->fields.data, response->fields.len);
    }
    message_free(response);
}

bool exchange_take_interim(struct exchange *exchange, int *ret_status, struct bytes *ret_fields)
{
    struct bytes rest = buf_bytes(&exchange->interims), taken;
    uint32_t status, len;
    if (!bytes_take(&rest, exchange->interims_taken, &taken) || !bytes_take_u32(&rest, &status) ||
        !bytes_take_u32(&rest, &len) || !bytes_take(&rest, len, ret_fields))
        return false;
    exchange->interims_taken = exchange->interims.len - rest.len;
    *ret_status = (int)status;
    return true;
}

/* A guest that has gone, or is going, is the cause of what the upstream did next. */
static bool guest_is_waiting(const struct exchange *exchange)
{
    return !exchange->abandoned && !exchange->guest_finished;
}

void exchange_cut(struct exchange *exchange, uint32_t code, const char *problem)
{
    if (!exchange->response.ended && guest_is_waiting(exchange))
        exchange_report(exchange, false, problem);
    exchange->is_cut = true;
    exchange->cut_code = exchange->response.ended   ? NGHTTP2_NO_ERROR
                         : code == NGHTTP2_NO_ERROR ? NGHTTP2_INTERNAL_ERROR
                                                    : code;
    exchange_release(exchange);
}

void exchange_fail(struct exchange *exchange, const char *problem)
{
    if (exchange->response.has_head) {
        exchange_cut(exchange, NGHTTP2_INTERNAL_ERROR, problem);
        return;
    }
    if (guest_is_waiting(exchange))
        exchange_report(exchange, false, problem);
    answer_with_problem(exchange, 502, problem);
    exchange_release(exchange);
}

bool exchange_is_repeatable(const struct exchange *exchange)
{
    static const char *const idempotent[] = {"GET", "HEAD", "OPTIONS", "PUT", "DELETE"};
    for (size_t i = 0; i < ARRAY_LEN(idempotent); i++)
        if (text_equal(exchange->method, idempotent[i]))
            return true;
    return false;
}

bool exchange_retry(struct exchange *exchange)
{
    if (!guest_is_waiting(exchange) || exchange->attempts >= ATTEMPTS_MAX ||
        exchange->request.taken > 0 || exchange->status != 0)
        return false;
    message_free(&exchange->response);
    exchange_enqueue(exchange);
    return true;
}
