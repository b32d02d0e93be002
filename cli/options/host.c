#include "cli/options/host.h"

#include "base/text.h"
#include "worker/confine/landlock.h"

#include <stdlib.h>

const struct option host_options[] = {
    {"cache-dir", "DIR", "where the host's workers share frames (default /dev/shm)", .setting = true},
    {"scratch-dir", "DIR", "for jobs' folders and frames that spill (default $TMPDIR or /tmp)",
     .setting = true},
    {"landlock-abi", "N", "use no Landlock feature newer than this", .setting = true},
    {"no-landlock", NULL, "run without Landlock: jobs can then read and write this user's files",
     .setting = true},
    {"no-huge-pages", NULL, "use less memory, and fork cells more slowly", .setting = true},
    {"no-tuning", NULL, "switch off all tuning, to rule it out as the cause of a fault", .setting = true},
    {0},
};

int args_host(const struct args *args, struct host_choice *ret, struct error *err) {
    int64_t cap = INT32_MAX;
    if (args_int(args, "landlock-abi", 1, INT32_MAX, &cap, err) < 0)
        return -EINVAL;
    int abi = args_flag(args, "no-landlock") ? 0 : landlock_offered_abi();
    *ret = (struct host_choice){
        .landlock_abi = abi < cap ? abi : (int)cap,
        .huge_pages = !args_flag(args, "no-huge-pages"),
        .no_tuning = args_flag(args, "no-tuning"),
        .cache_parent = nonempty_or(args_text(args, "cache-dir"), "/dev/shm"),
        .scratch_parent = nonempty_or(args_text(args, "scratch-dir"), nonempty_or(getenv("TMPDIR"), "/tmp")),
        .config_path = args_text(args, "config"),
        .secret_files = endpoint_secret_files(args_endpoint(args)),
    };
    return 0;
}
