#include "listener/polling.h"

#include "base/clock.h"
#include "cuda/driver.h"
#include "listener/copy_contents.h"
#include "attribution/sources.h"

/* Programs also ask in passing, as caching allocators do. A wait asks about one thing, several
 * times, and sleeps for at most a millisecond or two in between. */
enum { LEAST_QUESTIONS = 2 };
#define LONGEST_PAUSE_NS (3 * MILLISECOND)
#define LEAST_STAGING_NS (20 * MICROSECOND)

/* A loop may also sleep for longer, or ask about several things in turn. Its time is not known, but
 * its line waits. Only the program's own code counts: NCCL's watchdog asks like that too. */
enum { SLOW_LOOP_QUESTIONS = 3 };

static void follow_slow_loop(Polling *own, const void *subject, bool is_ready) {
    if (!own->slow_loop.unanswered)
        own->slow_loop.subject = subject;
    if (subject != own->slow_loop.subject)
        return;
    bool is_due = !is_ready && own->slow_loop.unanswered == SLOW_LOOP_QUESTIONS - 1;
    own->slow_loop.unanswered = is_ready || is_due ? 0 : own->slow_loop.unanswered + 1;
    uint32_t source = is_due ? sources_find() : SOURCE_UNKNOWN;
    if (source)
        sources_count_wait(source);
}

int64_t polling_note(Polling *own, const void *subject, int result) {
    contents_forget_download();
    follow_slow_loop(own, subject, result != CUDA_NOT_READY);
    int64_t now = now_ns();
    if (subject != own->run.subject || now - own->latest_ns > LONGEST_PAUSE_NS)
        own->run.unanswered = 0;
    if (!own->run.unanswered)
        own->first_ns = now;
    own->run.subject = subject;
    own->latest_ns = now;
    bool has_waited = result == CUDA_SUCCESS && own->run.unanswered >= LEAST_QUESTIONS;
    own->run.unanswered =
        result == CUDA_NOT_READY ? earlier(own->run.unanswered, LEAST_QUESTIONS) + 1 : 0;
    return has_waited ? own->first_ns : 0;
}

int64_t polling_interrupt(Polling *own, Role role, int64_t now) {
    int64_t asked_ns = own->latest_ns;
    own->slow_loop.unanswered = own->run.unanswered = own->latest_ns = 0;
    return role == ROLE_ASYNC_COPY && now - asked_ns >= LEAST_STAGING_NS ? asked_ns : 0;
}
