#include "queue/frames.h"

#include "queue/scripts.h"
#include "schemas/frame.h"
#include "schemas/job.h"
#include "schemas/reply.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    STAGED_LIFE_S = 60,
};

struct put {
    const char *name; /* "" for none */
    int hold_s;
    struct span bytes;
    struct upload upload;
    struct hash id;
    struct span summary;
    bool is_file; /* The bytes need not be a frame. */
};

void frame_info_free(struct frame_info *info) {
    free(info->name);
    buf_free(&info->summary);
    buf_free(&info->made_by);
    *info = (struct frame_info){0};
}

/* False where the script answered nil. */
static bool read_info(struct span packed, struct frame_info *ret) {
    struct wire_item map = wire_read(packed), made_by = wire_get(map, "made_by");
    struct span name = wire_get_str(map, "name");
    struct frame_info info = {0};
    if (!hash_parse(wire_get_str(map, "id"), &info.id))
        return false;
    info.name = name.data ? span_dup(name) : NULL;
    info.size = (uint64_t)wire_get(map, "size").integer;
    info.total_size = (uint64_t)wire_get(map, "total_size").integer;
    info.version = wire_get(map, "version").integer;
    info.created_ms = wire_get(map, "created_ms").integer;
    buf_add_span(&info.summary, wire_get(map, "summary").raw);
    if (made_by.type == WIRE_MAP)
        buf_add_span(&info.made_by, made_by.raw);
    snprintf(info.stored.name, sizeof info.stored.name, "%.*s", SPAN_ARGS(wire_get_str(map, "upload")));
    info.stored.chunks = wire_get(map, "chunks").integer;
    *ret = info;
    return true;
}

/* -ENOENT where Redis lacks the bytes. */
static int commit(struct conn *conn, const struct put *put, struct frame_info *ret, struct error *err) {
    struct request request = {0};
    script_begin(&request, "frame_put", conn_queue(conn));
    request_add_str(&request, put->id.text);
    request_add_str(&request, put->name);
    request_add_int(&request, put->hold_s);
    if (put->upload.chunks > 0) {
        request_add_str(&request, put->upload.name);
        request_add_int(&request, put->upload.chunks);
        request_add_int(&request, (int64_t)put->bytes.len);
        request_add(&request, put->summary);
    }
    CLEANUP(buf_free) struct buf answer = {0};
    int result = script_ask(conn, &request, &answer, err);
    if (result < 0)
        return result;
    return read_info(buf_span(&answer), ret) ? 0 : -ENOENT;
}

/* Workers do this too, but there may be none, and whoever is short of room should not have to wait for one.
 */
static int collect_garbage(struct conn *conn, struct error *err) {
    CLEANUP(buf_free) struct buf more = {0};
    int result;
    do {
        struct request request = {0};
        script_begin(&request, "frame_collect", conn_queue(conn));
        result = script_ask(conn, &request, &more, err);
    } while (result == 0 && wire_read(buf_span(&more)).integer);
    return result;
}

static int store(struct conn *conn, struct put *put, struct frame_info *ret, struct error *err) {
    int result = frame_check(put->bytes, &put->summary, err);
    if (result < 0 && !put->is_file)
        return result;
    if (result < 0)
        put->summary = span_of("\x81\xa4kind\xa4"
                               "file");
    put->id = hash_of(put->bytes);
    result = commit(conn, put, ret, err);
    if (result != -ENOENT)
        return result;
    result = collect_garbage(conn, err);
    if (result == 0)
        result = upload_send(conn, &put->upload, &put->bytes, 1, err);
    if (result == -ENOSPC)
        return fail(err, ENOSPC, "Redis has no room for a %s of %zu bytes: remove frames, or raise maxmemory",
                    put->is_file ? "file" : "frame", put->bytes.len);
    if (result == 0)
        result = commit(conn, put, ret, err);
    if (result == -ENOENT)
        return fail(err, ENOTCONN,
                    "Redis lost a part of the frame during the upload, by a restart or eviction");
    return result;
}

int frames_put(struct conn *conn, const char *name, struct span bytes, transfer_progress *progress,
               void *context, struct frame_info *ret, struct error *err) {
    if (!job_name_is_valid(span_of(name)))
        return fail(err, EINVAL, "a frame's name must be " JOB_NAME_RULE ", not \"%s\"", name);
    struct put put = {.name = name, .bytes = bytes, .upload = upload_new()};
    put.upload.progress = progress;
    put.upload.context = context;
    return store(conn, &put, ret, err);
}

int frames_stage(struct conn *conn, struct span bytes, struct hash *ret_id, struct error *err) {
    struct put put = {.name = "", .hold_s = STAGED_LIFE_S, .bytes = bytes, .upload = upload_new()};
    put.upload.when_full = bytes.len > REPLY_SMALL_BULK ? UPLOAD_LEAVE_ROOM : UPLOAD_OVERFILL;
    CLEANUP(frame_info_free) struct frame_info info = {0};
    int result = store(conn, &put, &info, err);
    if (result == 0)
        *ret_id = info.id;
    return result;
}

int frames_hold(struct conn *conn, int hold_s, struct span bytes, transfer_progress *progress, void *context,
                struct frame_info *ret, struct error *err) {
    struct put put = {.name = "", .hold_s = hold_s, .bytes = bytes, .upload = upload_new()};
    put.upload.progress = progress;
    put.upload.context = context;
    return store(conn, &put, ret, err);
}

