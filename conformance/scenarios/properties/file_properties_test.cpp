// What holds for every file: writing and reading, cutting, moving, repairing and checking.

#include <filesystem>
#include <set>

#include "conformance/scenarios/properties/generators.h"
#include "conformance/scenarios/properties/random_model.h"
#include "formats/dllama_tokenizer.h"
#include "formats/gguf_writer.h"
#include "formats/safetensors.h"
#include "load/check.h"
#include "load/open_model.h"
#include "load/repair.h"
#include "platform/file.h"

namespace plumb {
namespace {

// With random bytes for values, and now and then no elements at all.
std::vector<StoredTensor> any_tensors(const std::function<bool(const TensorType&)>& suits) {
  std::vector<StoredTensor> tensors(any_in(1, 6));
  for (size_t i = 0; i < tensors.size(); ++i) {
    const TensorType& type = any_type(suits);
    std::vector<uint64_t> sizes(any_in(1, 4));
    for (uint64_t& size : sizes) size = any_in(0, 15) == 15 ? 0 : any_in(1, 4);
    sizes[0] *= type.block_elements;
    const std::string name = std::to_string(i) + any_of({"", ".weight", " \"é\\\n"});
    tensors[i] = tensor_of(name, type, sizes, any_bytes(stored_bytes(type, sizes).value()));
  }
  return tensors;
}

void assert_same(const std::vector<StoredTensor>& read, const std::vector<StoredTensor>& written) {
  RC_ASSERT(read.size() == written.size());
  for (size_t i = 0; i < read.size(); ++i) {
    RC_ASSERT(read[i].name == written[i].name);
    RC_ASSERT(read[i].type == written[i].type);
    RC_ASSERT(read[i].sizes == written[i].sizes);
    RC_ASSERT(content_of(read[i]) == content_of(written[i]));
  }
}

bool same_entry(const Metadata::Entry& a, const Metadata::Entry& b) {
  return a.key == b.key && a.value.type == b.value.type && a.value.is_array == b.value.is_array &&
         a.value.numbers == b.value.numbers && a.value.strings == b.value.strings;
}

DllamaTokenizerFile any_dllama_tokenizer() {
  DllamaTokenizerFile file{.add_bos = any_flag(), .chat_template = any_bytes()};
  file.tokens.resize(any_in(1, 20));
  for (std::string& token : file.tokens) {
    token = any_bytes(any_in(1, 12));
    file.scores.push_back(static_cast<float>(any_in(0, 1 << 24)) / -8);
  }
  file.bos = static_cast<int32_t>(any_in(0, file.tokens.size())) - 1;
  file.end_tokens.resize(any_in(0, 3));
  for (int32_t& id : file.end_tokens) id = static_cast<int32_t>(any_in(0, file.tokens.size() - 1));
  return file;
}

TEST(WriteThenRead, GgufKeysAndTensors) {
  for_all(200, [] {
    Metadata keys;
    add_any_keys(keys);
    const auto tensors = any_tensors([](const TensorType& type) { return type.runnable(); });
    std::vector<OutgoingTensor> outgoing;
    outgoing.reserve(tensors.size());
    for (const StoredTensor& tensor : tensors) {
      outgoing.push_back({tensor.name, tensor.type, tensor.sizes,
                          [&](ByteSink& out) { return out.write(bytes_of(content_of(tensor))); }});
    }
    StringSink out;
    must(write_gguf(out, keys, outgoing));
    RC_ASSERT(out.bytes.size() == gguf_bytes(keys, outgoing));
    const GgufFile read = must(read_gguf(memory_source("m.gguf", out.bytes)));
    RC_ASSERT(std::ranges::equal(read.metadata.entries(), keys.entries(), same_entry));
    assert_same(read.tensors, tensors);
  });
}

TEST(WriteThenRead, SafetensorsTensors) {
  for_all(200, [] {
    const auto tensors =
        any_tensors([](const TensorType& type) { return type.runnable() && !type.quantized(); });
    const SourcePtr file = memory_source("m.safetensors", joined(spell_safetensors(tensors)));
    assert_same(must(read_safetensors(file)).tensors, tensors);
  });
}

TEST(WriteThenRead, DllamaTokenizer) {
  for_all(200, [] {
    const DllamaTokenizerFile file = any_dllama_tokenizer();
    const DllamaTokenizerFile read =
        must(read_dllama_tokenizer(*memory_source("m.t", dllama_tokenizer_bytes(file)), {}));
    const auto fields = [](const DllamaTokenizerFile& f) {
      return std::tuple(f.tokens, f.scores, f.bos, f.end_tokens, f.add_bos, f.chat_template);
    };
    RC_ASSERT(fields(read) == fields(file));
  });
}

TEST(WriteThenRead, AModelInAnyFormatKeepsItsLogits) {
  for_all(60, [] {
    const ScratchFolder folder;
    const Format format = any_format();
    const Model model = any_model(format);
    const std::string path = save_model(model, format, tensor_type(TypeId::f32), folder);
    const std::vector<TokenId> ids = any_prompt(model);
    RC_ASSERT(must(logit_bits(load_model(path), ids)) == must(logit_bits(model, ids)));
  });
}

// The first error of `plumb check`.
Status check_to_run(const std::string& path) {
  const auto files = TRY(open_model(path, {.keep_damaged = true}));
  return first_error(examine(*files, true).findings);
}

// While the header is cut, the length of the whole is not known, and the next field is asked for.
void assert_shortfall(const Status& status, uint64_t cut, uint64_t whole, bool length_is_known) {
  RC_ASSERT(!status.ok());
  const Finding& finding = status.finding();
  RC_LOG() << "cut at " << cut << ": " << finding.message << "\n";
  // Too few bytes to tell a format by.
  if (cut < 10 && finding.code == Code::not_a_model) return;
  RC_ASSERT(code_name(finding.code) == "truncated-file");
  RC_ASSERT(finding.evidence["file_bytes"].count().value() == cut);
  const uint64_t missing = finding.evidence["missing_bytes"].count().value();
  RC_ASSERT(missing <= whole - cut);
  RC_ASSERT(missing >= (length_is_known ? whole - cut : 1));
}

TEST(EveryPrefix, OfAModelIsRefusedWithItsShortfall) {
  for_all(60, [] {
    const ScratchFolder folder;
    const std::string path = save_any_model(any_format(), folder);
    const std::vector<StoredTensor> tensors = must(must(open_model(path))->tensors());
    const uint64_t start = tensors.front().bytes.begin;
    const uint64_t end = tensors.back().bytes.end;
    std::filesystem::resize_file(path, end);  // Padding is no data.
    must(check_to_run(path));

    std::set<uint64_t, std::greater<>> cuts = {end - 1, start, any_in(0, 32)};
    for (int i = 0; i < 4; ++i) {
      cuts.insert({any_in(0, start), any_in(start, end - 1),
                   any_of(tensors).bytes.begin + any_in(0, 2) - 1});
    }
    for (const uint64_t cut : cuts) {
      std::filesystem::resize_file(path, cut);
      assert_shortfall(check_to_run(path), cut, end, cut >= start);
    }
  });
}

TEST(EveryPrefix, OfADllamaTokenizerIsRefused) {
  for_all(30, [] {
    const DllamaTokenizerFile file = any_dllama_tokenizer();
    const std::string bytes = dllama_tokenizer_bytes(file);
    for (size_t cut = 0; cut < bytes.size(); ++cut) {
      const auto read = read_dllama_tokenizer(*memory_source("m.t", bytes.substr(0, cut)), {});
      assert_shortfall(read.status(), cut, bytes.size(),
                       cut > bytes.size() - file.tokens.back().size());
    }
  });
}

// A .m file has no offsets to move. files/large_test.cpp pushes its tensors out with large ones.
TEST(MovingTheData, Past4GibChangesNoLogit) {
  for_all(40, [] {
    const ScratchFolder folder;
    const Format format = any_of({Format::gguf, Format::safetensors});
    const std::string path = save_any_model(format, folder);
    const Model model = load_model(path);
    const std::vector<TokenId> ids = any_prompt(model);
    const std::vector<uint32_t> before = must(logit_bits(model, ids));

    // The boundary falls within a tensor, or just before the one that follows the gap.
    const std::vector<StoredTensor> tensors = must(must(open_model(path))->tensors());
    const size_t moved = any_in(0, tensors.size() - 1);
    const uint64_t boundary = uint64_t{1} << any_of({32, 33, 36});
    const std::map<size_t, uint64_t> gaps = {
        {moved, boundary - any_in(0, tensors.back().bytes.begin)}};
    write_sparse(path, format == Format::gguf
                           ? spell_gguf(must(read_gguf(must(open_file(path)))), {.gaps = gaps})
                           : spell_safetensors(tensors, gaps));
    RC_ASSERT(std::filesystem::file_size(path) > boundary);
    RC_ASSERT(must(logit_bits(load_model(path), ids)) == before);
  });
}

// As other writers leave it: any version, byte order, alignment, layout and width of counts.
std::string in_any_style(GgufFile file, uint64_t gap) {
  add_any_keys(file.metadata);
  for (const Metadata::Entry& entry : std::vector(file.metadata.entries())) {
    if (entry.value.type != ValueType::u32 || entry.value.is_array || any_in(0, 7) != 7) continue;
    file.metadata.set(entry.key, {ValueType::i64, false, raw(entry.value.integer().value())});
  }
  const auto can_be_swapped = [](const StoredTensor& tensor) {
    return !tensor.type->quantized() || tensor.type_name == "Q4_0" || tensor.type_name == "Q8_0";
  };
  return joined(spell_gguf(
      file, {.version = static_cast<uint32_t>(any_in(1, 3)),
             .big_endian = any_flag() && std::ranges::all_of(file.tensors, can_be_swapped),
             .alignment = uint64_t{1} << any_in(0, 9),
             .gaps = {{any_in(0, file.tensors.size() - 1), gap}},
             .reversed = any_flag()}));
}

TEST(Repair, IsIdempotentAndKeepsTheWeights) {
  for_all(40, [] {
    const ScratchFolder folder;
    const auto read = [](const std::string& path) {
      return must(read_gguf(must(open_file(path))));
    };
    const auto repair = [&](const char* from, const char* to) {
      Findings findings;
      const auto files = must(open_model(folder.path(from), {.keep_damaged = true}));
      return repair_gguf(*files, folder.path(to), ignore_progress, findings);
    };
    const GgufFile original = read(save_any_model(Format::gguf, folder));
    const uint64_t gap = any_flag() ? any_in(1, 5000) : 0;
    folder.write("odd", in_any_style(original, gap));
    const Status first = repair("odd", "once").status();
    // A gap that makes a tensor as long as another type would be is rightly taken for that.
    if (gap != 0 && !first.ok()) RC_PRE(first.finding().code != Code::block_layout_mismatch);
    must(first);
    RC_ASSERT(must(repair("once", "twice")).changes == Words());
    RC_ASSERT(file_bytes(folder.path("once")) == file_bytes(folder.path("twice")));
    assert_same(read(folder.path("once")).tensors, original.tensors);
  });
}

// Most changes are small ones to a number, which leave a file that can still be read.
std::string with_any_change(std::string bytes, uint64_t header_bytes) {
  std::vector<size_t> numbers;
  const bool is_json = bytes.starts_with('{') || bytes[8] == '{';
  for (size_t at = 0; at + 1 < header_bytes; ++at) {
    const bool is_digit = bytes[at] >= '0' && bytes[at] <= '9';
    if (is_json ? is_digit : bytes[at] != 0 && bytes[at + 1] == 0) numbers.push_back(at);
  }
  const size_t at = any_in(0, 3) == 3 ? any_in(0, header_bytes - 1) : any_of(numbers);
  bytes[at] = static_cast<char>(bytes[at] + any_of({1, -1, 2, -2, 32, -bytes[at] / 2, -bytes[at]}));
  return bytes;
}

// Returns whether check accepted the file.
bool assert_runs_if_accepted(const std::string& path) {
  const Status verdict = check_to_run(path);
  if (!verdict.ok()) return false;
  const TokenId ids[] = {0};
  const auto logits = logit_bits(load_model(path), ids);
  // Only --deep reads the weights, and they may have been given another type or place.
  if (logits.ok()) return true;
  const std::string code = code_name(logits.finding().code);
  RC_ASSERT(code.starts_with("non-finite-") || code == "zeroed-region");
  return true;
}

TEST(Check, WhatItAcceptsAsRunnableLoads) {
  std::set<std::pair<Format, bool>> outcomes;
  for_all(40, [&] {
    const ScratchFolder folder;
    const Format format = any_format();
    const std::string path = save_any_model(format, folder);
    const bool in_config = format == Format::safetensors && any_flag();
    const std::string changed = in_config ? "config.json" : file_name(path);
    const std::string sound = file_bytes(folder.path(changed));
    const uint64_t header_bytes =
        in_config ? sound.size() : must(must(open_model(path))->tensors()).front().bytes.begin;
    for (int i = 0; i < 12; ++i) {
      folder.write(changed, with_any_change(sound, header_bytes));
      outcomes.emplace(format, assert_runs_if_accepted(path));
    }
  });
  EXPECT_EQ(outcomes.size(), 6U) << "in each format, some changes are accepted and some refused";
}

}  // namespace
}  // namespace plumb
