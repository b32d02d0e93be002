#include "queue/upload.h"

#include "base/clock.h"
#include "base/io.h"
#include "queue/scripts.h"

#include <inttypes.h>

enum {
    CHUNK_LIFE_S = 600,
    RENEW_MS = CHUNK_LIFE_S * 1000 / 4,
};

/* Cuts parts into chunks. */
struct cutter {
    const struct span *parts, *end;
    size_t offset;   /* into the first part */
    struct buf seam; /* for a chunk that spans parts */
};

struct upload upload_new(void) {
    struct upload upload = {0};
    random_hex(upload.name, sizeof upload.name);
    return upload;
}

char *upload_key_prefix(const char *queue, const char *name) {
    CLEANUP(free_pointer) char *suffix = xasprintf("chunk:%s:", name);
    return queue_key(queue, suffix);
}

/* Empty at the end. */
static struct span next_chunk(struct cutter *cutter) {
    cutter->seam.len = 0;
    while (cutter->parts < cutter->end && cutter->seam.len < UPLOAD_CHUNK_BYTES) {
        size_t left = cutter->parts->len - cutter->offset, room = UPLOAD_CHUNK_BYTES - cutter->seam.len;
        if (left == 0) {
            cutter->parts++;
            cutter->offset = 0;
            continue;
        }
        struct span piece = span_at(cutter->parts->data + cutter->offset, left < room ? left : room);
        cutter->offset += piece.len;
        if (piece.len == UPLOAD_CHUNK_BYTES)
            return piece;
        buf_add_span(&cutter->seam, piece);
    }
    return buf_span(&cutter->seam);
}

static int put_chunk(struct conn *conn, const struct upload *upload, struct span chunk, struct error *err) {
    CLEANUP(free_pointer) char *prefix = upload_key_prefix(conn_queue(conn), upload->name);
    struct request request = {0};
    request_add_str(&request, "SET");
    request_addf(&request, "%s%" PRId64, prefix, upload->chunks);
    request_add(&request, chunk);
    request_add_str(&request, "EX");
    request_add_int(&request, CHUNK_LIFE_S);
    int result = conn_call(conn, &request, NULL, err);
    if (result != -ENOSPC || upload->when_full != UPLOAD_OVERFILL)
        return result;

    script_begin(&request, "chunk_put", conn_queue(conn));
    request_add_str(&request, upload->name);
    request_add_int(&request, upload->chunks);
    request_add(&request, chunk);
    request_add_int(&request, CHUNK_LIFE_S);
    return conn_call(conn, &request, NULL, err);
}

static int expire_chunks(struct conn *conn, const struct upload *upload, int seconds, struct error *err) {
    struct request request = {0};
    script_begin(&request, "chunk_expire", conn_queue(conn));
    request_add_str(&request, upload->name);
    request_add_int(&request, upload->chunks);
    request_add_int(&request, seconds);
    return conn_call(conn, &request, NULL, err);
}

/* Other uploads may be filling the same room, so this comes before each chunk, and asks for all that is left
 * to send. The first to give up frees its chunks for the others. It clears `limited` where Redis has no
 * limit. */
static int check_room(struct conn *conn, uint64_t bytes, bool *limited, struct error *err) {
    struct request request = {0};
    script_begin(&request, "room", conn_queue(conn));
    CLEANUP(buf_free) struct buf answer = {0};
    int result = script_ask(conn, &request, &answer, err);
    if (result < 0)
        return result;
    struct wire_item room = wire_read(buf_span(&answer));
    *limited = room.type != WIRE_NIL;
    if (*limited && (uint64_t)room.integer < bytes)
        return fail(err, ENOSPC, "Redis has no room for %" PRIu64 " more bytes of results", bytes);
    return 0;
}

int upload_send(struct conn *conn, struct upload *upload, const struct span *parts, size_t count,
                struct error *err) {
    uint64_t total = 0, done = 0;
    for (size_t i = 0; i < count; i++)
        total += parts[i].len;
    struct cutter cutter = {parts, parts + count};
    int64_t renewed_ms = now_ms();
    bool limited = upload->when_full == UPLOAD_LEAVE_ROOM;
    int result = 0;
    for (upload->chunks = 0; result == 0 && done < total; upload->chunks++) {
        struct span chunk = next_chunk(&cutter);
        if (limited)
            result = check_room(conn, total - done, &limited, err);
        if (result == 0)
            result = put_chunk(conn, upload, chunk, err);
        done += chunk.len;
        if (result == 0 && now_ms() - renewed_ms > RENEW_MS) {
            renewed_ms = now_ms();
            result = expire_chunks(conn, upload, CHUNK_LIFE_S, err);
        }
        if (upload->progress)
            upload->progress(upload->context, result == 0 ? done : total, total);
    }
    buf_free(&cutter.seam);
    if (result < 0 && result != -ENOTCONN)
        expire_chunks(conn, upload, 0, &(struct error){0});
    return result;
}
