// Line editing in `plumb chat`, through a pseudo-terminal.
#include <fcntl.h>
#include <poll.h>
#include <termios.h>
#include <unistd.h>

#include <array>
#include <csignal>

#include "conformance/scenarios/serving/serving_fixture.h"
#include "platform/process.h"

namespace plumb {
namespace {

class LineEditing : public ServingTest {
 protected:
  LineEditing() {
    std::array<char, 64> name{};
    if (::unlockpt(master_) != 0 || ::ptsname_r(master_, name.data(), name.size()) != 0) {
      throw std::runtime_error("cannot open a pseudo-terminal");
    }
    launch.launcher = {find_in_path("setsid").value(), "sh", "-c",
                       fmt::format(R"(ulimit -c 0; exec "$0" "$@" < {0} 2> {0})", name.data())};
    launch.variables["TERM"] = "xterm";
    launch.variables["LC_ALL"] = "C";
    // It leaves out the text of the messages, so that any length fits the context.
    folder.write("short.jinja", "{{ messages | length }} messages");
  }
  ~LineEditing() override { ::close(master_); }

  void start(const std::string& model = "small.gguf") {
    ::tcflush(master_, TCIFLUSH);  // What an earlier chat left on the screen.
    screen_.clear();
    chat.emplace(
        words("chat --chat-template short.jinja --threads 1 --steps 1 --timing --json " + model),
        launch);
  }

  // Types `keys`, and reads the screen until it shows `awaited`.
  void type(std::string_view keys, std::string_view awaited = "") {
    const double deadline = monotonic_seconds() + launch.deadline_seconds;
    while (!keys.empty() || !contains(screen_, awaited)) {
      if (monotonic_seconds() > deadline) throw std::runtime_error("the screen shows: " + screen_);
      pollfd wait{.fd = master_, .events = POLLIN};
      if (!keys.empty()) wait.events |= POLLOUT;
      ::poll(&wait, 1, 100);
      if (const ssize_t sent = ::write(master_, keys.data(), keys.size()); sent > 0) {
        keys.remove_prefix(sent);
      }
      std::array<char, 4096> bytes{};
      const ssize_t received = ::read(master_, bytes.data(), bytes.size());
      if (received > 0) screen_.append(bytes.data(), received);
    }
    screen_.erase(0, screen_.find(awaited) + awaited.size());
  }

  void send(const std::string& keys) { type(keys, "cached)"); }

  // Ends the chat, and returns what the user said.
  Words messages() {
    type("\x04");
    const Json document = chat->finish().success();
    Words said;
    for (const Json& message : document["messages"].items()) {
      if (text_of(message["role"]) == "user") said.push_back(text_of(message["content"]));
    }
    return said;
  }

  std::array<tcflag_t, 3> mode() const {
    termios now{};
    EXPECT_EQ(::tcgetattr(master_, &now), 0);
    return {now.c_iflag, now.c_oflag, now.c_lflag};
  }

  std::optional<Program> chat;

 private:
  int master_ = ::posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC | O_NONBLOCK);
  std::string screen_;
};

TEST_F(LineEditing, KeysMoveAndEraseByCharactersInTheCLocale) {
  start();
  type("", "> ");
  type("é日本🦙", "é日本🦙");
  send("\x7f\x1b[D\x1bODx\x1b[C\x1b[3~\r");
  send("lost\x15one two  \x17three\x1b[H<\x1b[5~\x1b[1;2A\x1bOP\x1b[F>\r");
  EXPECT_EQ(messages(), (Words{"éx日", "<one three>"}));
}

TEST_F(LineEditing, UpAndDownRecallMessagesAndKeepTheUnsentLine) {
  const std::string unsent(3000, 'u');
  start();
  type("", "> ");
  send("one\r");
  send("two\rlines\r");
  send("\x1b[A\x1b[A\x1b[A!\r");
  send("\x1b[A\x1b[A\r");
  send(unsent + "\x1b[B\x1b[A\x1b[B\r");
  EXPECT_EQ(messages(), (Words{"one", "two\nlines", "one!", "two\nlines", unsent}));
}

TEST_F(LineEditing, APasteIsOneMessageOfAnyLength) {
  const std::string line(9000, 'a');
  start();
  type("", "> ");
  send("if x: \\\r\n\ty\r\n\r\nz\r\n");
  send(line + "\r");
  EXPECT_EQ(messages(), (Words{"if x: \\\n\ty\n\nz", line}));
}

TEST_F(LineEditing, WhatIsTypedBeforeTheStartIsKept) {
  type("early\r\x04");
  start();
  EXPECT_EQ(text_of(chat->finish().success()["messages"].items().at(0)["content"]), "early");
}

TEST_F(LineEditing, EveryExitRestoresTheTerminal) {
  const auto original = mode();
  const std::pair<const char*, int> exits[] = {
      {"\x04", 0}, {"/exit\r", 0}, {"half\x03", SIGINT}, {"half\x1c", SIGQUIT}};
  for (const auto& [keys, signal] : exits) {
    start();
    type("", "> ");
    EXPECT_NE(mode(), original);
    type(keys);
    EXPECT_EQ(chat->finish().signal, signal) << keys;
    EXPECT_EQ(mode(), original) << keys;
  }
  start("absent.gguf");
  chat->finish().failure("file-not-found");
  EXPECT_EQ(mode(), original);
}

}  // namespace
}  // namespace plumb
