/* Hashes, encrypts and signs with OpenSSL, whose assembly picks its instructions by what start-up code detected. */
#include <openssl/evp.h>
#include <stdio.h>

#ifdef __x86_64__
#define CPU_FEATURES OPENSSL_ia32cap_P
#else
#define CPU_FEATURES OPENSSL_armcap_P
#endif

extern unsigned CPU_FEATURES[];

static void show(const unsigned char *bytes, size_t size) {
  while (size--) printf("%02x", *bytes++);
  puts("");
}

int main(void) {
  static const unsigned char text[64] = "abc", key[32] = "key";
  unsigned char out[128];
  size_t size;
  printf("features detected: %d\n", CPU_FEATURES[0] != 0);
  for (const char **name = (const char *[]){"SHA256", "SHA3-512", "MD5", NULL}; *name; name++) {
    if (!EVP_Q_digest(NULL, *name, NULL, text, 3, out, &size)) return 1;
    show(out, size);
  }

  int written;
  EVP_CIPHER_CTX *cipher = EVP_CIPHER_CTX_new();
  if (!EVP_EncryptInit(cipher, EVP_aes_256_gcm(), key, key)) return 2;
  if (!EVP_EncryptUpdate(cipher, out, &written, text, sizeof text)) return 3;
  show(out, written);

  EVP_MD_CTX *signer = EVP_MD_CTX_new();
  EVP_PKEY *secret = EVP_PKEY_new_raw_private_key(EVP_PKEY_ED25519, NULL, key, sizeof key);
  size = sizeof out;
  if (!EVP_DigestSignInit(signer, NULL, NULL, NULL, secret) || !EVP_DigestSign(signer, out, &size, text, 3)) return 4;
  show(out, size);
}
