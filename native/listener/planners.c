#include "listener/planners.h"

#include <fnmatch.h>
#include <stddef.h>

#include "hooks/imports.h"
#include "hooks/stubs.h"
#include "listener/listener.h"

/* cuDNN plans in cudnnBackendFinalize, but every convolution calls that too. It is asked for
 * attributes only while it plans, and the planning lasts until the thread's next launch. */
static const char *const PLANNERS[] = {"cudnnBackendGetAttribute", "cudnnFind*", "cufft*Plan*"};

static bool before(StubCall *call) {
    call->target = call->hook;
    listener_note_planning(1);
    return true;
}

static void after(StubCall *call) {
    listener_note_planning(-1);
}

static void *stub_for(const Import *import) {
    static const StubHandlers handlers = {before, after};
    for (size_t index = 0; index < sizeof PLANNERS / sizeof *PLANNERS; index++)
        if (*import->name == 'c' && !fnmatch(PLANNERS[index], import->name, 0) &&
            !import->is_lazy && !is_stub(*import->slot))
            return stub_take(&handlers, *import->slot);
    return NULL;
}

void fht_planners_hook(const char *binaries) {
    if (HAS_STUBS)
        imports_visit_some(binaries, stub_for);
}
