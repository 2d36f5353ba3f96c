#include "hub/checksum.h"

#include <fmt/core.h>

#include <algorithm>
#include <memory>
#include <vector>

#include "base/strings.h"
#include "platform/digest.h"
#include "platform/file.h"
#include "platform/process.h"

namespace plumb {

bool is_hex(std::string_view text, size_t digits) {
  return text.size() == digits &&
         text.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

std::string checksum_in_etag(std::string_view etag) {
  if (etag.starts_with("W/")) etag.remove_prefix(2);
  std::string bare = lower_case(etag);
  std::erase(bare, '"');
  return is_hex(bare, sha256_digits) || is_hex(bare, git_id_digits) ? bare : "";
}

std::string sha256_of(std::string_view bytes) {
  Digest digest(Digest::Kind::sha256);
  digest.add(bytes_of(bytes));
  return digest.finish();
}

struct RunningChecksum::State {
  explicit State(bool is_git)
      : git(is_git), digest(git ? Digest::Kind::sha1 : Digest::Kind::sha256) {}
  bool git;
  Digest digest;
};

RunningChecksum::RunningChecksum(std::string_view like, uint64_t total_bytes)
    : state_(std::make_unique<State>(like.size() == git_id_digits)) {
  if (state_->git) add(bytes_of(fmt::format("blob {}{}", total_bytes, '\0')));
}

RunningChecksum::~RunningChecksum() = default;

void RunningChecksum::add(std::span<const std::byte> bytes) { state_->digest.add(bytes); }

Result<std::string> RunningChecksum::finish(std::string_view file) {
  std::string checksum = state_->digest.finish();
  if (!checksum.empty()) return checksum;
  return failure(Code::internal_error, "the system cannot compute the checksum",
                 {{"file", file}, {"algorithm", state_->git ? "SHA-1" : "SHA-256"}},
                 "allow this algorithm in the system's cryptography settings, such as OpenSSL's");
}

Result<std::string> file_checksum(const std::string& path, std::string_view like,
                                  std::string_view what, const Progress& progress) {
  constexpr uint64_t noticeable_bytes = 64 << 20;
  const SourcePtr file = TRY(open_file(path));
  RunningChecksum digest(like, file->size());

  const std::string label = fmt::format("checking {}", what);
  std::vector<std::byte> buffer(1 << 20);
  for (uint64_t done = 0; done < file->size();) {
    TRY(check_interrupt());
    const std::span chunk(buffer.data(), std::min<uint64_t>(buffer.size(), file->size() - done));
    TRY(file->read_at(done, chunk));
    digest.add(chunk);
    done += chunk.size();
    if (file->size() >= noticeable_bytes) progress(label, done, file->size());
  }
  return digest.finish(path);
}

Finding checksum_mismatch(std::string_view url, std::string_view expected,
                          std::string_view actual) {
  return failure(Code::checksum_mismatch, "the file does not have the checksum that it should",
                 {{"url", url}, {"expected", expected}, {"actual", actual}},
                 "check the expected value; if it is right, the server or a proxy has a bad copy");
}

}  // namespace plumb
