#include "worker/supervisor/job/salvage.h"

#include "base/io.h"
#include "base/snapshot.h"

enum {
    HEADER_BYTES = 10, /* the most that msgpack adds to a name and its bytes */
};

struct salvage {
    struct report *report;
    size_t sent_len; /* of the artifacts that the cell sent itself */
    int64_t files_left;
};

static bool was_sent(const struct salvage *salvage, struct span path) {
    struct span rest = span_at(salvage->report->outcome.artifacts.data, salvage->sent_len);
    for (struct wire_item name, content; wire_next_pair(&rest, &name, &content);)
        if (span_equal(name.body, path))
            return true;
    return false;
}

static bool keep_if_it_fits(void *context, int fd, uint64_t size, struct span path) {
    struct salvage *salvage = context;
    struct outcome *outcome = &salvage->report->outcome;
    CLEANUP(buf_free) struct buf content = {0};
    /* A thread of the job may still be writing, so the reading has a limit of its own. */
    if (size + path.len + HEADER_BYTES <= report_room(salvage->report) && !was_sent(salvage, path) &&
        read_all(fd, size, &content) == 0) {
        wire_put_text(&outcome->artifacts, path);
        wire_put_bin(&outcome->artifacts, buf_span(&content));
        outcome->artifact_count++;
    }
    return --salvage->files_left > 0;
}

void salvage_files(struct report *report, const char *folder, int64_t most_files) {
    /* Each file is looked for among those that were sent, and a hostile cell can have sent millions. */
    if ((int64_t)report->outcome.artifact_count > most_files)
        return;
    struct salvage salvage = {report, report->outcome.artifacts.len, most_files};
    snapshot_each_change(folder, buf_span(&report->snapshot), keep_if_it_fits, &salvage);
}
