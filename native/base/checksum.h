/* zlib's CRC-32, so that Python can work out the same names. */
#pragma once
#include <stdint.h>
#include <string.h>

/* Start with 0. */
static inline uint32_t checksum_add(uint32_t checksum, const char *bytes, size_t size) {
    checksum = ~checksum;
    while (size--) {
        checksum ^= (unsigned char)*bytes++;
        for (int bit = 0; bit < 8; bit++)
            checksum = checksum >> 1 ^ (checksum & 1 ? 0xedb88320 : 0);
    }
    return ~checksum;
}
