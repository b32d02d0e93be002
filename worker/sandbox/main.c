/* paddock-zygote: started by a worker with its socket in place, or by `paddock scan`. */
#include "worker/sandbox/guards/allocators.h"
#include "worker/sandbox/scan/scan.h"
#include "worker/sandbox/zygote/zygote.h"

int main(int argc, char **argv) {
    allocators_prepare();
    if (argc > 1 && strcmp(argv[1], "scan") == 0)
        return scan_main(argc, argv);
    return zygote_main();
}
