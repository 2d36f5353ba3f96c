// A model's files change, or only seem to, between their opening and the reading of the weights.

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>

#include "conformance/scenarios/files/spelling.h"
#include "platform/file.h"

namespace plumb {
namespace {

namespace fs = std::filesystem;

class ChangedFiles : public FilesTest {
 protected:
  ChangedFiles() { EXPECT_EQ(::mkfifo(folder.path("pipe").c_str(), 0600), 0); }

  // `logits` opens the model, and then waits for its tokens.
  Ending logits_around(const std::string& model, const std::function<void()>& change) const {
    Program program(words("logits --tokens-file pipe --out out.npy --json " + model), launch);
    int pipe = -1;
    program.wait_until([&](const Ending&) {
      return (pipe = ::open(folder.path("pipe").c_str(), O_WRONLY | O_NONBLOCK)) >= 0;
    });
    change();
    EXPECT_EQ(::write(pipe, "1,2", 3), 3);
    ::close(pipe);
    return program.finish();
  }

  // In place, and to the same size.
  void flip_a_bit(const std::string& name, bool keep_time) const {
    const std::string path = folder.path(name);
    const fs::file_time_type time = fs::last_write_time(path);
    std::string bytes = file_bytes(path);
    bytes[bytes.size() - 4] ^= 1;
    std::ofstream(path, std::ios::binary | std::ios::in) << bytes;
    if (keep_time) fs::last_write_time(path, time);
  }

  void expect_noticed(const std::string& model, const std::string& file,
                      const std::function<void()>& change) const {
    SCOPED_TRACE(file);
    const Json finding = logits_around(model, change).failure("file-changed");
    EXPECT_EQ(finding["evidence"]["file"].text(), file);
    EXPECT_FALSE(path_exists(folder.path("out.npy")));
  }
};

TEST_F(ChangedFiles, OfEveryFormatGiveNoResults) {
  make_tiny_dllama();
  for (const bool keep_time : {false, true}) {
    const std::string hf = keep_time ? "hf1" : "hf2";
    copy_fixture(PLUMB_FIXTURES "/models/llama3-bf16", hf);
    const std::pair<std::string, std::string> cases[] = {
        {"tiny.gguf", "tiny.gguf"},
        {"tiny.m", "tiny.m"},
        {hf, hf + "/model-00003-of-00003.safetensors"},
        {hf, hf + "/config.json"}};
    for (const auto& each : cases)
      expect_noticed(each.first, each.second, [&] { flip_a_bit(each.second, keep_time); });
  }
}

TEST_F(ChangedFiles, InOtherWaysGiveNoResults) {
  const std::string path = folder.path("tiny.gguf");
  expect_noticed("tiny.gguf", "tiny.gguf", [&] {  // As `cp -p` of a file with another mode.
    flip_a_bit("tiny.gguf", true);
    fs::permissions(path, fs::perms::owner_all);
  });
  expect_noticed("tiny.gguf", "tiny.gguf", [&] {
    const fs::file_time_type time = fs::last_write_time(path);
    const int file = ::open(path.c_str(), O_RDWR);
    const size_t size = fs::file_size(path);
    void* bytes = ::mmap(nullptr, size, PROT_WRITE, MAP_SHARED, file, 0);
    static_cast<char*>(bytes)[size - 4] ^= 1;
    ::munmap(bytes, size);
    ::close(file);
    fs::last_write_time(path, time);
  });
  expect_noticed("tiny.gguf", "tiny.gguf", [&] { fs::resize_file(path, 0); });  // As cp begins.
}

TEST_F(ChangedFiles, AreNotConvertedToAMixture) {
  for (const std::string command : {"convert --type q8_0", "repair"}) {
    const int pipe = ::open(folder.path("pipe").c_str(), O_RDONLY | O_NONBLOCK);
    Program program(words(command + " tiny.gguf --out pipe --json"), launch);
    char bytes[4096];
    program.wait_until([&](const Ending&) { return ::read(pipe, bytes, 1) == 1; });
    flip_a_bit("tiny.gguf", true);
    ::fcntl(pipe, F_SETFL, 0);
    while (::read(pipe, bytes, sizeof(bytes)) > 0) {
    }
    ::close(pipe);
    program.finish().failure("file-changed");
  }
}

TEST_F(ChangedFiles, WhoseBytesStayStopNothing) {
  const Json expected = succeed("logits tiny.gguf --tokens 1,2 --out out.npy")["logits_hash"];
  const std::string model = folder.path("model");
  const std::string other = folder.path("other");
  const std::function<void()> changes[] = {
      [&] { fs::rename(folder.write("other", "another model"), model); },
      [&] { fs::rename(model, other); },
      [&] { fs::remove(model); },
      [&] { fs::permissions(model, fs::perms::owner_read); },
      [&] { fs::permissions(model, fs::status(model).permissions()); },
      [&] { fs::create_hard_link(model, other); },
      [&] {
        fs::create_hard_link(model, other);
        fs::remove(other);
      }};
  for (const auto& change : changes) {
    SCOPED_TRACE(&change - changes);
    fs::remove(model);
    fs::remove(other);
    fs::copy_file(folder.path("tiny.gguf"), model);
    EXPECT_EQ(text_of(logits_around("model", change).success()["logits_hash"]), text_of(expected));
  }
}

}  // namespace
}  // namespace plumb
