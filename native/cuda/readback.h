/* Reads finished calls' events, and files the calls. Only the holder of the resolver's lock does,
 * with the device's context current and in relaxed capture mode. */
#pragma once
#include "cuda/device.h"

/* A long call's start is placed early, while the anchor and the marker's history are near it. */
void readback_place_long_calls(Device *device);

/* Read and file the lane's finished calls, and return their slots. */
void readback_queue(Device *device, StreamQueue *queue);

/* The same for a recording thread, with the GIL: it leaves the filing to readback_store_deferred().
 * Returns how many calls it read. */
uint64_t readback_own_queue(Device *device, StreamQueue *queue);

/* File what that left. It does not need the driver. */
void readback_store_deferred(Device *device);
