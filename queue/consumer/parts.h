#include "queue/consumer/server_check.h"
