/* What a worker uses of its host. `doctor` takes the same options, so that it tries what the worker would
 * run. */
#pragma once

#include "cli/command.h"

struct host_choice {
    int landlock_abi; /* 0 where the kernel has none, or with --no-landlock */
    bool huge_pages;
    bool no_tuning;
    const char *cache_parent;
    const char *scratch_parent;
    const char *config_path; /* NULL where there is none */
    struct secret_files secret_files;
};

extern const struct option host_options[];

int args_host(const struct args *args, struct host_choice *ret, struct error *err);
