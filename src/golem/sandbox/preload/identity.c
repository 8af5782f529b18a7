/* Objects hash and print by order of first use, where CPython uses their address.
 *
 * An object's number is made from the name of its kind and how many of that kind came before it,
 * so a new log line or import, which uses other kinds, shifts nothing. This decides the order of
 * sets, and so it is part of the stored format: recorded histories depend on it.
 *
 * It must be in place before the interpreter starts, because a hash may never change. The few
 * CPython structures used here are the same in 3.11 to 3.14, so no Python headers are needed.
 * Everything runs under the GIL. */
#include <math.h>
#include <stdint.h>
#include <stdlib.h>

typedef struct Type Type;
typedef struct { intptr_t references; Type *type; } Object;
struct Type {
    Object head; intptr_t size;
    const char *name; void *before_repr[7];
    Object *(*repr)(Object *); void *before_hash[3];
    intptr_t (*hash)(Object *); void *before_flags[5];
    unsigned long flags;
};
typedef struct { Object head; Object *function, *self; } BoundMethod;
typedef struct { Object head; Object *referent; } WeakReference;
typedef struct { Object head; double value; } Float;
typedef struct { Object head; const char **definition; Object *self; } BuiltinMethod;
typedef struct {
    void *context, *malloc, *calloc, *realloc;
    void (*free)(void *context, void *block);
} Allocator;
enum { OBJECT_DOMAIN = 2, HAS_PREHEADER = 3 << 3, HAS_GC_HEADER = 1 << 14 };
#define IS_TYPE (1UL << 31)

#define PYTHON extern __attribute__((weak))
PYTHON Type PyBaseObject_Type, PyFunction_Type, PyMethod_Type, PyCFunction_Type,
    PyGen_Type, PyCoro_Type, PyAsyncGen_Type, PyCode_Type, PyFloat_Type, PyMemoryView_Type,
    PyContextVar_Type, _PyWeakref_RefType, _PyWeakref_ProxyType, _PyWeakref_CallableProxyType;
PYTHON void PyMem_GetAllocator(int, Allocator *), PyMem_SetAllocator(int, Allocator *);
PYTHON void Py_DecRef(Object *);
PYTHON intptr_t PyObject_Hash(Object *);
PYTHON Object *PyObject_GetAttrString(Object *, const char *);
PYTHON Object *PyUnicode_FromFormat(const char *, ...);
PYTHON Object *PyUnicode_Replace(Object *, Object *, Object *, intptr_t);

/* An open-addressed map from non-zero keys, at most half full. */
typedef struct { uint64_t key, value; } Slot;
typedef struct { Slot *slots; uint64_t mask, used; } Map;
static Map numbers_by_block, counts_by_kind;

static uint64_t mix(uint64_t x) {
    x *= 0x9E3779B97F4A7C15;
    return x ^ x >> 32;
}

static Slot *find(Map *map, uint64_t key) {
    uint64_t at = mix(key) & map->mask;
    while (map->slots[at].key && map->slots[at].key != key) at = (at + 1) & map->mask;
    return &map->slots[at];
}

static void resize(Map *map, uint64_t size) {
    Map old = *map;
    *map = (Map){calloc(size, sizeof(Slot)), size - 1, old.used};
    if (!map->slots) abort();
    for (uint64_t at = 0; old.slots && at <= old.mask; at++)
        if (old.slots[at].key) *find(map, old.slots[at].key) = old.slots[at];
    free(old.slots);
}

static uint64_t *insert(Map *map, uint64_t key) {
    if (map->used * 2 > map->mask) resize(map, (map->mask + 1) * 2);
    Slot *slot = find(map, key);
    if (!slot->key) *slot = (Slot){key, 0}, map->used++;
    return &slot->value;
}

/* Later entries of the same run are put back in, so that no search stops short at the gap. */
static void erase(Map *map, Slot *slot) {
    slot->key = 0, map->used--;
    for (uint64_t at = slot - map->slots; map->slots[at = (at + 1) & map->mask].key;) {
        Slot moved = map->slots[at];
        map->slots[at].key = 0;
        *find(map, moved.key) = moved;
    }
}

/* A number must not pass to whichever object gets the same address next. */
static Allocator allocator;
static void free_and_forget(void *context, void *block) {
    Slot *slot = find(&numbers_by_block, (uintptr_t)block);
    if (slot->key) erase(&numbers_by_block, slot);
    allocator.free(context, block);
}

