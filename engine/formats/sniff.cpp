#include "formats/sniff.h"

#include <algorithm>

#include "base/json_text.h"
#include "base/strings.h"
#include "base/utf8.h"
#include "formats/dllama_header.h"
#include "formats/gguf.h"
#include "formats/header_damage.h"
#include "formats/lookalike.h"

namespace plumb {
namespace {

using namespace std::string_view_literals;

// Pages put their title after tens of kilobytes of styles and scripts.
constexpr uint64_t recognised_bytes = 256 << 10;

MaybeLookalike blank_start(std::string_view head, uint64_t file_bytes) {
  if (file_bytes == 0) {
    return Lookalike{"empty", "is empty",
                     "download or copy it again, and check that the disk has room"};
  }
  const uint64_t zeros = std::min(head.find_first_not_of('\0'), head.size());
  if (zeros < 16) return {};
  const bool goes_on = zeros == head.size() && zeros < file_bytes;
  return Lookalike{"blank",
                   "has zeros in place of a header: probably a download that reserved its space "
                   "and did not finish, or a crash before the data reached the disk",
                   "let the download finish, or download the file again",
                   {{"offset", 0}, {"zero_bytes", zeros}, {"may_go_on", goes_on}}};
}

MaybeLookalike recognise(const ByteSource& source, std::string_view head) {
  if (auto found = binary_lookalike(head)) return found;
  if (auto found = text_lookalike(head, source.size())) return found;
  return blank_start(head, source.size());
}

// What can be said of a file that is nothing in particular.
Lookalike last_resort(std::string_view head) {
  if (starts_sentence_piece(head)) {
    return {"sentencepiece", "seems to be a SentencePiece tokenizer, which holds no weights",
            "give the model's folder"};
  }
  const std::string text = decode_text_file(std::string(head));
  if (!is_plain_text(text)) return {"unknown", "is in no model format that we know"};
  if (trimmed(text).starts_with('{')) return {"json", "is JSON text, and holds no weights"};
  return {"text", "is text, and holds no weights"};
}

Finding finding_for(const ByteSource& source, std::string_view head, const Lookalike& found) {
  Evidence evidence = {{"file", source.name()},
                       {"kind", found.kind},
                       {"file_bytes", source.size()},
                       {"starts_with", printable(head.substr(0, 16))}};
  evidence.insert(evidence.end(), found.facts.begin(), found.facts.end());
  return failure(Code::not_a_model, "the file " + found.what, std::move(evidence), found.fix);
}

}  // namespace

Result<std::string> first_bytes(const ByteSource& source) {
  std::string head(std::min<uint64_t>(source.size(), 64), '\0');
  TRY(source.read_at(0, std::as_writable_bytes(std::span(head))));
  return head;
}

bool starts_sentence_piece(std::string_view head) {
  return head.starts_with('\n') && head.substr(0, 64).find("<unk>") != head.npos;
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

std::string sample_of(const ByteSource& source, uint64_t offset, uint64_t most) {
  if (offset >= source.size()) return {};
  std::string bytes(std::min(most, source.size() - offset), '\0');
  if (!source.read_at(offset, std::as_writable_bytes(std::span(bytes))).ok()) return {};
  return bytes;
}

Finding not_a_model(const ByteSource& source) {
  if (const auto readable = first_bytes(source); !readable.ok()) return readable.finding();
  const std::string head = sample_of(source, 0, recognised_bytes);
  MaybeLookalike found = recognise(source, head);
  if (!found) found = displaced_header(source);
  if (!found) found = later_slice(source.name());
  if (found) return finding_for(source, head, *found);
  if (auto damage = damage_as_text(source)) return *damage;
  return finding_for(source, head, last_resort(head));
}

Finding lookalike_or(const ByteSource& source, Finding symptom) {
  const std::string head = sample_of(source, 0, recognised_bytes);
  const MaybeLookalike found = recognise(source, head);
  return found ? finding_for(source, head, *found) : std::move(symptom);
}

Result<Json> read_model_json(const ByteSource& source, JsonKind kind) {
  Result<Json> json = read_json(source, kind);
  if (json.ok() && source.size() > recognised_bytes) return json;
  const std::string head = sample_of(source, 0, recognised_bytes);
  if (!json.ok()) {
    // JSON has no zero bytes, unless it is UTF-16, and that has no eight in a row.
    const size_t zeros = head.find(std::string(8, '\0'));
    const Finding symptom = lookalike_or(source, json.finding());
    return zeros == std::string::npos ? symptom : real_cause(source, symptom, zeros);
  }
  // A server's complaint may be well-formed JSON.
  if (const auto found = text_lookalike(head, source.size()); found && json->is_object()) {
    return finding_for(source, head, *found);
  }
  return json;
}

}  // namespace plumb
