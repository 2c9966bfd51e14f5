#include "privacy/names.h"

#include <ctype.h>

#include "base/text.h"

enum { MOST_NAME_BYTES = 128, LEAST_DOUBTFUL_VALUE_BYTES = 8 };

// Each makes a secret of a word that contains it, as in PGPASSWORD.
static const char *const secret_stems[] = {"password", "passwd",    "passphrase", "passcode", "secret", "credential",
                                           "apikey",   "accesskey", "privatekey", "privkey",  "authkey"};
static const char secret_words[] = " authorization bearer cookie creds jwt masterauth otp passin passout ";

// A name that ends with one of these is about a secret, and does not hold it: --password-file.
static const char descriptions[] =
    " arn backend budget column command count dir directory enabled endpoint env expiry fd field file filename folder "
    "format len length limit manager method mode name names path policy prefix prompt provider size stdin store "
    "timeout ttl type uri url ";
// A name means the same without these at its end: AUTH_HEADER.
static const char encodings[] = " b base bytes hash header headers hex str string value ";

// What comes before `key`, `token` or `pass` may settle which kind is meant.
static const char secret_kinds[] =
    " access account admin aes api app auth client consumer crypto decryption deploy encryption fernet hmac "
    "licence license master private service session shared sign signing ssh subscription ";
static const char plain_kinds[] =
    " backward bos by cache cls column dict end eos first foreign forward group high id idempotency image index input "
    "join label last lookup low map mask max metric min multi next num object one order output pad partition per "
    "primary pub public routing row second sep shard single sort special start stop text two unique unk ";
static const char not_passwords[] = " askpass bandpass bypass compass highpass lowpass multipass overpass surpass ";

static const char switch_verbs[] = " allow ask disable enable no prompt show skip use with without ";
static const char switch_values[] = " false False no none None null off on true True yes ";

bool ht_is_listed(const char *list, const char *word, size_t length) {
    if (!length || !*word)
        return false;
    for (const char *at = list + 1; (at = strchr(at, *word)); at++)
        if (at[-1] == ' ' && strnlen(at, length) == length && at[length] == ' ' && memcmp(at, word, length) == 0)
            return true;
    return false;
}

static bool is_in(const char *list, const char *word) {
    return ht_is_listed(list, word, strlen(word));
}

struct words {
    char letters[2 * MOST_NAME_BYTES + 1]; // In lower case, each word ended by a zero.
    char joined[MOST_NAME_BYTES + 1];
    const char *items[MOST_NAME_BYTES];
    size_t count;
    bool has_lower_case;
};

// Both apiKey and APIKey have a word that starts at K.
static bool starts_word(const uint8_t *name, size_t at, size_t length) {
    if (!at || !isalpha(name[at - 1]))
        return true;
    return isupper(name[at]) && (islower(name[at - 1]) || (at + 1 < length && islower(name[at + 1])));
}

static void split(struct words *words, const char *name, size_t length) {
    const uint8_t *tail = (const uint8_t *)name + length - ht_min(length, (size_t)MOST_NAME_BYTES);
    length = ht_min(length, (size_t)MOST_NAME_BYTES);
    char *letter = words->letters, *joined = words->joined;
    words->count = 0;
    words->has_lower_case = false;
    for (size_t at = 0; at < length; at++) {
        if (!isalpha(tail[at]))
            continue;
        if (starts_word(tail, at, length)) {
            if (words->count)
                *letter++ = '\0';
            words->items[words->count++] = letter;
        }
        words->has_lower_case |= islower(tail[at]) != 0;
        *letter++ = *joined++ = (char)tolower(tail[at]);
    }
    *letter = *joined = '\0';
}

static bool has_secret_stem(const char *joined) {
    for (size_t i = 0; i < HT_COUNT(secret_stems); i++)
        if (strstr(joined, secret_stems[i]))
            return !strstr(joined, "secretar");
    return false;
}

static enum ht_secrecy secrecy_of_word(const struct words *words, size_t index) {
    const char *word = words->items[index], *kind = index ? words->items[index - 1] : "";
    bool is_last = index + 1 == words->count;
    if (is_in(secret_words, word) || (is_in(" key keys tokens ", word) && is_in(secret_kinds, kind)))
        return HT_SECRET;
    if (ht_ends_with(word, "token"))
        return is_in(plain_kinds, kind) || is_in(" id ids ", words->items[words->count - 1]) ? HT_NOT_SECRET
                                                                                             : HT_SECRET;
    if ((ht_ends_with(word, "pass") || ht_ends_with(word, "pwd") || strcmp(word, "pw") == 0) && (index || is_last))
        return is_in(plain_kinds, kind) || is_in(not_passwords, word) ? HT_NOT_SECRET : HT_SECRET;
    if (!is_last)
        return HT_NOT_SECRET;
    if (strcmp(word, "auth") == 0)
        return HT_SECRET;
    if (!is_in(index ? " key pat sig signature " : " key sig signature ", word) || is_in(plain_kinds, kind))
        return HT_NOT_SECRET;
    return index && !words->has_lower_case ? HT_SECRET : HT_MAYBE_SECRET; // STRIPE_KEY, but new_key.
}

enum ht_secrecy ht_secrecy_of(const char *name, size_t length) {
    struct words words;
    split(&words, name, length);
    while (words.count > 1 && is_in(encodings, words.items[words.count - 1]))
        words.count--;
    if (!words.count)
        return HT_NOT_SECRET;
    // Knowing a webhook's address is all that it takes to post there.
    if (strstr(words.joined, "webhookurl") || ht_ends_with(words.joined, "webhook"))
        return HT_SECRET;
    enum ht_secrecy secrecy = has_secret_stem(words.joined) ? HT_SECRET : HT_NOT_SECRET;
    for (size_t i = 0; i < words.count && !secrecy; i++)
        secrecy = secrecy_of_word(&words, i);
    return secrecy && !is_in(descriptions, words.items[words.count - 1]) ? secrecy : HT_NOT_SECRET;
}

static bool looks_like_path(const char *value, size_t length) {
    const char *dot = memrchr(value, '.', length);
    return strchr("/.~", *value) ||
           (dot && ht_is_listed(" crt json key pem pub ", dot + 1, length - 1 - (size_t)(dot - value)));
}

static bool mixes_letters_and_digits(const char *value, size_t length) {
    bool has_digit = false;
    for (size_t i = 0; i < length; i++)
        has_digit |= isdigit((uint8_t)value[i]) != 0;
    return has_digit && isalpha((uint8_t)*value);
}

bool ht_is_secret_value(const char *name, size_t name_length, const char *value, size_t value_length) {
    if (value_length <= 1 || ht_is_listed(switch_values, value, value_length) ||
        (*value == '/' && ht_is_listed(" PWD OLDPWD ", name, name_length)))
        return false;
    enum ht_secrecy secrecy = ht_secrecy_of(name, name_length);
    if (secrecy == HT_MAYBE_SECRET)
        return (value_length >= LEAST_DOUBTFUL_VALUE_BYTES || mixes_letters_and_digits(value, value_length)) &&
               !looks_like_path(value, value_length);
    return secrecy == HT_SECRET;
}

bool ht_is_switch_name(const char *name, size_t length) {
    struct words words;
    split(&words, name, length);
    return words.count && is_in(switch_verbs, words.items[0]);
}
