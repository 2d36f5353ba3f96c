#include "formats/sniff.h"

#include <fmt/core.h>

#include "base/strings.h"
#include "formats/dllama_header.h"
#include "formats/gguf.h"

namespace plumb {
namespace {

using namespace std::string_view_literals;

struct Lookalike {
  std::string_view start;  // In lower case.
  std::string_view what;
  std::string_view fix;
};

constexpr std::string_view page_fix = "download the file itself: use /resolve/ in place of /blob/";
constexpr std::string_view old_fix = "get a GGUF copy of the model";

constexpr Lookalike lookalikes[] = {
    {"version https://git-lfs", "a Git LFS pointer", "run `git lfs pull` in the model's folder"},
    {"<!doctype", "a web page", page_fix},
    {"<html", "a web page", page_fix},
    {"pk\x03\x04", "a zip archive or a PyTorch checkpoint",
     "unpack it, or get safetensors weights"},
    {"\x1f\x8b", "a gzip archive", "unpack it"},
    {"lmgg", "in the GGML format that came before GGUF", old_fix},
    {"fmgg", "in the GGMF format that came before GGUF", old_fix},
    {"tjgg", "in the GGJT format that came before GGUF", old_fix},
    {"\0\0\0\0\0\0\0\0"sv, "blank at its start", "download or copy the file again"},
};

}  // namespace

Result<std::string> first_bytes(const ByteSource& source) {
  std::string head(std::min<uint64_t>(source.size(), 64), '\0');
  TRY(source.read_at(0, std::as_writable_bytes(std::span(head))));
  return head;
}

Result<FileKind> sniff(const ByteSource& source) {
  const std::string head = TRY(first_bytes(source));
  if (!head.empty() && gguf::magic.starts_with(head.substr(0, gguf::magic.size()))) {
    return FileKind::gguf;
  }
  // A 64-bit header length that is far below 2^32, then the header's JSON.
  if (head.size() > 8 && head.substr(4, 5) == "\0\0\0\0{"sv) return FileKind::safetensors;
  return dllama::starts_model(head) ? FileKind::dllama_model : FileKind::other;
}

Finding not_a_model(const ByteSource& source) {
  const Result<std::string> head = first_bytes(source);
  if (!head.ok()) return head.finding();
  const Evidence evidence = {{"file", source.name()},
                             {"file_bytes", source.size()},
                             {"starts_with", printable(head->substr(0, 16))}};
  if (head->empty()) {
    return failure(Code::not_a_model, "the file is empty", evidence, "download or copy it again");
  }
  const std::string start = lower_case(trimmed(*head));
  for (const Lookalike& known : lookalikes) {
    if (start.starts_with(known.start)) {
      return failure(Code::not_a_model, fmt::format("the file is {}", known.what), evidence,
                     std::string(known.fix));
    }
  }
  return failure(Code::not_a_model, "the file is in no model format that we know", evidence);
}

}  // namespace plumb
