/* Lets the core sample Python's threads. _native.pyi documents the functions. */
#include "bindings/python/parts.h"

#include <sys/syscall.h>

#include "bindings/python/compat_threads.h"
#include "bindings/python/current_call.h"
#include "core/sampler.h"

static int describe(const RawFrame *frame, Place *place) {
    static StringCopy file, function; /* the core asks with a lock held */
    if ((place->line = compat_describe_frame(frame, &file, &function)) < 0)
        return -1;
    return place_name(place, (PyObject *)&file, (PyObject *)&function);
}

/* Python 3.11 makes no progress under a tracer while a call is pending. */
enum { MOST_POSTPONEMENTS = 1 << 14 };
static atomic_int postponements;

/* Python counts the process's threads after the fork, and some versions only after they have run
 * the handlers of os.register_at_fork(). So the sampler stays stopped while the frame that has
 * forked is calling others. */
static int resume_if_done(void *forker) {
    FrameCursor at = compat_innermost_frame();
    while (at.frame && (at = compat_outer_frame(at)).frame && at.frame != forker)
        ;
    if (!at.frame || ++postponements > MOST_POSTPONEMENTS ||
        Py_AddPendingCall(resume_if_done, forker) < 0)
        fht_sampler_resume();
    return 0;
}

/* Only the main thread runs pending calls. If another has forked, there are two threads anyway. */
static void resume_after_fork(void) {
    const void *forker = syscall(SYS_gettid) == getpid() ? compat_innermost_frame().frame : NULL;
    postponements = 0;
    if (!forker || Py_AddPendingCall(resume_if_done, (void *)forker) < 0)
        fht_sampler_resume();
}

static const FrameReader reader = {
    compat_list_threads, compat_read_frames,          describe,         peek_cursor,
    compat_is_gil,       compat_has_left_interpreter, resume_after_fork};

PyObject *sample_into(Recording *recording, double cores) {
    static bool is_prepared;
    if (recording && !is_prepared) {
        compat_prepare_sampling();
        is_prepared = true;
    }
    return Py_BuildValue("z", fht_sampler_aim(recording, &reader, cores));
}

PyObject *stop_sampling(PyObject *module, PyObject *unused) {
    return sample_into(NULL, 0);
}

PyObject *flush_samples(PyObject *module, PyObject *unused) {
    fht_sampler_flush();
    Py_RETURN_NONE;
}
