#include <fhelium_trace.h>

int main(void) {
    fhelium_begin("solve");
    fhelium_end("solve");
}
