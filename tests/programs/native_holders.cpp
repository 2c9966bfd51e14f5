// Keeps or loses blocks of known sizes, in the way that its argument names.
#include <dlfcn.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <cstdlib>
#include <cstring>
#include <map>
#include <memory>
#include <string>
#include <vector>

// NOLINTBEGIN: it leaks and hides pointers on purpose, and needs an attribute that only GCC has.
#define APART __attribute__((noipa))

constexpr size_t MIB = 1 << 20;

struct Node {
    std::shared_ptr<Node> peer;
    char pad[200];
};

struct Shape {
    virtual ~Shape() = default;
    char pad[1016];
};

struct Link {
    Link *next;
    char pad[40];
};

std::map<int, std::string> *table;

// A union's member has no destructor, which would empty the container before the end.
template <class Type> union Undying {
    Type it;
    Undying() : it() {
    }
    ~Undying() {
    }
};

Undying<std::map<int, std::string>> index_by_id;
Undying<std::vector<std::unique_ptr<Shape>>> shapes;
char *slots[64], *inside, *first_owner, *second_owner, *tail_field;
void **mapped, *recycled;
thread_local char *per_thread;
std::atomic<int> ready;

APART void use(void *) {
}

APART void load_table() {
    table = new std::map<int, std::string>;
    for (int i = 0; i < 20000; i++)
        (*table)[i] = std::string(500, 'x');
}

APART void lose() {
    char *volatile token = strdup("a session token that is lost");
    (void)token;
}

APART void cycle() {
    auto a = std::make_shared<Node>(), b = std::make_shared<Node>();
    a->peer = b;
    b->peer = a;
}

APART void fill_slot(int i) {
    slots[i % 64] = (char *)malloc(100);
}

APART void lost_or_held() {
    load_table();
    for (int i = 0; i < 100; i++) {
        lose();
        fill_slot(i);
    }
    for (int i = 0; i < 10; i++)
        cycle();
}

APART void globals() {
    for (int i = 0; i < 4096; i++) {
        index_by_id.it[i] = std::string(999, 'x');
        shapes.it.push_back(std::make_unique<Shape>());
    }
    inside = (char *)malloc(3 * MIB) + MIB + 3;
    first_owner = second_owner = (char *)malloc(5 * MIB);
    per_thread = (char *)malloc(6 * MIB);
    tail_field = (char *)malloc(24) + 16;
    mapped =
        (void **)mmap(nullptr, 1024 * MIB, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    mapped[100 * MIB] = malloc(7 * MIB);
    mprotect(mapped, MIB, PROT_NONE);
    auto unseen = (void **)syscall(SYS_mmap, nullptr, MIB, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    unseen[5] = malloc(777);
}

// The only pointers are in freed memory, in memory that has been allocated again, and in libc's bins.
APART void stale() {
    for (int i = 0; i < 2; i++) {
        auto owner = (void *volatile *)malloc(200 + 100 * i);
        owner[10] = malloc(1000);
        free((void *)owner);
    }
    recycled = malloc(200);
    void *volatile before = malloc(5000), *volatile chunk = malloc(5000), *volatile after = malloc(5000);
    free(chunk);
    (void)before, (void)after;
    Link *list = nullptr;
    for (int i = 0; i < 10; i++)
        use(list = new Link{list, {}});
}

APART void inner(void *borrowed) {
    void *volatile own = malloc(2 * MIB);
    use(borrowed);
    if (own)
        exit(0);
}

// One block is in a register, which a callee saves.
APART void outer() {
    void *volatile spilled = malloc(3 * MIB);
    void *in_register = malloc(4 * MIB);
    inner(spilled);
    use(in_register);
}

APART void *wait_forever(void *argument) {
    void *volatile own = malloc(2 * MIB);
    static pthread_key_t key;
    pthread_key_create(&key, nullptr);
    pthread_setspecific(key, malloc(100));
    ready++;
    while (own && argument)
        pause();
    return nullptr;
}

APART void *spin(void *) {
    auto own = (volatile char *)malloc(3 * MIB);
    for (ready++;;)
        own[0] = 1;
}

APART void *leak_and_end(void *) {
    lose();
    per_thread = (char *)malloc(1000);
    return nullptr;
}

APART void threads() {
    pthread_t thread;
    pthread_create(&thread, nullptr, wait_forever, malloc(50));
    pthread_create(&thread, nullptr, spin, nullptr);
    while (ready < 2)
        usleep(1000);
    pthread_create(&thread, nullptr, leak_and_end, nullptr);
    pthread_join(thread, nullptr);
    use(dlopen("libz.so.1", RTLD_NOW));
}

// The child's block hangs from one that it has inherited, and that its agent does not know.
APART void forked() {
    mapped = (void **)calloc(10, sizeof *mapped);
    if (fork()) {
        wait(nullptr);
        return;
    }
    mapped[3] = calloc(1, 8 * MIB);
    for (int i = 0; i < 100; i++)
        lose();
}

int main(int, char **arguments) {
    const std::pair<const char *, void (*)()> ways[] = {
        {"lost_or_held", lost_or_held}, {"globals", globals}, {"stale", stale}, {"frames", outer},
        {"threads", threads},           {"forked", forked}};
    for (auto way : ways)
        if (!strcmp(arguments[1], way.first))
            way.second();
}
// NOLINTEND
