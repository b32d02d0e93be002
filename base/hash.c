#include "base/hash.h"

#include <openssl/evp.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

static const char digits[] = "0123456789abcdef";

struct hasher {
    EVP_MD_CTX *context;
};

static EVP_MD *sha256;

static void find_sha256(void) {
    sha256 = EVP_MD_fetch(NULL, "SHA256", NULL);
}

struct hasher *hasher_new(void) {
    /* EVP_sha256() would look it up on every use, which takes longer than hashing a job does. */
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, find_sha256);
    struct hasher *hasher = xmalloc(sizeof *hasher);
    hasher->context = EVP_MD_CTX_new();
    if (!hasher->context || !EVP_DigestInit_ex(hasher->context, sha256, NULL))
        abort();
    return hasher;
}

void hasher_add(struct hasher *hasher, struct span bytes) {
    EVP_DigestUpdate(hasher->context, bytes.data, bytes.len);
}

struct hash hasher_finish(struct hasher *hasher) {
    uint8_t digest[32];
    EVP_DigestFinal_ex(hasher->context, digest, NULL);
    EVP_MD_CTX_free(hasher->context);
    free(hasher);

    struct hash hash = {HASH_PREFIX};
    char *out = hash.text + strlen(HASH_PREFIX);
    for (size_t i = 0; i < sizeof digest; i++) {
        *out++ = digits[digest[i] >> 4];
        *out++ = digits[digest[i] & 15];
    }
    return hash;
}

struct hash hash_of(struct span bytes) {
    struct hasher *hasher = hasher_new();
    hasher_add(hasher, bytes);
    return hasher_finish(hasher);
}

bool hash_parse(struct span text, struct hash *ret) {
    struct hash hash = {0};
    size_t prefix = strlen(HASH_PREFIX);
    if (text.len != sizeof hash.text - 1)
        return false;
    memcpy(hash.text, text.data, text.len);
    if (memcmp(hash.text, HASH_PREFIX, prefix) != 0 ||
        strspn(hash.text + prefix, digits) != text.len - prefix)
        return false;
    *ret = hash;
    return true;
}
