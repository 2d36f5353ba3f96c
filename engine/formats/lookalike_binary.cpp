#include <fmt/core.h>

#include <cstring>

#include "base/strings.h"
#include "base/utf8.h"
#include "formats/lookalike.h"

namespace plumb {
namespace {

using namespace std::string_view_literals;

struct Signature {
  std::string_view magic;
  std::string_view kind;
  std::string_view what;
  std::string_view fix;
  size_t offset = 0;
};

constexpr std::string_view get_another_format = "get a GGUF or safetensors copy of the model";
constexpr std::string_view get_gguf =
    "get a GGUF copy of the model, or convert this one with llama.cpp's "
    "convert_llama_ggml_to_gguf.py";
constexpr std::string_view give_the_model = "give the model's own file";
constexpr std::string_view unpack_program =
    "give the model's own file; if this is a llamafile, `unzip` takes the GGUF file out of it";

constexpr Signature signatures[] = {
    {"lmgg", "ggml", "is in the GGML format that came before GGUF, as whisper.cpp's models are",
     get_gguf},
    {"fmgg", "ggmf", "is in the GGMF format that came before GGUF", get_gguf},
    {"tjgg", "ggjt", "is in the GGJT format that came before GGUF", get_gguf},
    {"algg", "ggla", "is a LoRA adapter in the format that came before GGUF",
     "convert the original adapter with llama.cpp's convert_lora_to_gguf.py"},
    {"nsgg", "ggsn", "is a saved llama.cpp session, and holds no weights", give_the_model},
    {"qsgg", "ggsq", "is a saved llama.cpp sequence, and holds no weights", give_the_model},
    {"PK\x03\x04", "zip", "is a zip archive", "unpack it with `unzip`"},
    {"PK\x07\x08", "zip", "is the first volume of a zip archive", "unpack all volumes with `7z x`"},
    {"\x1f\x8b\x08", "gzip", "is compressed with gzip", "unpack it with `gzip -dc`"},
    {"\x28\xb5\x2f\xfd", "zstd", "is compressed with zstd", "unpack it with `zstd -dc`"},
    {"\xfd\x37zXZ\0"sv, "xz", "is compressed with xz", "unpack it with `xz -dc`"},
    {"1AY&SY", "bzip2", "is compressed with bzip2", "unpack it with `bzip2 -dc`", 4},
    {"\x04\x22\x4d\x18", "lz4", "is compressed with lz4", "unpack it with `lz4 -dc`"},
    {"7z\xbc\xaf\x27\x1c", "7z", "is a 7-Zip archive", "unpack it with `7z x`"},
    {"Rar!\x1a\x07", "rar", "is a RAR archive", "unpack it with `unrar x`"},
    {"ustar", "tar", "is a tar archive", "unpack it with `tar -xf`", 257},
    {"\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19", "pytorch",
     "is a PyTorch checkpoint in the old format", get_another_format, 2},
    {"\x89HDF\r\n\x1a\n", "hdf5", "is an HDF5 file, as Keras writes", get_another_format},
    {"\x93NUMPY", "numpy", "is a NumPy array", get_another_format},
    {"TFL3", "tflite", "is a TensorFlow Lite model", get_another_format, 4},
    {"MZqFpD", "llamafile", "seems to be a llamafile: a program with a model inside",
     "take the GGUF file out of it with `unzip`"},
    {"jartsr='", "llamafile", "seems to be a llamafile: a program with a model inside",
     "take the GGUF file out of it with `unzip`"},
    {"\177ELF", "executable", "is a Linux program", unpack_program},
    {"\xcf\xfa\xed\xfe", "executable", "is a macOS program", unpack_program},
    {"\xca\xfe\xba\xbe", "executable", "is a macOS or Java program", unpack_program},
    {"#!/", "executable", "is a script", give_the_model},
    {"\0\x05\x16\x07"sv, "apple-double", "is the twin in which macOS keeps a file's attributes",
     "give the file of the same name without \"._\""},
    {"book\0\0\0\0mark"sv, "shortcut", "is a macOS alias", "give the file that it points to"},
    {"L\0\0\0\x01\x14\x02\0"sv, "shortcut", "is a Windows shortcut",
     "give the file that it points to"},
    {"[InternetShortcut]", "shortcut", "is a Windows shortcut to an address",
     "download the file that it points to"},
};

bool holds(std::string_view bytes, std::string_view part) { return bytes.find(part) != bytes.npos; }

uint32_t word_at(std::string_view bytes, size_t offset) {
  uint32_t word = 0;
  if (offset + sizeof(word) <= bytes.size()) std::memcpy(&word, &bytes[offset], sizeof(word));
  return word;
}

Lookalike by_signature(const Signature& known, std::string_view head) {
  constexpr size_t first_entry_bytes = 512;
  if (known.kind == "zip" && holds(head.substr(0, first_entry_bytes), "data.pkl")) {
    return {"pytorch", "is a PyTorch checkpoint", std::string(get_another_format)};
  }
  Lookalike found{known.kind, std::string(known.what), std::string(known.fix)};
  const bool has_version = known.kind.starts_with("gg") && known.kind != "ggml";
  if (has_version && head.size() >= 8) found.facts.emplace_back("version", word_at(head, 4));
  return found;
}

// Formats whose magic is too short to go by alone.
MaybeLookalike by_structure(std::string_view head) {
  if (head.size() < 4) return {};
  const auto second = static_cast<uint8_t>(head[1]);
  if (head[0] == '\x80' && second >= 2 && second <= 5 && holds("\x95}]c(", head.substr(2, 1))) {
    return Lookalike{"pickle", "seems to be a Python pickle", std::string(get_another_format)};
  }
  // A small IR version, then the tag of the producer, the graph or a field between them.
  if (head[0] == '\x08' && second >= 3 && second <= 20 &&
      holds("\x12\x1a\x22\x3a", head.substr(2, 1))) {
    return Lookalike{"onnx", "seems to be an ONNX model", std::string(get_another_format)};
  }
  constexpr size_t pe_pointer = 60;
  if (head.starts_with("MZ") && word_at(head, word_at(head, pe_pointer)) == 0x4550) {
    return Lookalike{"executable", "is a Windows program", std::string(unpack_program)};
  }
  if (head.starts_with("d8:announce") || head.starts_with("d13:announce") ||
      (head[0] == 'd' && holds(head, "4:infod"))) {
    return Lookalike{"torrent", "is a torrent, which only describes a download",
                     "open it in a BitTorrent client, and give the file that arrives"};
  }
  return {};
}

MaybeLookalike reencoded_start(std::string_view head) {
  const bool wide = head.starts_with("\xff\xfe") || head.starts_with("\xfe\xff");
  if (!wide && !head.starts_with("\xef\xbb\xbf")) return {};
  const std::string text = decode_text_file(std::string(head.substr(0, 256)));
  // Every model format has small integers near its start, and no text has zeros.
  if (!holds(text, "\0\0\0"sv)) return {};
  return Lookalike{wide ? "utf16-reencoded" : "utf8-reencoded",
                   fmt::format("is binary data that was saved as {} text, as PowerShell's > does",
                               wide ? "UTF-16" : "UTF-8"),
                   "bytes were lost, so download it again with `curl -o`, or join its slices "
                   "with `cmd /c copy /b`"};
}

MaybeLookalike saved_http_headers(std::string_view head) {
  if (!head.starts_with("HTTP/")) return {};
  size_t body = 0;
  std::string_view status;
  while (head.substr(body).starts_with("HTTP/")) {  // One block for each redirect.
    status = head.substr(body, head.find_first_of("\r\n", body) - body);
    const size_t blank_line = head.find("\r\n\r\n", body);
    if (blank_line == head.npos) break;
    body = blank_line + 4;
  }
  Lookalike found{"http-headers",
                  "starts with the headers of an HTTP reply",
                  "download it again with `curl -L -o`, and without -i or --save-headers",
                  {{"status", shortened(trimmed(status), 100)}, {"header_bytes", body}}};
  if (holds(status, " 200") && !is_plain_text(head.substr(body))) {
    found.fix = fmt::format("drop them with `tail -c +{} FILE > NEW`", body + 1);
  }
  return found;
}

}  // namespace

MaybeLookalike binary_lookalike(std::string_view head) {
  for (const Signature& known : signatures) {
    if (head.size() > known.offset && head.substr(known.offset).starts_with(known.magic)) {
      return by_signature(known, head);
    }
  }
  if (auto found = saved_http_headers(head)) return found;
  if (auto found = reencoded_start(head)) return found;
  return by_structure(head);
}

}  // namespace plumb
