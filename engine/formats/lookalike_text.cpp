#include <fmt/core.h>

#include <algorithm>

#include "base/json_text.h"
#include "base/strings.h"
#include "base/utf8.h"
#include "formats/lookalike.h"

namespace plumb {
namespace {

constexpr size_t longest_reply = 4096;
constexpr size_t longest_quote = 200;

bool mentions(std::string_view text, std::initializer_list<std::string_view> phrases) {
  return std::ranges::any_of(phrases, [&](auto phrase) { return text.find(phrase) != text.npos; });
}

// What follows `start`, up to any of the characters in `stops`.
std::string_view text_after(std::string_view text, std::string_view start, std::string_view stops) {
  const size_t at = text.find(start);
  if (at == text.npos) return {};
  text.remove_prefix(at + start.size());
  return trimmed(text.substr(0, text.find_first_of(stops)));
}

// Findings get pasted in public, and the query of a signed address is a secret.
std::string quote_of(std::string_view text) {
  return shortened(trimmed(text.substr(0, text.find('?', text.find("://")))), longest_quote);
}

Evidence named_content(std::string_view size, std::string hash_name, std::string_view hash) {
  Evidence facts;
  if (const auto bytes = parse_count(size)) facts.emplace_back("expected_bytes", *bytes);
  if (!hash.empty()) facts.emplace_back(std::move(hash_name), shortened(hash, longest_quote));
  return facts;
}

MaybeLookalike pointer_file(std::string_view text) {
  constexpr std::string_view line_end = "\r\n";
  if (text.starts_with("version https://git-lfs") || text.starts_with("version https://hawser")) {
    return Lookalike{"git-lfs-pointer", "is a Git LFS pointer, which only names the real file",
                     "run `git lfs pull` in the model's folder, or download with /resolve/ in "
                     "place of /raw/ in the address",
                     named_content(text_after(text, "\nsize ", line_end), "sha256",
                                   text_after(text, "oid sha256:", line_end))};
  }
  if (text.starts_with("# xet version")) {
    return Lookalike{"xet-pointer", "is a Xet pointer, which only names the real file",
                     "download the file itself, with /resolve/ in the address",
                     named_content(text_after(text, "filesize = ", line_end), "hash",
                                   text_after(text, "hash = '", "'"))};
  }
  const std::string_view line = text.substr(0, text.find_first_of(line_end));
  if (line.find("/annex/objects/") != line.npos && line.find_first_of(" \"") == line.npos) {
    const std::string_view key = after_last_slash(line);
    return Lookalike{"git-annex-pointer", "is a git-annex pointer, which only names the real file",
                     "run `git annex get` in the model's folder",
                     named_content(text_after(key, "-s", "-"), "key", key)};
  }
  return {};
}

std::string fix_for_reply(std::string_view reply) {
  const std::string said = lower_case(reply);
  if (mentions(said, {"redirect", "moved"})) return "download again, following redirects (curl -L)";
  if (mentions(said, {"expired"})) return "download again from a fresh link";
  if (mentions(said, {"too many", "rate limit"})) return "wait, then download again";
  if (mentions(said, {"restricted", "gated", "auth", "password", "credentials", "denied"})) {
    return "get access to the model, then download it again with your token (HF_TOKEN)";
  }
  return "check the address, with its branch and file name, and download again";
}

Lookalike error_reply(std::string_view reply) {
  return {"error-reply",
          "is a server's reply, saved in place of the download",
          fix_for_reply(reply),
          {{"reply", quote_of(reply)}}};
}

// The text of the first element with this tag, which is given in lower case.
std::string_view element_text(std::string_view text, std::string_view tag) {
  const size_t at = lower_case(text).find(tag);
  return at == text.npos ? std::string_view() : text_after(text.substr(at), ">", "<");
}

MaybeLookalike markup_page(std::string_view text) {
  if (!text.starts_with('<')) return {};
  const std::string lower = lower_case(text);
  if (mentions(lower, {"<!doctype html", "<html", "<head", "<body", "<title", "<script", "<a "})) {
    const std::string_view title = element_text(text, "<title");
    Lookalike page{"html", "is a web page",
                   "download the file itself: use /resolve/ in place of /blob/ in the address, "
                   "and sign in first if the page asks for that"};
    if (!title.empty()) page.facts.emplace_back("title", quote_of(title));
    return page;
  }
  if (mentions(lower, {"<error>"})) {
    return error_reply(
        fmt::format("{}: {}", element_text(text, "<code"), element_text(text, "<message")));
  }
  if (!lower.starts_with("<?xml") && !lower.starts_with("<!")) return {};
  return Lookalike{"xml", "is an XML page", "check the address, and download the file itself"};
}

MaybeLookalike json_document(std::string_view text) {
  const Result<Json> parsed = parse_json(text, "");
  if (!parsed.ok()) return {};
  for (const Json& layer : (*parsed)["layers"].items()) {
    if (layer["mediaType"].text() != "application/vnd.ollama.image.model") continue;
    return Lookalike{"ollama-manifest",
                     "is an ollama manifest, which only lists the model's files",
                     "give the model as ollama:NAME:TAG, or its file in ollama's blobs folder",
                     {{"digest", layer["digest"]}, {"expected_bytes", layer["size"]}}};
  }
  // A vocabulary has these keys too, but with numbers; settings have more beside them.
  constexpr size_t most_members = 6;
  if (parsed->members().size() > most_members) return {};
  for (const std::string_view key : {"error", "errors", "message", "detail"}) {
    const Json& said = (*parsed)[key];
    if (const auto reply = said.text()) return error_reply(*reply);
    if (said.is_object() || said.is_array()) return error_reply(to_json_text(said));
  }
  return {};
}

MaybeLookalike modelfile(std::string_view text) {
  while (text.starts_with('#')) text = trimmed(text.substr(std::min(text.find('\n'), text.size())));
  if (!text.starts_with("FROM ")) return {};
  return Lookalike{"ollama-modelfile",
                   "seems to be an ollama Modelfile, which only names a model",
                   "give the model that its FROM line names",
                   {{"from", quote_of(text_after(text, "FROM ", "\r\n"))}}};
}

bool reads_like_an_error(std::string_view text) {
  return mentions(lower_case(text),
                  {"not found", "is restricted", "gated", "invalid username", "invalid credentials",
                   "unauthorized", "forbidden", "denied", "too many requests", "rate limit",
                   "redirecting to", "expired", "bad gateway", "bad request", "unavailable",
                   "server error", "timeout", "error code"});
}

}  // namespace

bool is_plain_text(std::string_view bytes) {
  return std::ranges::none_of(
      bytes, [](unsigned char byte) { return byte < '\t' || (byte > '\r' && byte < '\x1b'); });
}

MaybeLookalike text_lookalike(std::string_view head, uint64_t file_bytes) {
  const std::string decoded = decode_text_file(std::string(head));
  const std::string_view text = trimmed(decoded);
  if (!is_plain_text(text.substr(0, longest_reply))) return {};
  if (auto found = pointer_file(text)) return found;
  if (auto found = markup_page(text)) return found;
  if (text.starts_with('{')) return file_bytes == head.size() ? json_document(text) : std::nullopt;
  if (auto found = modelfile(text)) return found;
  if (file_bytes <= longest_reply && reads_like_an_error(text)) return error_reply(text);
  return {};
}

}  // namespace plumb
