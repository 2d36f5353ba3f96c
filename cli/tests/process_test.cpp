// The program among its surroundings: signals, pipes, the home folder and the network.

#include <netinet/in.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <thread>

#include "conformance/test_support/program.h"
#include "platform/linux/descriptor.h"

namespace plumb {
namespace {

// Gives every request the same reply, on a loopback port of the system's choosing.
class CannedServer {
 public:
  CannedServer(const std::string& status_and_headers, std::string body)
      : head_("HTTP/1.1 " + status_and_headers + "\r\nConnection: close\r\nContent-Length: " +
              std::to_string(body.size()) + "\r\n\r\n"),
        body_(std::move(body)) {
    sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    auto* generic = reinterpret_cast<sockaddr*>(&address);
    socklen_t size = sizeof(address);
    if (::bind(listener_.get(), generic, size) != 0 || ::listen(listener_.get(), 8) != 0 ||
        ::getsockname(listener_.get(), generic, &size) != 0) {
      throw std::runtime_error("cannot listen on loopback");
    }
    url_ = "http://127.0.0.1:" + std::to_string(ntohs(address.sin_port));
    thread_ = std::jthread([this] { serve(); });
  }

  ~CannedServer() { ::shutdown(listener_.get(), SHUT_RDWR); }

  const std::string& url() const { return url_; }

 private:
  void serve() const {
    while (true) {
      const Descriptor client(::accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC));
      if (!client.valid()) return;
      std::string request;
      for (char c = 0; !request.ends_with("\r\n\r\n") && ::read(client.get(), &c, 1) == 1;) {
        request += c;
      }
      const std::string reply = request.starts_with("HEAD") ? head_ : head_ + body_;
      ::send(client.get(), reply.data(), reply.size(), MSG_NOSIGNAL);
    }
  }

  std::string head_;
  std::string body_;
  std::string url_;
  Descriptor listener_{::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)};
  std::jthread thread_;
};

class Process : public ProgramTest {
 protected:
  Process() { make_tiny_model(); }

  std::string tiny_bytes() const { return file_bytes(folder.path("tiny.gguf")); }

  bool cache_holds(const std::string& name) const {
    for (const auto& entry : std::filesystem::recursive_directory_iterator(home.path())) {
      if (entry.path().filename() == name) return true;
    }
    return false;
  }

  // Minutes of work, so that a signal always finds it unfinished.
  const Words endless_run =
      words("run tiny.gguf --tokens 1 --ignore-eos --steps 100000 --ctx 100000");
};

TEST_F(Process, SignalsAreRaisedAgainAfterTheTextSoFar) {
  for (const int signal : {SIGINT, SIGTERM, SIGHUP}) {
    Program program(endless_run, launch);
    program.wait_until([](const Ending& so_far) { return !so_far.out.empty(); });
    program.send(signal);
    const Ending ending = program.finish();
    EXPECT_EQ(ending.signal, signal);
    EXPECT_TRUE(ending.out.ends_with('\n'));
    EXPECT_FALSE(contains(ending.err, "error")) << ending.err;
  }
}

TEST_F(Process, AnInterruptedWriteLeavesADocumentAndNoFile) {
  launch.input = std::string(4000, 'A');
  for (const int signal : {SIGINT, SIGTERM}) {
    Program program(words("logits tiny.gguf --prompt-file - --ctx 4096 --isa scalar --precision "
                          "exact --threads 1 --batch 1 --out out.npy --json"),
                    launch);
    program.wait_until([&](const Ending&) { return files().size() > 1; });
    program.send(signal);
    const Ending ending = program.finish();
    EXPECT_EQ(ending.signal, signal);
    EXPECT_EQ(ending.failure("interrupted", -1)["evidence"]["signal"].integer(), signal);
    EXPECT_EQ(files(), Words{"tiny.gguf"});
  }
}

TEST_F(Process, AClosedPipeEndsQuietly) {
  launch.output = Launch::Output::closed_pipe;
  for (const char* command :
       {"run tiny.gguf --tokens 1", "inspect tiny.gguf", "inspect tiny.gguf --json", "conform",
        "logits tiny.gguf --tokens 1 --out /dev/stdout", "--help"}) {
    const Ending ending = plumb(command);
    EXPECT_EQ(ending.signal, SIGPIPE) << command;
    EXPECT_EQ(ending.err, "") << command;
  }
}

