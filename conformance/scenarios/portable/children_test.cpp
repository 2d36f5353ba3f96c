// Other programs, as engines and peers are started on every system.

#include "base/strings.h"
#include "conformance/test_support/expect.h"
#include "conformance/test_support/scratch.h"
#include "platform/child_process.h"
#include "platform/file_lock.h"
#include "platform/pause.h"
#include "platform/service.h"

namespace plumb {
namespace {

constexpr double patience = 60;
const std::string child_program = PLUMB_CHILD_PROGRAM;

ProcessEnd end_of(const std::vector<std::string>& words) {
  return must(must(start_program(words))->finish(patience));
}

TEST(Children, GetTheirArgumentsUnchanged) {
  std::vector<std::string> words = {child_program, "echo"};
  std::string expected;
  for (const char* word :
       {"", "a b", "\"", "\\", "a b\\", "\\\"", "*", "%PATH%", "&|^", "é модель 🦙", "a\nb"}) {
    words.emplace_back(word);
    expected += "[" + words.back() + "]";
  }
  const ProcessEnd end = end_of(words);
  EXPECT_EQ(end.problem, "");
  EXPECT_EQ(end.output, expected);
}

TEST(Children, GetVariablesButNoneOfOurKeys) {
  ::putenv(const_cast<char*>("PLUMB_TEST_API_KEY=secret"));
  ::putenv(const_cast<char*>("PLUMB_TEST_KEPT=kept"));
  EXPECT_EQ(end_of({"env", "A=1", "env", "B=é 2", child_program, "variables", "A", "B",
                    "PLUMB_TEST_KEPT", "PLUMB_TEST_API_KEY"})
                .output,
            "1 é 2 kept unset ");
}

TEST(Children, SayHowTheyEnded) {
  const ProcessEnd end = end_of({child_program, "fail"});
  EXPECT_EQ(end.problem, "exit status 7");
  EXPECT_EQ(end.errors, "it went wrong");
  must_fail(start_program({"no-such-program"}), Code::worker_unreachable);
#ifndef PLUMB_SANITIZED  // A sanitizer turns a crash into a status.
  EXPECT_EQ(end_of({child_program, "crash"}).problem,
            own_shell == Shell::windows ? "exception 0xC0000005 (access violation)"
                                        : "signal 11 (Segmentation fault)");
#endif
}

TEST(Children, TakeAndGiveMoreThanAPipeHolds) {
  const auto service = must(start_service({child_program, "copy"}, true));
  for (const size_t bytes : {3, 1'000'000}) {
    const std::string line = "{" + std::string(bytes, 'a') + "}\n";
    ASSERT_TRUE(service->say(line, patience));
    EXPECT_EQ(service->hear(patience), line);
  }
  EXPECT_EQ(service->hear(0.05), std::nullopt);
  EXPECT_EQ(service->ending(0), std::nullopt);
}

TEST(Children, ThatDoNotReadAreNotWaitedFor) {
  const ScratchFolder folder;
  const auto service = must(start_service({child_program, "lock", folder.path("lock")}, true));
  EXPECT_FALSE(service->say(std::string(1'000'000, 'a'), 0.2));
}

TEST(Children, TakeTheirOwnChildrenAlongWhenTheyAreEnded) {
  const ScratchFolder folder;
  const std::string lock = folder.path("lock");
  auto service = must(start_service({child_program, "parent", lock}, true));
  ASSERT_EQ(service->hear(patience), "{}\n") << service->log();
  EXPECT_EQ(must(try_lock_file(lock)), nullptr);
  service.reset();
  for (int turn = 0; turn < 500 && !must(try_lock_file(lock)); ++turn) must(pause_for(0.02));
  EXPECT_NE(must(try_lock_file(lock)), nullptr);
}

#ifdef _WIN32
TEST(Children, ThatAreBatchFilesRunNoArgument) {
  const ScratchFolder folder;
  const std::string script =
      folder.write("my engine.bat", "@\"Z:" + child_program + "\" echo %*\r\n");
  EXPECT_EQ(end_of({script, "a&exit", "b c"}).output, "[a&exit][b c]");
  EXPECT_EQ(end_of({"cmd", "/c", "\"Z:" + child_program + "\" echo \"a b\""}).output, "[a b]");
  for (const char* word : {"%PATH%", "\"&exit"})
    must_fail(start_program({script, word}), Code::worker_unreachable);
}
#endif

TEST(ShellWords, AreQuotedForWindowsToo) {
  const auto word = [](std::string_view text) { return shell_word(text, Shell::windows); };
  EXPECT_EQ(word(R"(D:\models\a.gguf)"), R"(D:\models\a.gguf)");
  EXPECT_EQ(word(R"(D:\my models\)"), R"("D:\my models\\")");
  EXPECT_EQ(word("$(calc)&`\"\u201D"), "\"`$(calc)&``\"\"`\u201D\"");
}

}  // namespace
}  // namespace plumb