static uint64_t hash_text(const char *text) {
    uint64_t hash = 0;
    while (*text) hash = mix(hash ^ (unsigned char)*text++);
    return hash;
}

static uint64_t kind_of(Object *object) {
    if (object->type->flags & IS_TYPE) return mix(~hash_text(((Type *)object)->name));
    if (object->type != &PyFunction_Type) return hash_text(object->type->name);
    Object *name = PyObject_GetAttrString(object, "__qualname__");
    uint64_t kind = PyObject_Hash(name);
    Py_DecRef(name);
    return kind;
}

static intptr_t number_of(Object *object) {
    unsigned long flags = object->type->flags;
    uintptr_t block = (uintptr_t)object - (flags & HAS_GC_HEADER ? 16 : 0) - (flags & HAS_PREHEADER ? 16 : 0);
    Slot *known = find(&numbers_by_block, block);
    if (known->key) return known->value;
    uint64_t kind = kind_of(object) | 1, count = ++*insert(&counts_by_kind, kind);
    return *insert(&numbers_by_block, block) = mix(mix(kind + count)) >> 16;
}

static intptr_t hash_bound_method(Object *object) {
    BoundMethod *method = (BoundMethod *)object;
    intptr_t function = PyObject_Hash(method->function);
    return function == -1 ? -1 : (function ^ number_of(method->self)) & INTPTR_MAX;
}

static intptr_t hash_builtin_method(Object *object) {
    BuiltinMethod *method = (BuiltinMethod *)object;
    return (hash_text(*method->definition) ^ (method->self ? number_of(method->self) : 0)) & INTPTR_MAX;
}

static intptr_t (*stock_hash_float)(Object *);
static intptr_t hash_float(Object *object) {
    return isnan(((Float *)object)->value) ? number_of(object) : stock_hash_float(object);
}

static Object *without_address(Object *text, Object *subject) {
    if (!text || !subject) return text;
    Object *address = PyUnicode_FromFormat("%p", subject);
    Object *number = PyUnicode_FromFormat("%p", (void *)number_of(subject));
    Object *result = address && number ? PyUnicode_Replace(text, address, number, -1) : NULL;
    Py_DecRef(address), Py_DecRef(number), Py_DecRef(text);
    return result;
}

/* Each type with the other object, if any, whose address its text shows. */
#define REFERENT ((WeakReference *)object)->referent
#define PRINTED_BY_ADDRESS(X) \
    X(PyBaseObject_Type, NULL) X(PyFunction_Type, NULL) X(PyGen_Type, NULL) X(PyCoro_Type, NULL) \
    X(PyAsyncGen_Type, NULL) X(PyCode_Type, NULL) X(PyMemoryView_Type, NULL) \
    X(PyContextVar_Type, NULL) X(PyCFunction_Type, ((BuiltinMethod *)object)->self) \
    X(_PyWeakref_RefType, REFERENT) X(_PyWeakref_ProxyType, REFERENT) \
    X(_PyWeakref_CallableProxyType, REFERENT)
#define DEFINE_REPR(T, other) \
    static Object *(*stock_##T)(Object *); \
    static Object *repr_##T(Object *object) { \
        return without_address(without_address(stock_##T(object), object), other); \
    }
#define INSTALL_REPR(T, other) stock_##T = T.repr, T.repr = repr_##T;
PRINTED_BY_ADDRESS(DEFINE_REPR)
DEFINE_REPR(wrapper, ((BoundMethod *)object)->self)

/* Called by the guest, since Python 3.13 no longer exports this type. */
void golem_number_method_wrappers(Type *type) {
    type->hash = hash_bound_method;
    stock_wrapper = type->repr, type->repr = repr_wrapper;
}

__attribute__((constructor)) static void install(void) {
    if (!&PyBaseObject_Type) return;
    resize(&numbers_by_block, 1 << 14);
    resize(&counts_by_kind, 1 << 12);
    PyMem_GetAllocator(OBJECT_DOMAIN, &allocator);
    Allocator watching = allocator;
    watching.free = free_and_forget;
    PyMem_SetAllocator(OBJECT_DOMAIN, &watching);

    /* Other types inherit these slots when the interpreter readies them. */
    PyBaseObject_Type.hash = number_of;
    PyMethod_Type.hash = hash_bound_method;
    PyCFunction_Type.hash = hash_builtin_method;
    PyContextVar_Type.hash = number_of;
    stock_hash_float = PyFloat_Type.hash, PyFloat_Type.hash = hash_float;
    PRINTED_BY_ADDRESS(INSTALL_REPR)
}
