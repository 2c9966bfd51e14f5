#include "base/hash.h"
#include "privacy/source_files.h"
#include "unit.h"

// In a case, what stands between « and » is a secret. Every secret here is made up.
static char *spelled(const char *text, bool is_masked) {
    ht_buffer out = {0};
    for (const char *start; (start = strstr(text, "«")); text = strstr(start, "»") + strlen("»")) {
        ht_put_bytes(&out, text, (size_t)(start - text));
        start += strlen("«");
        ht_put_bytes(&out, is_masked ? HT_MASK : start, is_masked ? 3 : (size_t)(strstr(start, "»") - start));
    }
    ht_put_text(&out, text);
    return ht_take_text(&out);
}

static char *as_command(const char *text) {
    return ht_mask_command(text, true);
}

static char *without_code(const char *text) {
    return ht_mask_command(text, false);
}

static char *as_python(const char *text) {
    return ht_mask_code(text, HT_SYNTAX_PYTHON);
}

static char *as_c(const char *text) {
    return ht_mask_code(text, HT_SYNTAX_C);
}

static void check(char *mask(const char *), const char *const *cases) {
    for (; *cases; cases++) {
        ht_auto_free char *plain = spelled(*cases, false), *expected = spelled(*cases, true);
        ht_auto_free char *once = mask(plain), *twice = mask(once);
        assert_string_equal(once, expected);
        assert_string_equal(twice, expected);
    }
}

#define CHECK(mask, ...) check(mask, (const char *[]){__VA_ARGS__, NULL})

TEST(options_and_assignments_lose_their_secret_values) {
    CHECK(as_command, "app --password=«madeup» --port 80", "app --password «madeup» --port 80",
          "app -passwd «-madeup» --db-pass «'made up'» --client_secret «1234» x",
          "app --api-key «ab» --apiKey=«ab» --APIKey «ab» --hf-token «ab» --authtoken=«ab» --auth «me:ab»",
          "app --key «0123abcd» --stripe-key=«madeupmadeup» --requirepass «ab» --credentials=«ab»",
          "env PGPASSWORD=«ab» AWS_SECRET_ACCESS_KEY=«/a+b=» STRIPE_KEY=«ab» MYSQL_PWD=«ab» DB_PASS_2=«ab» app",
          "docker run -e GITHUB_TOKEN=«ab» --env=API_KEY=«ab» -p 80:80 image",
          "java -Dspring.datasource.password=«ab» -jar a.jar db.password=«ab»",
          "app --key «made2» --otp «123456» --passwd:«madeup»", "app --webhook-url=«https://hooks.example/a/b»",
          "app --authkey=«ab» --privkey «ab» 'user[password]=«ab»'",
          "http x-api-key:«ab» authorization:«ab» accept:text", "app --opts user=me,password=«a,b»,port=1",
          "app 'host=db password=«madeup» user=me' 'Server=db;Pwd=«madeup»;Uid=me'",
          "app '{\"user\": \"me\", \"password\": \"«made \\\" up»\", \"n\": 1}'",
          "curl -H 'Authorization: «Basic bWFkZXVw»' -H X-Api-Key:«ab» -H 'Accept: text/html'", "app 'Bearer «madeup»'",
          "psql -c 'ALTER USER me PASSWORD '\\''«madeup»'\\'''", "aws configure set aws_secret_access_key «ab»",
          "app «hf_madeUpMadeUp0123456789» --x=«ghp_madeUpMadeUp0123456789»");
}

TEST(the_short_options_of_known_programs_lose_theirs) {
    CHECK(as_command, "sudo /usr/bin/mysql -u me -p«madeup» -P 3306 shop", "sshpass -p «madeup» ssh -p 22 host",
          "redis-cli -a «madeup» ping", "docker login -u me -p «madeup»",
          "curl -u me:«madeup» --user=me:«madeup» -ume:«madeup» host", "openssl enc -pass «pass:madeup» -k «madeup»");
}

