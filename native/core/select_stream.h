/* Whether a call is timed on a device, where it is taken to run if it is not, and how densely the
 * busy sampler watches it. All but the last need the host lock. */
#pragma once
#include "core/call.h"

/* True if `every` wants device time for this new call. It also sets the call's weight. */
bool choose_for_device_timing(Call *call, const Site *site);

/* A call that was not chosen needs its stream only to tell who shares that stream. Asking the
 * driver and the libraries would be most of its cost, so it is taken to run where this thread's
 * previous call of the region did. Returns false if there is no such call to go by. */
bool reuse_previous_stream(Call *call, const Site *site, int device);

/* Keep the stream of a call that is starting, for reuse_previous_stream(). */
void remember_stream(const Call *call);

/* Until when a call that was entered at `now` wants a busy sample on every poll, or 0. */
int64_t dense_sampling_until(const Call *call, int64_t now);