int frames_hold_file(struct conn *conn, int hold_s, struct span bytes, transfer_progress *progress,
                     void *context, struct error *err) {
    struct put put = {.name = "", .hold_s = hold_s, .bytes = bytes, .upload = upload_new(), .is_file = true};
    put.upload.progress = progress;
    put.upload.context = context;
    CLEANUP(frame_info_free) struct frame_info info = {0};
    return store(conn, &put, &info, err);
}

static int no_such_frame(const char *ref, struct error *err) {
    return fail(err, ENOENT, "there is no frame \"%s\"", ref);
}

int frames_stat(struct conn *conn, const char *ref, const char *run, struct frame_info *ret,
                struct error *err) {
    struct request request = {0};
    script_begin(&request, "frame_stat", conn_queue(conn));
    request_add_str(&request, ref);
    request_add_str(&request, run ? run : "");
    CLEANUP(buf_free) struct buf answer = {0};
    int result = script_ask(conn, &request, &answer, err);
    if (result < 0)
        return result;
    return read_info(buf_span(&answer), ret) ? 0 : no_such_frame(ref, err);
}

static int fetch_chunks(struct conn *conn, const struct frame_info *info, struct hasher *hasher,
                        frame_sink *sink, void *context, struct error *err) {
    CLEANUP(free_pointer) char *prefix = upload_key_prefix(conn_queue(conn), info->stored.name);
    uint64_t left = info->size;
    for (int64_t index = 0; index < info->stored.chunks; index++) {
        struct request request = {0};
        request_add_str(&request, "GET");
        request_addf(&request, "%s%" PRId64, prefix, index);
        CLEANUP(answer_free) redisReply *answer = NULL;
        int result = conn_call(conn, &request, &answer, err);
        if (result < 0)
            return result;
        struct span chunk = answer_span(answer);
        if (!chunk.data)
            return fail(err, ENOENT, "frame %s was removed from Redis, whole or in part", info->id.text);
        if (chunk.len > left)
            return fail(err, EBADMSG, "frame %s is damaged in Redis: it is longer than it was",
                        info->id.text);
        left -= chunk.len;
        hasher_add(hasher, chunk);
        result = sink(context, chunk, err);
        if (result < 0)
            return result;
    }
    return 0;
}

int frames_fetch(struct conn *conn, const struct frame_info *info, frame_sink *sink, void *context,
                 struct error *err) {
    struct hasher *hasher = hasher_new();
    int result = fetch_chunks(conn, info, hasher, sink, context, err);
    struct hash found = hasher_finish(hasher);
    if (result == 0 && strcmp(found.text, info->id.text) != 0)
        return fail(err, EBADMSG, "frame %s is damaged in Redis: its bytes do not match its id",
                    info->id.text);
    return result;
}

struct descent {
    frame_sink *sink;
    void *context;
    struct buf start;
};

static int note_start(void *context, struct span part, struct error *err) {
    struct descent *descent = context;
    size_t lacking = FRAME_ADDITION_START - descent->start.len;
    buf_add(&descent->start, part.data, part.len < lacking ? part.len : lacking);
    return descent->sink(descent->context, part, err);
}

/* Each base is read from bytes that have matched their id, so the first id vouches for them all. */
int frames_fetch_all(struct conn *conn, const struct frame_info *info, frame_sink *sink,
                     frame_is_at_hand *is_at_hand, void *context, struct error *err) {
    struct descent descent = {.sink = sink, .context = context};
    int result = frames_fetch(conn, info, note_start, &descent, err);
    for (struct hash base; result == 0 && frame_base(buf_span(&descent.start), &base);) {
        if (is_at_hand && is_at_hand(context, &base))
            break;
        descent.start.len = 0;
        CLEANUP(frame_info_free) struct frame_info below = {0};
        result = frames_stat(conn, base.text, NULL, &below, err);
        if (result == 0)
            result = frames_fetch(conn, &below, note_start, &descent, err);
    }
    buf_free(&descent.start);
    return result;
}

static int compare_names(const void *left, const void *right) {
    return strcmp(((const struct frame_info *)left)->name, ((const struct frame_info *)right)->name);
}

/* One call a name: the summaries of wide frames are large, and all of them at once could stall Redis. */
int frames_list(struct conn *conn, struct frame_info **ret, size_t *ret_count, struct error *err) {
    struct request request = {0};
    script_begin(&request, "frame_list", conn_queue(conn));
    CLEANUP(buf_free) struct buf answer = {0};
    int result = script_ask(conn, &request, &answer, err);
    if (result < 0)
        return result;
    struct wire_item names = wire_read(buf_span(&answer));
    struct frame_info *infos = xcalloc(names.count + 1, sizeof *infos);
    size_t count = 0;
    for (struct wire_item item; wire_next(&names.body, &item);) {
        CLEANUP(free_pointer) char *name = span_dup(item.body);
        result = frames_stat(conn, name, NULL, &infos[count], err);
        if (result < 0 && result != -ENOENT) {
            while (count > 0)
                frame_info_free(&infos[--count]);
            free(infos);
            return result;
        }
        count += result == 0;
    }
    qsort(infos, count, sizeof *infos, compare_names);
    *ret = infos;
    *ret_count = count;
    return 0;
}

int frames_remove(struct conn *conn, const char *name, struct error *err) {
    struct request request = {0};
    script_begin(&request, "frame_remove", conn_queue(conn));
    request_add_str(&request, name);
    CLEANUP(buf_free) struct buf answer = {0};
    int result = script_ask(conn, &request, &answer, err);
    if (result < 0)
        return result;
    return wire_read(buf_span(&answer)).integer ? collect_garbage(conn, err) : no_such_frame(name, err);
}