TEST(urls_lose_their_passwords) {
    CHECK(as_command, "app postgres://me:«madeup»@db:5432/shop redis://:«madeup»@cache",
          "app --db=postgresql+psycopg://me:«m@deup»@db --broker amqp://me:«made/up»@mq/a",
          "git clone https://«madeup»@git.example/a.git",
          "app 'https://api.example/a?page=2&access_token=«madeup»&sig=«madeupmadeup»&n=1'",
          "app 'me:«madeup»@tcp(db:3306)/shop' --dsn=me:«madeup»@db", "app redis://:«a1»@one,redis://:«a2»@two",
          "app amqp://me:«12/ab»@mq redis://me:«a@b/c»@cache/0", "app postgres://me:«cutsho»");
    ht_auto_free char *odd = as_command("app 'postgres://me:it'\\''s(a);b@db/shop'");
    assert_string_equal(odd, "app postgres://me:***@db/shop");
}

TEST(commands_and_code_inside_a_word_are_masked_too) {
    CHECK(as_command, "sh -c 'PGPASSWORD=«madeup» psql -h db; app --token «madeup» | tee log && mysql -p«madeup»'",
          "bash -lc 'export API_KEY=\"«made up»\"; app --password «\"made up\"» -v'",
          "sh -c 'app --password \\\n  «madeup» -v'", "ssh host 'sh -c \"app --secret «madeup» -v\"'",
          "'gunicorn: worker --password «madeup» [shop]'", "python3 -uc 'connect(\"«me»\", password=\"«madeup»\")'",
          "python -X dev -c 'import db\ntoken = (\n\"\"\"«made\nup»\"\"\")' plain",
          "python -c 'connect(\"postgres://me:«madeup»@db\", \"plain\")'",
          "sh -c 'exec python -c \"f(secret='\\''«madeup»'\\'')\"'",
          "node -e 'connect({password: \"«madeup»\", port: 1})'");
}

TEST(ordinary_commands_are_left_as_they_are) {
    CHECK(as_command,
          "python train.py --max-tokens 512 --tokenizer gpt2 --eos-token end --token-budget 4096 --pad-token-id 50256",
          "app --password-file /run/secrets/db --secret-name shop --token-url https://a.example/token",
          "psql --no-password shop", "ansible-playbook --ask-become-pass site.yml", "app --password --verbose",
          "app --auth none --use-auth-token app.py --secret=false --author me --passes 10 --bypass cache",
          "sort --key=2,2 -k 1", "app --sort-key created_at --key server.pem --primary-key customer_id --keyboard us",
          "ffmpeg -pass 2 -passlogfile log", "env PWD=/home/me SSH_AUTH_SOCK=/tmp/a PATH=/bin app",
          "gunicorn -b 0.0.0.0:80 shop.auth:app", "pytest tests/test_token.py::test_password -k secret -p xdist",
          "pip install git+https://git.example/a/b@main http://localhost:8080/@a/b ssh://git@host/a",
          "app postgres://me@db:5432/shop 'http://[::1]:80' http://localhost:8080",
          "docker run --user 1000:1000 -p 80:80 image:1@sha256:0123", "scp a me@host:/tmp",
          "app 'postgres://db:5432/shop?user=me@a.example' --key name", "mysql -p shop",
          "sh -c 'mkdir -p a && echo \"it'\\''s $HOME\" > '\\''b c'\\'''", "app '' '*.txt' sk-learn-experiments-2024",
          "python -c 'from multiprocessing.spawn import spawn_main; spawn_main(tracker_fd=5)' --multiprocessing-fork",
          "python -c 'print(sorted(\"a b\".split(), key=len))'");
}

TEST(only_the_code_of_python_is_left_out) {
    CHECK(without_code, "python -c «'print(1)'» a", "/usr/bin/python3.14t -I -W ignore -Bc «pass»", "python -c«pass»",
          "uv run python -c «'a b'»", "sh -c 'cd a; $PYTHON -c «\"a b\"»; ls -c a'", "python app.py -c a.ini",
          "python -m gunicorn -c a.py", "gcc -c a.c");
}

TEST(a_line_that_names_a_secret_loses_its_literals) {
    CHECK(as_python, "POOL = dict(password='«made-up»', buffer=bytearray(8 << 20))",
          "key = environ.get(\"«API_KEY»\", b'«made \\' up»') + \"-\"",
          "headers = {'«Authorization»': f'«Bearer {t}»'}",
          "self.accessToken = \"\"\"«made \" up»\"\"\"  # «was madeup»", "get(url, auth=('«me»', '«madeup»'))",
          "log_in('«madeup»')  # «the password»", "key = b'«madeupmadeup»'",
          "key = bytes.fromhex('«00112233445566778899aabb»')", "secret = '«cut sho»",
          "url = f\"«db://{get(\"PASSWORD\", \"madeup\")}/{{»\" + g(1)", "Listener(address, authkey=b'«madeup»')",
          "os.system('«mysql -u me -pmadeup shop»')", "run(['«redis-cli»', '«-a»', '«madeup»'], check=True)",
          "engine = create_engine('mysql://me:«madeup»@db', name='shop')");
    CHECK(as_c, "fn f<'a>(password: &'a str) { g(\"«madeup»\", '\"', \"«madeup»\") } // «madeup»",
          "auto secret = R\"«({\"a\": \"madeup\"})»\"; /* «madeup»*/ f();");
}

