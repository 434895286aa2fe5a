/* Mode `exact` as the rest of the recorder and Python see it. All of it needs the GIL. */
#pragma once
#include "bindings/python/objects.h"

/* Whether calls leave a trail. Call the functions on calls only then. */
extern bool exact_on;

/* The call is entered, and is now the current one. Its span has its device and stream. */
void exact_open(Call *call, bool host_only);

/* A suspended call goes on, perhaps under another parent. */
void exact_resume(Call *call);

/* This thread's current call changes. Either may be NULL. */
void exact_move(const Call *from, const Call *to);

/* With `region` NULL, the call leaves no figures. */
void exact_close(const Call *call, const Region *region, bool unclassified);

/* The recorder has a new store, or none. */
void exact_follow_store(void);

/* Whether CUPTI has been lost to another client since this was last asked. */
bool exact_was_lost(void);

/* Returns whether CUPTI had been in use. */
bool exact_after_fork_in_child(void);

/* The module `_native.exact`. */
PyObject *exact_module(void);
