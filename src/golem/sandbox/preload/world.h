#include <stdint.h>

/* Written by the guest (guest/native.py), read by native code and by the gate. */
struct golem_world {
    int64_t now_ns; /* The wall clock; 0 lets the real one through. */
    uint8_t seed[32];
    int (*sleep)(int64_t nanoseconds); /* Returns whether it did the sleeping. */
    int64_t thread; /* The kernel's id for the one that has the turn; 0 if none take turns. */
};
extern struct golem_world golem_world;
