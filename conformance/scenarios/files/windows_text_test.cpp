// Text files as Windows editors save them give the clean file's result, or a finding on the cause.

#include <algorithm>

#include "base/json_text.h"
#include "base/utf8.h"
#include "conformance/scenarios/files/spelling.h"

namespace plumb {
namespace {

enum class Encoding : uint8_t { utf8, utf16, utf16_big_endian, ansi };

struct Saving {
  const char* name;
  Encoding encoding;
  bool mark;
  bool crlf;
  bool converted = true;
};

constexpr Saving savings[] = {
    {"crlf", Encoding::utf8, false, true},
    {"utf8_marked", Encoding::utf8, true, false},
    {"utf8_marked_crlf", Encoding::utf8, true, true},
    {"utf16", Encoding::utf16, true, false},
    {"utf16_crlf", Encoding::utf16, true, true},
    {"utf16_big_endian", Encoding::utf16_big_endian, true, false},
    {"utf16_unmarked", Encoding::utf16, false, false, false},
    {"utf16_big_endian_unmarked", Encoding::utf16_big_endian, false, false, false},
    {"ansi", Encoding::ansi, false, false, false},
};

void append_encoded(std::string& bytes, char32_t character, Encoding encoding) {
  const auto low = static_cast<char>(character & 0xFF);
  const auto high = static_cast<char>(character >> 8);
  switch (encoding) {
    case Encoding::utf8: append_utf8(bytes, character); break;
    case Encoding::utf16: bytes += {low, high}; break;
    case Encoding::utf16_big_endian: bytes += {high, low}; break;
    case Encoding::ansi: bytes += high == 0 ? low : '?'; break;
  }
}

// `text` has no character beyond U+FFFF.
std::string saved_as(const Saving& saving, std::string_view text) {
  std::string bytes;
  if (saving.mark) append_encoded(bytes, 0xFEFF, saving.encoding);
  while (!text.empty()) {
    const Utf8Character next = first_character(text);
    if (saving.crlf && next.value == '\n') append_encoded(bytes, '\r', saving.encoding);
    append_encoded(bytes, next.value, saving.encoding);
    text.remove_prefix(next.bytes);
  }
  return bytes;
}

class WindowsText : public ProgramTest, public testing::WithParamInterface<Saving> {
 protected:
  static constexpr const char* chat = "{% for m in messages %}\né{{ m.content }}\n{% endfor %}\n";
  static constexpr const char* vocab =
      "{\"a\": 0, \"b\": 1, \"Ã\": 2, \"©\": 3, \"Ã©\": 4,\n\"Ċ\": 5, \"č\": 6}";

  WindowsText() {
    folder.write(
        "words/tokenizer.json",
        std::string(
            "{\"pre_tokenizer\": {\"type\": \"ByteLevel\", \"add_prefix_space\": false},\n") +
            R"("model": {"type": "BPE", "merges": ["Ã ©"], "vocab": )" + vocab + "}}\n");
  }

  // The first value of `field` in the evidence of the findings.
  static std::string evidence_in(const Json& document, std::string_view field) {
    for (const Json& finding : document["findings"].items()) {
      if (!finding["evidence"][field].is_null()) return text_of(finding["evidence"][field]);
    }
    return "none";
  }

  // Runs `line` with `file` as it is, and as it is saved anew. `field` holds the result.
  void compare(const std::string& file, const char* line, const char* field = "ids") const {
    const Json clean = plumb_json(line).success();
    ASSERT_FALSE(clean[field].is_null()) << text_of(clean);
    ASSERT_EQ(evidence_in(clean, "bad_byte_offset"), "none");
    const std::string original = file_bytes(folder.path(file));
    const std::string saved = saved_as(GetParam(), original);
    folder.write(file, saved);
    const Json result = plumb_json(line).json();
    folder.write(file, original);
    if (!GetParam().converted && saved != original) {
      const auto bad =
          std::ranges::find_if(saved, [](uint8_t byte) { return byte == 0 || byte > 0x7F; });
      EXPECT_EQ(evidence_in(result, "bad_byte_offset"), std::to_string(bad - saved.begin()))
          << file << text_of(result);
    } else if (file == "prompt" && GetParam().crlf) {
      EXPECT_EQ(evidence_in(result, "crlf_offset"), "3");
    } else {
      EXPECT_EQ(text_of(result[field]), text_of(clean[field])) << file;
      EXPECT_EQ(text_of(result["findings"]), text_of(clean["findings"])) << file;
    }
  }
};

TEST_P(WindowsText, FilesOfTheModel) {
  copy_fixture(PLUMB_FIXTURES "/models/mistral-bf16", "m");
  folder.write("m/config.json",
               file_bytes(folder.path("m/config.json")).insert(1, R"("by": "Zoé",)"));
  folder.write("ids", "1,2\n3\n");
  for (const char* file : {"m/config.json", "m/model.safetensors.index.json", "ids"}) {
    compare(file, "logits m --tokens-file ids --out out.npy", "logits_hash");
  }
}

TEST_P(WindowsText, FilesOfTheTokenizer) {
  folder.write("words/tokenizer_config.json",
               "{\n\"chat_template\": " + to_json_text(chat) + "\n}\n");
  compare("words/tokenizer.json", "tokenize words --prompt abé");
  compare("words/tokenizer_config.json", "tokenize words --chat --prompt ab");
  folder.write("words/chat_template.jinja", chat);
  compare("words/chat_template.jinja", "tokenize words --chat --prompt ab");

  folder.write("older/vocab.json", vocab);
  folder.write("older/merges.txt", "#version: 0.2\nÃ ©\n");
  compare("older/vocab.json", "tokenize older --prompt abé");
  compare("older/merges.txt", "tokenize older --prompt abé");
}

TEST_P(WindowsText, FilesOfTheUser) {
  folder.write("prompt", "aé\nb\n");
  compare("prompt", "tokenize words --prompt-file prompt");
  folder.write("template", chat);
  folder.write("messages", "[\n{\"role\": \"user\", \"content\": \"aé\"}\n]\n");
  for (const char* file : {"template", "messages"}) {
    compare(file, "tokenize words --chat-template template --messages messages");
  }
}

using AppendedText = FilesTest;

TEST_F(AppendedText, InUtf16GetsAWarning) {
  folder.write("prompt", std::string("hello\nh\0i\0", 10));
  const Json findings = succeed("tokenize tiny.gguf --prompt-file prompt")["findings"];
  EXPECT_EQ(findings.items().at(0)["evidence"]["bad_byte_offset"].count(), 7U);
}

INSTANTIATE_TEST_SUITE_P(Saved, WindowsText, testing::ValuesIn(savings),
                         [](const auto& info) { return std::string(info.param.name); });

}  // namespace
}  // namespace plumb