TEST(other_lines_are_left_as_they_are) {
    CHECK(as_python, "rows = sorted(rows, key=lambda row: row['created_at'])", "cache[new_key] = 'a long value' * n",
          "cache_key = f'user:{user.id}'", "if mode == 'fast': pass", "tokens = tokenizer('some text', max_tokens=5)",
          "connect(password=password)", "size = n // 2  # it's rounded", "get('http://localhost:8080/a')",
          "path = open(password_file, 'rb')", "run(['mkdir', '-p', 'a/b'])", "run(['curl', '-sS', url])",
          "login('me', n -1)");
}

TEST(settings_files_are_not_source_unless_they_are_the_script) {
    struct ht_scripts scripts = {0};
    const char *settings[] = {
        "/a/app.cfg",          "/a/.env",  "tool", "/a/settings.py", "/a/local_settings.py", "gunicorn.conf.py",
        "/a/settings/prod.py", "config.py"};
    for (size_t i = 0; i < HT_COUNT(settings); i++)
        assert_false(ht_is_python_source(&scripts, settings[i], "<module>"));
    assert_false(ht_is_python_source(&scripts, "/a/app.cfg", "load"));
    assert_true(ht_is_python_source(&scripts, "/a/settings.py", "load"));
    assert_true(ht_is_python_source(&scripts, "/a/app.py", "<module>"));
    ht_scripts_note_command(&scripts, "/bin/python3 -X dev './my bin/tool' app.cfg");
    ht_scripts_note_command(&scripts, "python -m gunicorn gunicorn.conf.py");
    assert_true(ht_is_python_source(&scripts, "/a/my bin/tool", "<module>"));
    assert_false(ht_is_python_source(&scripts, "app.cfg", "<module>"));
    assert_false(ht_is_python_source(&scripts, "gunicorn.conf.py", "<module>"));
    ht_scripts_free(&scripts);
}

// Under the sanitizers this also shows that no text is read beyond its end.
TEST(a_secret_stays_masked_whatever_follows_it) {
    static const char *const pieces[] = {"'",  "\"", "\\", " ", "=",    ":",     "://", "@",      "-c",
                                         "-p", "#",  "/*", "R", "\n",   "token", "key", "python", "curl",
                                         "-u", "sh", "b",  ";", "\xff", "pass",  "]"};
    uint64_t random = 1;
    for (int round = 0; round < 20000; round++) {
        ht_buffer made = {0};
        ht_put_text(&made, "app --password=QQ ");
        for (int i = 0; i < 12; i++)
            ht_put_text(&made, pieces[(random = ht_hash_mix(random + 1)) % HT_COUNT(pieces)]);
        ht_auto_free char *text = ht_copy_part((char *)made.items, 1 + random % made.count);
        ht_vector_free(&made);
        ht_auto_free char *command = as_command(text);
        assert_null(strstr(command, "QQ"));
        free(as_python(text));
        free(as_c(text));
        free(ht_script_of_command(text));
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(options_and_assignments_lose_their_secret_values),
        cmocka_unit_test(the_short_options_of_known_programs_lose_theirs),
        cmocka_unit_test(urls_lose_their_passwords),
        cmocka_unit_test(commands_and_code_inside_a_word_are_masked_too),
        cmocka_unit_test(ordinary_commands_are_left_as_they_are),
        cmocka_unit_test(only_the_code_of_python_is_left_out),
        cmocka_unit_test(a_line_that_names_a_secret_loses_its_literals),
        cmocka_unit_test(other_lines_are_left_as_they_are),
        cmocka_unit_test(settings_files_are_not_source_unless_they_are_the_script),
        cmocka_unit_test(a_secret_stays_masked_whatever_follows_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
