#include "formats/header_damage.h"

#include <algorithm>
#include <vector>

#include "formats/lookalike.h"

namespace plumb {
namespace {

std::optional<Finding> zeros_around(const ByteSource& source, uint64_t suspect) {
  constexpr uint64_t shortest_run = 64;
  constexpr uint64_t reach = 4 << 20;  // Either way. An unfinished download has gigabytes of them.
  if (sample_of(source, suspect, 1) != std::string(1, '\0')) return {};
  const uint64_t start = suspect - std::min(suspect, reach);
  const std::string bytes = sample_of(source, start, suspect - start + reach);
  if (bytes.empty()) return {};
  const size_t before = bytes.find_last_not_of('\0', suspect - start);
  const uint64_t begin = before == std::string::npos ? 0 : before + 1;
  const uint64_t end = std::min(bytes.find_first_not_of('\0', suspect - start), bytes.size());
  if (end - begin < shortest_run) return {};

  const bool goes_on = end == bytes.size() && start + end < source.size();
  const std::string tail = sample_of(source, source.size() - shortest_run, shortest_run);
  const bool unfinished = end == bytes.size() && tail == std::string(shortest_run, '\0');
  return failure(Code::zeroed_region,
                 unfinished ? "the header runs into zeros, and the file ends in zeros: probably "
                              "a download that reserved its space and did not finish"
                            : "part of the header has been replaced by zeros",
                 {{"file", source.name()},
                  {"offset", start + begin},
                  {"end_offset", start + end},
                  {"zero_bytes", end - begin},
                  {"may_go_on", goes_on},
                  {"file_bytes", source.size()}},
                 unfinished ? "let the download finish, or download the file again" : "");
}

// How often each byte follows each other.
class BytePairs {
 public:
  explicit BytePairs(std::string_view bytes) : counts_(1 << 16) {
    for (size_t i = 1; i < bytes.size(); ++i) ++counts_[index(bytes[i - 1], bytes[i])];
  }

  uint64_t of(uint8_t first, uint8_t second) const { return counts_[index(first, second)]; }

  uint64_t ending_in(uint8_t second) const {
    uint64_t sum = 0;
    for (size_t at = second; at < counts_.size(); at += 256) sum += counts_[at];
    return sum;
  }

 private:
  static size_t index(uint8_t first, uint8_t second) { return size_t{first} << 8 | second; }

  std::vector<uint32_t> counts_;
};

// Weights and lengths hold the byte 10 all over, and by chance 13 comes before one in 256 of them.
// Only a chat template could have CRLF throughout, so some must lie outside text.
bool gained_carriage_returns(const BytePairs& pairs) {
  const uint64_t line_ends = pairs.of('\r', '\n');
  const bool outside_text = line_ends >= 1000 || pairs.of('\n', 0) != 0;
  return line_ends >= 4 && line_ends == pairs.ending_in('\n') && outside_text;
}

// Some types never hold certain pairs, so CRLF is only missed where all its neighbours are common.
bool lost_carriage_returns(const BytePairs& pairs) {
  constexpr uint64_t common = 16;
  const uint64_t beside_cr = std::min(pairs.of('\r' - 1, '\n'), pairs.of('\r' + 1, '\n'));
  const uint64_t beside_lf = std::min(pairs.of('\r', '\n' - 1), pairs.of('\r', '\n' + 1));
  if (beside_cr >= common && pairs.ending_in('\r') == 0) return true;
  return std::min(beside_cr, beside_lf) >= common * (pairs.of('\r', '\n') + 1);
}

// A vocabulary has a few replacement characters, but in decoded weights they are most of the bytes.
bool is_full_of_replacements(const BytePairs& pairs, uint64_t sampled) {
  const uint64_t replacements = std::min(pairs.of(0xEF, 0xBF), pairs.of(0xBF, 0xBD));
  return replacements >= 64 && replacements * 20 >= sampled && pairs.ending_in(0xFF) == 0;
}

// Text mode drops one byte in 256 at most, so a file that lacks much more was simply cut.
bool is_plain_cut(const ByteSource& source, const Finding& symptom) {
  return symptom.code == Code::truncated_file && !symptom.evidence["tensor"].is_null() &&
         symptom.evidence["missing_bytes"].count().value_or(0) > source.size() / 32;
}

}  // namespace

std::optional<Finding> damage_as_text(const ByteSource& source) {
  constexpr uint64_t sampled = 4 << 20;  // Random bytes hold each pair 64 times in this many.
  const std::string bytes =
      sample_of(source, source.size() - std::min(source.size(), sampled), sampled);
  if (is_plain_text(bytes)) return {};
  const BytePairs pairs(bytes);
  const auto damage = [&](const char* kind, const char* message) {
    return failure(Code::not_a_model, message,
                   {{"file", source.name()},
                    {"kind", kind},
                    {"file_bytes", source.size()},
                    {"sampled_bytes", bytes.size()},
                    {"lf_count", pairs.ending_in('\n')},
                    {"crlf_count", pairs.of('\r', '\n')}},
                   "copy the original again as binary data: FTP's binary mode, \"rb\" and \"wb\" "
                   "in a script, -text in .gitattributes");
  };
  if (is_full_of_replacements(pairs, bytes.size())) {
    return damage("utf8-reencoded", "the file was decoded as text, which replaced many bytes");
  }
  if (gained_carriage_returns(pairs)) {
    return damage("lf-to-crlf", "the file was copied as text, which turned each LF into CRLF");
  }
  if (!lost_carriage_returns(pairs)) return {};
  return damage("crlf-to-lf", "the file was probably copied as text, which turned CRLF into LF");
}

Finding real_cause(const ByteSource& source, Finding symptom, std::optional<uint64_t> suspect) {
  const bool about_the_bytes =
      symptom.code != Code::not_a_model && symptom.code != Code::read_failed &&
      symptom.code != Code::download_failed && symptom.code != Code::interrupted;
  if (!about_the_bytes || is_plain_cut(source, symptom)) return symptom;
  std::optional<Finding> cause = suspect ? zeros_around(source, *suspect) : std::nullopt;
  if (!cause) cause = damage_as_text(source);
  if (!cause) return symptom;
  cause->add_evidence("symptom", symptom.message);
  return *cause;
}

void blame_text_mode(const ByteSource& source, Findings& faults) {
  for (Finding& fault : faults) {
    if (fault.code == Code::truncated_file || fault.code == Code::trailing_data) {
      fault = real_cause(source, fault);
    }
  }
}

}  // namespace plumb
