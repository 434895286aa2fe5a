#include "cupti/wakeup.h"

sem_t attribution_wakeup;
