/* paddock-zygote: started by a worker with its socket in place, or by `paddock scan`. */
#include "worker/python/allocators.h"
#include "worker/python/scan.h"
#include "worker/python/zygote.h"

int main(int argc, char **argv) {
    allocators_prepare();
    if (argc > 1 && strcmp(argv[1], "scan") == 0)
        return scan_main(argc, argv);
    return zygote_main();
}
