#include "bindings/python/region_calls.h"

#include "bindings/python/current_call.h"
#include "core/suspend.h"

/* An entry that recorded nothing is counted, so that its exit closes no other call. */
static void push_entry(Region *region, PythonCall *open) {
    Py_BEGIN_CRITICAL_SECTION(region);
    if (open) {
        open->older = region->newest;
        open->skipped_before = region->skipped;
        region->newest = open;
        region->skipped = 0;
    } else {
        region->skipped++;
    }
    Py_END_CRITICAL_SECTION();
}

int region_enter(Region *region, int device) {
    PythonCall *open;
    if (python_call_enter(&region->options, region->site->spec, device, &open) < 0)
        return -1;
    push_entry(region, open);
    return 0;
}

/* Of several open calls, an exit closes this task's innermost one, or else the newest. */
static PythonCall **link_to_close(Region *region) {
    if (!region->newest->older)
        return &region->newest;
    Position position;
    position_acquire(&position);
    const Call *own = fht_cursor_find(position.cursor, &region->options);
    position_release(&position);
    PythonCall **link = &region->newest;
    while (*link && &(*link)->call != own)
        link = &(*link)->older;
    return *link ? link : &region->newest;
}

/* The call that an exit closes, which no other thread can close from now on. NULL if there is none.
 */
static PythonCall *pop_entry(Region *region) {
    PythonCall *open = NULL;
    Py_BEGIN_CRITICAL_SECTION(region);
    if (region->skipped) {
        region->skipped--;
    } else if (region->newest) {
        PythonCall **link = link_to_close(region);
        open = *link;
        *link = open->older;
        region->skipped += open->skipped_before;
    }
    Py_END_CRITICAL_SECTION();
    return open;
}

void region_exit(Region *region, Ending ending) {
    PythonCall *open = pop_entry(region);
    if (open)
        python_call_close(open, ending);
}

void region_abandon_calls(Region *region) {
    for (PythonCall *open; (open = region->newest);) {
        region->newest = open->older;
        python_call_close(open, ABANDONED);
    }
    if (region->inside.call)
        fht_cursor_assign(&region->inside, NULL);
}

void region_suspend(Region *region) {
    Position position;
    position_acquire(&position);
    Py_BEGIN_CRITICAL_SECTION(region);
    if (region->newest && fht_call_suspend(&region->newest->call, position.cursor, &region->inside))
        position_publish(&position);
    Py_END_CRITICAL_SECTION();
    position_release(&position);
}

void region_resume(Region *region, bool as_current) {
    Position position;
    position_acquire(&position);
    Py_BEGIN_CRITICAL_SECTION(region);
    if (region->inside.call && as_current)
        position_publish(&position);
    if (region->inside.call && region->newest)
        fht_call_resume(&region->newest->call, position.cursor, &region->inside, as_current);
    Py_END_CRITICAL_SECTION();
    position_release(&position);
}

void region_mark_partial(Region *region) {
    Py_BEGIN_CRITICAL_SECTION(region);
    if (region->newest)
        fht_call_mark_partial(&region->newest->call);
    Py_END_CRITICAL_SECTION();
}
