/* Each thread's stack of open calls from C, C++ and Fortran, and of hooked routines. These
 * functions act on the calling thread's. They nest under an interpreter's calls, and its calls
 * under them. */
#pragma once
#include "core/call.h"

/* A thread's frames are reused, and last as long as the thread. */
typedef struct Frame {
    Site site;
    CallOptions options;
    Operands operands;
    const void *tag;  /* the caller's to use. It is NULL while the frame is not open */
    bool is_misnamed; /* an end with an unknown name came while it was the innermost */
    struct Frame *outer, *inner;
    /* The rest is native_calls.c's. */
    struct Stack *stack;
    Call *call;  /* NULL if nothing is being recorded */
    Call *spare; /* memory for a quick call */
    char *texts;
    size_t room;
} Frame;

/* The innermost open frame, or NULL. */
Frame *frame_innermost(void);

/* The frame for a call inside the innermost one, with the default options. NULL when memory runs
 * out. */
Frame *frame_prepare(Frame *innermost);

/* Give the frame copies of a name, and of a key if there is one. False when memory runs out. */
bool frame_copy_texts(Frame *frame, Text name, Text key);

void frame_enter(Frame *frame, const void *tag);

/* Leave an open frame. Those inside it stay counted as open, and so does it unless it `has_ended`.
 */
void frame_leave(Frame *frame, bool has_ended);

/* A loose call nests like a frame's, but may end in any order and on any thread. NULL if nothing is
 * being recorded. The options must last until it has been left. */
Call *loose_call_enter(const CallOptions *options);

/* It stays counted as open unless it `has_ended`. This can also leave an interpreter's call. */
void loose_call_leave(Call *call, bool has_ended);