TEST_F(Process, AFullStandardOutputIsAFinding) {
  launch.output = Launch::Output::full_device;
  for (const char* command : {"run tiny.gguf --tokens 1", "inspect tiny.gguf --json"}) {
    const Ending ending = plumb(command);
    EXPECT_EQ(ending.status, 1) << command;
    EXPECT_TRUE(contains(ending.err, "error[disk-full]")) << ending.err;
  }
}

TEST_F(Process, ConformNeedsNoFilesAndNoHome) {
  launch.folder = "/";
  launch.variables["HOME"] = std::nullopt;
  auto verdicts = verdicts_by_name(plumb_json("conform").success());
  for (const std::string& model :
       words("llama-f32 llama3-bf16 llama3-f16 llama-odd-f16 llama-q8_0 llama3-q4_0")) {
    for (const char* name : {"/exact/golden", "/fast/golden", "/fast/same-bits/other-machines"}) {
      EXPECT_EQ(verdicts[model + name], "pass") << model << name;
    }
  }
}

TEST_F(Process, ConformWritesNothingInAReadOnlyHome) {
  ASSERT_EQ(::chmod(home.path().c_str(), 0500), 0);
  launch.folder = home.path();
  const Ending ending = plumb("conform --filter llama-f32/exact/golden");
  EXPECT_EQ(ending.status, 0);
  EXPECT_EQ(ending.err, "");
  EXPECT_TRUE(std::filesystem::is_empty(home.path()));  // Permissions do not stop root.
}

TEST_F(Process, AUrlIsPulledAndThenRunsOffline) {
  const CannedServer server("200 OK\r\nETag: \"1\"", tiny_bytes());
  const std::string url = server.url() + "/model.gguf";
  const std::string path = text_of(plumb_json({"pull", url}).success()["path"]);
  EXPECT_TRUE(path.starts_with(home.path())) << path;
  EXPECT_TRUE(cache_holds("model.gguf"));
  EXPECT_TRUE(file_bytes(path) == tiny_bytes());
  EXPECT_EQ(plumb({"pull", url}).out, path + "\n");

  launch.variables["HF_HUB_OFFLINE"] = "1";
  const Words run = words("run --tokens 1 --steps 4");
  EXPECT_EQ(text_of(plumb_json(run + Words{url}).success()["ids"]),
            text_of(plumb_json(run + Words{"tiny.gguf"}).success()["ids"]));
}

TEST_F(Process, AnUnwritableHomeStillDownloads) {
  const CannedServer server("200 OK", tiny_bytes());
  launch.variables["HOME"] = folder.path("tiny.gguf");  // Not even root makes folders in a file.
  launch.variables["TMPDIR"] = home.path();
  plumb_json(words("run --tokens 1 --steps 1 " + server.url() + "/model.gguf")).success();
  EXPECT_TRUE(cache_holds("model.gguf"));
}

TEST_F(Process, AFailedDownloadLeavesNoModel) {
  const struct {
    std::string reply, body, pin, code;
  } faults[] = {
      {"404 Not Found", "", "", "file-not-found"},
      {"403 Forbidden", "", "", "access-denied"},
      {"503 Busy\r\nRetry-After: 3600", "", "", "download-failed"},
      {"200 OK\r\nContent-Type: text/html", "<!DOCTYPE html><html></html>", "", "not-a-model"},
      {"200 OK", tiny_bytes(), "#sha256=" + std::string(64, '0'), "checksum-mismatch"},
  };
  for (const auto& [reply, body, pin, code] : faults) {
    const CannedServer server(reply, body);
    const std::string url = server.url() + "/model.gguf" + pin;
    plumb_json({"pull", url}).failure(code);
    plumb_json({"convert", url, "--type", "f16", "--out", "out"}).failure(code);
    EXPECT_FALSE(cache_holds("model.gguf")) << code;
    EXPECT_EQ(files(), Words{"tiny.gguf"});
  }
}

TEST_F(Process, AHubThatIsDownIsAFinding) {
  const CannedServer server("503 Busy\r\nRetry-After: 3600", "");
  launch.variables["HF_ENDPOINT"] = server.url();
  plumb_json("run hf:owner/model --prompt hello").failure("download-failed");
}

TEST_F(Process, AFullDiskStopsADownload) {
  const CannedServer server("200 OK\r\nETag: \"1\"", tiny_bytes());
  const Words pull = {"pull", server.url() + "/model.gguf"};
  launch.file_size_limit = 100000;
  plumb_json(pull).failure("disk-full");
  EXPECT_FALSE(cache_holds("model.gguf"));
  launch.file_size_limit.reset();
  EXPECT_TRUE(file_bytes(text_of(plumb_json(pull).success()["path"])) == tiny_bytes());
}

}  // namespace
}  // namespace plumb
