/* Programs that have only NVTX ranges, and check what NVTX returns: nvtx_ranges SCENE. */
#include <errno.h>
#include <nvtx3/nvToolsExt.h>
#include <nvtx3/nvToolsExtPayload.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#define REQUIRE(holds)                                                                             \
    if (!(holds))                                                                                  \
    fprintf(stderr, "failed: %s\n", #holds), exit(1)
#define MESSAGE(type, member, value)                                                               \
    (&(nvtxEventAttributes_t){NVTX_VERSION, NVTX_EVENT_ATTRIB_STRUCT_SIZE,                         \
                              .messageType = NVTX_MESSAGE_TYPE_##type, .message.member = value})
#define ASCII(text) MESSAGE(ASCII, ascii, text)

enum { THREADS = 4, STEPS = 500 };

static void empty(const char *name) {
    int level = nvtxRangePushA(name);
    REQUIRE(level >= 0 && nvtxRangePop() == level);
}

static void forms(void) {
    nvtxDomainHandle_t solver = nvtxDomainCreateA("solver"), wide = nvtxDomainCreateW(L"wide");
    REQUIRE(solver && wide && solver != wide && nvtxDomainIsEnabled(solver));
    nvtxStringHandle_t known = nvtxDomainRegisterStringA(solver, "registered");
    nvtxStringHandle_t known_wide = nvtxDomainRegisterStringW(wide, L"registered wide");
    char name[] = "outer";
    errno = EDOM;
    REQUIRE(nvtxRangePushA(name) == 0 && errno == EDOM);
    name[0] = '?';
    REQUIRE(nvtxRangePushW(L"é€𝄞 \"<b>") == 1 && nvtxRangePop() == 1);
    REQUIRE(nvtxRangePushEx(MESSAGE(UNICODE, unicode, L"attributes")) == 1);
    REQUIRE(nvtxDomainRangePop(NULL) == 1);
    REQUIRE(nvtxDomainRangePushEx(solver, MESSAGE(REGISTERED, registered, known)) == 0);
    REQUIRE(nvtxRangePopPayload(solver, NULL, 0) == 0);
    REQUIRE(nvtxRangePushPayload(solver, NULL, 0) == 0 && nvtxDomainRangePop(solver) == 0);
    nvtxRangeEnd(nvtxRangeStartA("started"));
    nvtxRangeEnd(nvtxRangeStartW(L"started"));
    nvtxRangeEndPayload(NULL, nvtxRangeStartEx(ASCII("started")), NULL, 0);
    nvtxDomainRangeEnd(solver, nvtxRangeStartPayload(solver, NULL, 0));
    nvtxDomainRangeEnd(wide,
                       nvtxDomainRangeStartEx(wide, MESSAGE(REGISTERED, registered, known_wide)));
    nvtxMarkA("a mark");
    nvtxDomainDestroy(solver);
    REQUIRE(nvtxRangePop() == 0 && errno == EDOM);
}

static void *end_range(void *id) {
    nvtxRangeEnd(*(nvtxRangeId_t *)id);
    return NULL;
}

static void on_a_thread(void *(*run)(void *), void *argument) {
    pthread_t thread;
    pthread_create(&thread, NULL, run, argument);
    pthread_join(thread, NULL);
}

static void overlaps(void) {
    nvtxDomainHandle_t other = nvtxDomainCreateA("other");
    nvtxRangeId_t first = nvtxRangeStartA("first"), second = nvtxRangeStartA("second");
    REQUIRE(first && second && first != second);
    nvtxRangeEnd(first);
    empty("in second");
    on_a_thread(end_range, &second);
    nvtxRangePushA("pushed");
    nvtxDomainRangePushEx(other, ASCII("crossing"));
    REQUIRE(nvtxRangePop() == 0 && nvtxDomainRangePop(other) == 0);
    empty("after");
}

static void *push_and_go(void *unused) {
    REQUIRE(nvtxRangePop() < 0 && nvtxRangePushA("left by a thread") == 0);
    return NULL;
}

static void mistakes(void) {
    static char long_name[100000];
    REQUIRE(nvtxRangePop() < 0);
    nvtxRangeId_t ended = nvtxRangeStartA("ended twice");
    nvtxRangeEnd(ended);
    nvtxRangeStartA("never ended");
    for (int id = 0; id < 5000; id++)
        nvtxRangeEnd(ended + 4096 * id);
    nvtxRangeEnd(0);
    on_a_thread(push_and_go, NULL);
    empty(NULL);
    empty("");
    nvtxRangeEnd(nvtxRangeStartEx(NULL));
    nvtxRangeEnd(nvtxRangeStartW(NULL));
    nvtxRangeEnd(nvtxRangeStartEx(MESSAGE(REGISTERED, registered, (void *)8)));
    empty("not \xff UTF-8");
    empty(memset(long_name, 'x', sizeof long_name - 1));
}

static void leaks(void) {
    for (int level = 0; level < 1000; level++)
        REQUIRE(nvtxRangePushA("pushed") == level);
    empty("still heard");
    for (int level = 1000; level--;)
        REQUIRE(nvtxRangePop() == level);
    for (int step = 0; step < 5000; step++)
        nvtxRangeStartA("started");
    nvtxRangeEnd(nvtxRangeStartA("still heard"));
}

static long peak_kib(void) {
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_maxrss;
}

/* Prints by how much the peak memory grows after the first tenth. */
static void numbers(void) {
    long before = 0;
    for (int step = 0; step < 1000000; step++) {
        char name[32];
        sprintf(name, "step %d", step);
        nvtxRangePushEx(MESSAGE(REGISTERED, registered, nvtxDomainRegisterStringA(NULL, name)));
        empty("part");
        nvtxRangePop();
        if (step == 100000)
            before = peak_kib();
    }
    printf("%ld\n", peak_kib() - before);
}

static void words(void) {
    empty("early");
    for (int word = 0; word < 26 * 26 * 26; word++) {
        char name[] = {'a' + word % 26, 'a' + word / 26 % 26, 'a' + word / 26 / 26, 0};
        REQUIRE(nvtxDomainRegisterStringA(NULL, name));
    }
    nvtxDomainHandle_t late = nvtxDomainCreateA("late");
    nvtxRangePushA("early");
    empty("late");
    REQUIRE(nvtxDomainRangePushEx(late, ASCII("early")) == 0 && nvtxDomainRangePop(late) == 0);
    nvtxRangePop();
}

/* Each thread ends a range that some thread has started. */
static void *work(void *unused) {
    static nvtxRangeId_t handed_over;
    for (int step = 0; step < STEPS; step++) {
        char name[] = {'a' + step % 10, 0};
        empty(name);
        nvtxRangeEnd(__atomic_exchange_n(&handed_over, nvtxRangeStartA("job"), __ATOMIC_ACQ_REL));
    }
    nvtxRangeEnd(__atomic_exchange_n(&handed_over, 0, __ATOMIC_ACQ_REL));
    return NULL;
}

static void threads(void) {
    pthread_t all[THREADS];
    nvtxInitialize(NULL); /* NVTX's own start is a race to ThreadSanitizer */
    for (int number = 0; number < THREADS; number++)
        pthread_create(&all[number], NULL, work, NULL);
    for (int number = 0; number < THREADS; number++)
        pthread_join(all[number], NULL);
}

static void forks(void) {
    nvtxRangePushA("pushed");
    nvtxRangeId_t id = nvtxRangeStartA("started");
    pid_t child = fork();
    int status = 0;
    REQUIRE(nvtxRangePushA(child ? "parent" : "child") == 1 && nvtxRangePop() == 1);
    nvtxRangeEnd(id);
    REQUIRE(nvtxRangePop() == 0 && (!child || waitpid(child, &status, 0) == child) && !status);
}

int main(int count, char **arguments) {
#define SCENE(name) !strcmp(arguments[1], #name) ? name:
    (SCENE(forms) SCENE(overlaps) SCENE(mistakes) SCENE(leaks) SCENE(numbers) SCENE(words)
         SCENE(threads) SCENE(forks) abort)();
}
