/* Regions for C and C++. `fhelium-trace config --cflags --libs` prints the compiler's flags.
 *
 * Every function is thread-safe, and each thread has its own nesting. None may be called from a
 * signal handler. A mistake gives one warning on stderr, and the program goes on. */
#ifndef FHELIUM_TRACE_H
#define FHELIUM_TRACE_H

#ifdef __cplusplus
extern "C" {
#endif

/* Enter a region, inside the innermost one that is open on this thread. `name` is copied. */
void fhelium_begin(const char *name);

/* Leave the region of this name. */
void fhelium_end(const char *name);

/* Zero in a field means that the option is not given. */
typedef struct fhelium_options {
    const char *key; /* calls with different keys get separate rows; it is copied */
    double flops;    /* the work of one call, for TFLOP/s */
    double bytes;    /* and for GB/s */
    void *stream;    /* the cudaStream_t to time, in place of those that the work goes to */
    int host_only;   /* record no events */
} fhelium_options;

/* As fhelium_begin(). `options` may be NULL. */
void fhelium_begin_with(const char *name, const fhelium_options *options);

/* A name with its options, looked at only once: for hot loops. All threads may share a handle. It
 * lasts as long as the process, so make it outside the loop. */
typedef const struct fhelium_region *fhelium_handle;

fhelium_handle fhelium_make_handle(const char *name, const fhelium_options *options);
void fhelium_enter(fhelium_handle handle);
void fhelium_leave(fhelium_handle handle);

#ifdef __cplusplus
}

extern "C++" {
#include <string>

namespace fhelium {

/* A region that ends with its block, also on an exception: fhelium::Scope scope("solve"); */
class Scope {
  public:
    explicit Scope(const char *name, const fhelium_options &options = fhelium_options())
        : name_(name ? name : ""), handle_(0) {
        fhelium_begin_with(name, &options);
    }
    explicit Scope(fhelium_handle handle) : handle_(handle) {
        fhelium_enter(handle);
    }
    ~Scope() {
        handle_ ? fhelium_leave(handle_) : fhelium_end(name_.c_str());
    }

  private:
    Scope(const Scope &);
    Scope &operator=(const Scope &);
    std::string name_;
    fhelium_handle handle_;
};

} /* namespace fhelium */
}
#endif
#endif
